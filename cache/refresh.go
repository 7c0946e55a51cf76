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

// dueReads remembers, lossily, which entries have been read in the last part of their life, for a cache that keeps no items.
type dueReads [1 << 16]atomic.Uint32

// secondDueRead reports whether an item is read for the second time since it became due. One read does not show that a key is
// in use.
func (c *Cache[V]) secondDueRead(key string, it *item[V]) bool {
	if c.dueReads == nil {
		return it.dueReads.Load() < 2 && it.dueReads.Add(1) == 2
	}
	hash := xxh3.HashString(key)
	slot, once := &c.dueReads[hash%uint64(len(c.dueReads))], uint32(hash>>32^uint64(it.began))<<1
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
		if key, it := due[i].key, due[i].item; c.secondDueRead(key, it) {
			wants = append(wants, want[V]{key: key, place: c.remote.placeOf(key), rejected: formatTime(it.began)})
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
// pinned until unpin is called or the client closes. Nothing is loaded while Redis is down, as there is nowhere to keep it.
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
		return retry, nil // the breaker logs it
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
	if w.flight.stored {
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
