package cache

import (
	"context"
	"errors"
	"slices"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// Loader reads one value from the source of truth, or returns ErrNotFound. Its context has the values of the caller who
// started the load, and ends after Config.LoadTimeout or when the client closes, not when that caller gives up.
type Loader[V any] = func(ctx context.Context, key string) (V, error)

// BatchLoader is a Loader for several keys. Keys that it leaves out do not exist; it must not return ErrNotFound for them.
type BatchLoader[V any] = func(ctx context.Context, keys []string) (map[string]V, error)

var errNoLoader = errors.New("cache: the loader is nil; pass one, or use Peek")

// Get returns the value of a key: from memory, from Redis, from a load that some process is running, or from load.
// It returns [ErrNotFound] if the key does not exist. Trouble with Redis is no error: the value is then loaded.
//
// load runs on another goroutine, and may be called after Get has returned, to refresh the value.
func (c *Cache[V]) Get(ctx context.Context, key string, load Loader[V]) (V, error) {
	now := lease.Now()
	if it := c.local.get(key, now); it != nil {
		c.counts.hits.RecordHits(1)
		if now >= it.refreshAt {
			c.refreshAhead(ctx, source[V]{one: load}, []want[V]{{key: key, item: it}})
		}
		return c.open(it)
	}
	wants := [1]want[V]{{key: key}}
	if err := c.fetch(ctx, source[V]{one: load}, wants[:], now); err != nil {
		return *new(V), err
	}
	return c.valueOf(&wants[0])
}

// GetMany is Get for several keys, with one call of load for all that are missing and that nobody else is loading. Keys that
// do not exist are left out of the result. If any load fails, it returns only the error.
func (c *Cache[V]) GetMany(ctx context.Context, keys []string, load BatchLoader[V]) (map[string]V, error) {
	if err := checkAll("key", keys, MaxKeys); err != nil {
		return nil, err
	}
	if c.life.closed() {
		return nil, redlatch.ErrClosed
	}
	now, from := lease.Now(), source[V]{many: load}
	values := make(map[string]V, len(keys))
	var missing, due []want[V]
	for i, key := range keys {
		it := c.local.get(key, now)
		if it == nil {
			missing = append(slices.Grow(missing, len(keys)-i), want[V]{key: key})
			continue
		}
		c.counts.hits.RecordHits(1)
		if now >= it.refreshAt {
			due = append(due, want[V]{key: key, item: it})
		}
		if err := c.collect(values, &want[V]{key: key, item: it}); err != nil {
			return nil, err
		}
	}
	c.refreshAhead(ctx, from, due)
	if len(missing) > 0 {
		if err := c.fetch(ctx, from, missing, now); err != nil {
			return nil, err
		}
	}
	for i := range missing {
		if err := c.collect(values, &missing[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Peek returns what the cache has for a key, and loads nothing: the value, [ErrNotFound] if its absence is cached, or
// [ErrNotCached]. If Redis is needed and does not answer, it returns [redlatch.ErrUnavailable].
func (c *Cache[V]) Peek(ctx context.Context, key string) (V, error) {
	if it := c.local.get(key, lease.Now()); it != nil {
		c.counts.hits.RecordHits(1)
		return c.open(it)
	}
	wants := [1]want[V]{{key: key}}
	err := c.admit(ctx, wants[:])
	if err == nil {
		err = c.read(ctx, wants[:])
	}
	switch {
	case err != nil:
		return *new(V), err
	case wants[0].item == nil:
		return *new(V), ErrNotCached
	}
	c.counts.redisHits.Add(1)
	return c.valueOf(&wants[0])
}
