package cache

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
)

// flight is a process's one attempt to get a key that the cache lacks. All who miss the key meanwhile wait for it.
type flight[V any] struct {
	key string
	place
	fill *fill[V]

	// These are set when landed is closed. With neither item nor err, callers take the next flight.
	landed chan struct{}
	item   *item[V]
	err    error
	loaded bool // here, not found in Redis
	stored bool

	// outdated is made for the first who joins, and closed if the key is invalidated during a slow load, begun at loadBegan.
	outdated  chan struct{}
	loadBegan lease.Instant

	// The rest is the fill's.
	over     bool
	op       *op
	rejected string   // when the load began of an entry that will not do
	since    int64    // when it began to wait for another process
	waived   bool     // a load that it waited for has stored nothing
	lease    *moment  // at which it got one
	row      *item[V] // what the loader has returned
}

// flights are those in the air, by Redis key.
type flights[V any] struct {
	subscribed atomic.Bool // wake-ups can be heard

	shards [keyspace.Shards]struct {
		mu    sync.Mutex
		byKey map[string]*flight[V]
	}
}

// join puts a want on the flight for its key. It adds one to the given fill if there is none.
func (fs *flights[V]) join(w *want[V], fillOf func() *fill[V]) {
	shard := &fs.shards[w.shard]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	f := shard.byKey[w.place.key]
	if f == nil {
		f = fillOf().add()
		f.key, f.place, f.rejected = w.key, w.place, w.rejected
		if shard.byKey == nil {
			shard.byKey = map[string]*flight[V]{}
		}
		shard.byKey[w.place.key] = f
	} else if f.outdated == nil {
		f.outdated = make(chan struct{})
	}
	w.flight, w.outdated = f, f.outdated
}

// withdraw lets nobody else join a flight. With the instant at which its load began, it also sends away those who came later.
func (fs *flights[V]) withdraw(f *flight[V], loadBegan lease.Instant) {
	shard := &fs.shards[f.shard]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if shard.byKey[f.place.key] != f {
		return
	}
	delete(shard.byKey, f.place.key)
	if f.loadBegan = loadBegan; loadBegan != 0 && f.outdated != nil {
		close(f.outdated)
	}
}

// land ends a flight, unless it is over.
func (fs *flights[V]) land(f *flight[V], it *item[V], err error) {
	if f.over {
		return
	}
	fs.withdraw(f, 0)
	f.over, f.item, f.err = true, it, err
	close(f.landed)
}

// wake has the flight for a Redis key, if there is one, ask again.
func (fs *flights[V]) wake(redisKey string) {
	for i := range fs.shards {
		shard := &fs.shards[i]
		shard.mu.Lock()
		if f := shard.byKey[redisKey]; f != nil {
			signal(f.fill.woken)
		}
		shard.mu.Unlock()
	}
}

// board puts each want that has no item on a flight. It returns the fill that it started for the new ones, if any.
func (c *Cache[V]) board(ctx context.Context, from source[V], wants []want[V], optional bool) (own *fill[V]) {
	fillOf := func() *fill[V] {
		if own == nil {
			own = &fill[V]{Cache: c, caller: ctx, from: from, optional: optional, woken: make(chan struct{}, 1)}
		}
		return own
	}
	for i := range wants {
		if w := &wants[i]; w.item == nil {
			c.airborne.join(w, fillOf)
		}
	}
	if own != nil {
		own.start()
	}
	return own
}
