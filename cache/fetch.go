package cache

import (
	"context"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// After missRunLimit misses in a row, a key is claimed without a read first, which saves a cold cache a round trip.
const missRunLimit = 16

// want is one key of a call, on its way to a value.
type want[V any] struct {
	key string
	place
	op       *op
	flight   *flight[V]
	outdated <-chan struct{} // the flight's

	item   *item[V] // the answer, once there is one
	own    V        // a copy of its value, if decoded
	hasOwn bool
	// rejected is when the load began of an entry that is no answer, and stale is that entry if it may stand in for one.
	rejected string
	stale    *item[V]
}

func (c *Cache[V]) valueOf(w *want[V]) (V, error) {
	if w.hasOwn {
		return w.own, nil
	}
	return c.open(w.item)
}

func (c *Cache[V]) collect(values map[string]V, w *want[V]) (err error) {
	if !w.item.absent {
		values[w.key], err = c.valueOf(w)
	}
	return err
}

// admit checks a call that needs Redis, and finds the places of its keys.
func (c *Cache[V]) admit(ctx context.Context, wants []want[V]) error {
	for i := range wants {
		if err := checkLength("key", wants[i].key, MaxKeyLength); err != nil {
			return err
		}
		wants[i].place = c.remote.placeOf(wants[i].key)
	}
	if c.member != nil {
		c.member.awaitJoin(ctx)
	}
	return c.ended(ctx)
}

// ended returns the error of a call whose context has ended or whose client is closed.
func (c *Cache[V]) ended(ctx context.Context) error {
	if c.life.closed() {
		return redlatch.ErrClosed
	}
	return ctx.Err()
}

// fetch gives every want an item, for a caller who came at the given instant.
func (c *Cache[V]) fetch(ctx context.Context, from source[V], wants []want[V], came lease.Instant) error {
	if from.missing() {
		return errNoLoader
	}
	if err := c.admit(ctx, wants); err != nil {
		return err
	}
	if c.missRun.Load() < missRunLimit || c.config.Guard != nil || c.config.StaleFor > 0 {
		if c.read(ctx, wants) != nil { // of which only the caller's own end is worth returning
			if err := c.ended(ctx); err != nil {
				return err
			}
		}
	}

	var due []want[V]
	missing := 0
	for i := range wants {
		switch it := wants[i].item; {
		case it == nil:
			missing++
		case it.asOf >= it.refreshAt:
			due = append(due, want[V]{key: wants[i].key, item: it})
		}
	}
	c.refreshAhead(ctx, from, due)
	if missing < len(wants) {
		c.counts.redisHits.Add(int64(len(wants) - missing))
	}
	if missing == 0 {
		return nil
	}
	return c.obtain(ctx, from, wants, came)
}

// read looks the wants up in Redis, and returns the last error.
func (c *Cache[V]) read(ctx context.Context, wants []want[V]) (err error) {
	if len(wants) > firstReads && !c.remote.scale.known() {
		err, wants = c.read(ctx, wants[:firstReads]), wants[firstReads:]
	}
	k := opRead
	if c.config.Tags != nil {
		k = opPeek // only the script can tell whether a tag stands
	}
	for i := range wants {
		wants[i].op = c.remote.send(k, wants[i].place)
	}
	for i := range wants {
		w := &wants[i]
		a := w.op.await(ctx)
		if k == opRead && a.err == nil && entry(a.verdict).belongsTo(a.at.generation) && entry(a.verdict).tags() != "" {
			a = c.remote.send(opPeek, w.place).await(ctx) // another process's Config has Tags
		}
		if a.err != nil {
			err = a.err
			continue
		}
		it, own := c.decode(a)
		if c.usable(it, a, w.key) {
			w.item, w.own, w.hasOwn = it, own, !it.absent
			continue
		}
		if c.missRun.Load() < missRunLimit {
			c.missRun.Add(1)
		}
		if it != nil && !it.absent && a.at.received < it.expires.Add(c.config.StaleFor) && c.config.StaleFor > 0 {
			w.stale = it
		}
		if len(a.verdict) >= tagsAt {
			w.rejected = entry(a.verdict).began()
		}
	}
	return err
}

// usable reports whether an item from Redis is an answer, and if so keeps it in memory.
func (c *Cache[V]) usable(it *item[V], a answer, key string) bool {
	if it == nil || it.expires <= a.at.sent {
		return false
	}
	if c.missRun.Load() != 0 {
		c.missRun.Store(0)
	}
	c.local.put(key, it)
	return true
}
