package cache

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// wanted remembers, lossily, which entries have been read in the last part of their life.
type wanted [1024]atomic.Uint64

// again reports whether this is the second such read of an entry. One read does not show that a key is in use.
func (w *wanted) again(key string, began int64) bool {
	hash := xxh3.HashString(key)
	slot, once := &w[hash%uint64(len(w))], (hash^uint64(began))<<1
	if slot.Load()&^1 != once {
		slot.Store(once)
		return false
	}
	return slot.Load() == once && slot.CompareAndSwap(once, once|1)
}

// refreshAhead starts a load for those keys in use whose items are soon to expire. It is tried once for each entry.
func (c *Cache[V]) refreshAhead(ctx context.Context, from source[V], due []want[V]) {
	var wants []want[V]
	for i := range due {
		if key, began := due[i].key, due[i].item.began; c.wanted.again(key, began) {
			wants = append(wants, want[V]{key: key, place: c.remote.placeOf(key), rejected: formatTime(began)})
		}
	}
	if len(wants) > 0 && !from.missing() {
		c.board(ctx, from, wants, true)
	}
}

const (
	shortestPin = 10 * time.Millisecond
	retryPin    = time.Second
)

// Pin loads a key now, and again each time that its value is as old as every, whether or not anyone reads it. However many
// processes pin a key, one of them loads it, and all see the new value. every must be below the TTL.
//
// ctx bounds the first load, whose error Pin returns. Later failures are logged, and tried again within a second. The key is
// pinned until unpin is called or the client closes.
func (c *Cache[V]) Pin(ctx context.Context, key string, every time.Duration, load Loader[V]) (unpin func(), err error) {
	if load == nil {
		return nil, errNoLoader
	}
	if every < shortestPin || every >= c.config.TTL && c.config.Lifetime == nil {
		return nil, fmt.Errorf("cache: a pin every %v; use %v or more, and less than the TTL, %v", every, shortestPin, c.config.TTL)
	}
	wait, err := c.renewPin(ctx, key, every, load)
	if err != nil {
		return nil, err
	}
	ctx, unpin = context.WithCancel(context.WithoutCancel(ctx))
	if !c.life.start(func() {
		defer context.AfterFunc(c.life.open, unpin)()
		for sleep(ctx, wait) {
			var err error
			if wait, err = c.renewPin(ctx, key, every, load); err != nil && ctx.Err() == nil {
				c.remote.client.Settings().Logger.Warn("redlatch: a pinned key was not refreshed", "cache", c.name, "error", err)
			}
		}
	}) {
		unpin()
		return nil, redlatch.ErrClosed
	}
	return unpin, nil
}

// renewPin loads a key if that is due, and returns when to look again.
func (c *Cache[V]) renewPin(ctx context.Context, key string, every time.Duration, load Loader[V]) (time.Duration, error) {
	retry, came, wants := min(every, retryPin), lease.Now(), []want[V]{{key: key}}
	if err := c.admit(ctx, wants); err != nil {
		return retry, err
	}
	w := &wants[0]
	a := c.remote.send(opPeek, w.place).await(ctx)
	if errors.Is(a.err, redlatch.ErrUnavailable) {
		return retry, nil // there is nowhere to keep a value, and the breaker has said so
	} else if a.err != nil {
		return retry, a.err
	}
	if it, _ := c.decode(a); it != nil {
		if wait := untilRenewal(it, every, a.at.now-it.began, a.at.received); wait > every/10 {
			return wait, nil
		}
		w.rejected = formatTime(it.began)
	}

	if err := c.obtain(ctx, source[V]{one: load}, wants, came); err != nil {
		return retry, err
	}
	if w.flight.stored && w.rejected != "" {
		c.life.start(func() { _, _ = c.invalidator.announce(change{keys: []string{key}}) }) // or members keep theirs until it expires
	}
	if w.item.expires == 0 { // it was not stored
		return every, nil
	}
	return max(untilRenewal(w.item, every, 0, lease.Now()), shortestPin), nil
}

// untilRenewal returns how long a pinned item of the given age, in microseconds, can be left alone.
func untilRenewal[V any](it *item[V], every time.Duration, age int64, now lease.Instant) time.Duration {
	return min(every-time.Duration(age)*time.Microsecond, it.expires.Sub(now)*9/10)
}
