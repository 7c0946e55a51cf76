package cache

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/maypok86/otter/v2"
	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// Keys and tags that share a stripe cost each other a read from Redis, no more.
	keyStripes, tagStripes = 1024, 16384
	// itemOverhead is about what otter spends on an item.
	itemOverhead = 128
)

// local is the tier in memory. An item counts only if it is known to be fresh as of a later instant than every
// invalidation applied here, which also stops a reply that an invalidation has overtaken.
type local[V any] struct {
	items *otter.Cache[string, *item[V]]

	servingUntil atomic.Int64   // an Instant; set by the member
	allForgotten atomic.Int64   // an Instant
	tagForgotten []atomic.Int64 // Instants

	mu           sync.RWMutex // makes a put wholly precede or follow the forgetting of its key
	keyForgotten [keyStripes]lease.Instant
}

func newLocal[V any](bytes int64, tagged bool) *local[V] {
	l := &local[V]{tagForgotten: make([]atomic.Int64, 1)}
	if tagged {
		l.tagForgotten = make([]atomic.Int64, tagStripes)
	}
	l.items = otter.Must(&otter.Options[string, *item[V]]{
		MaximumWeight: uint64(bytes),
		Weigher: func(key string, it *item[V]) uint32 {
			return uint32(len(key) + it.size + int(unsafe.Sizeof(*it)) + itemOverhead)
		},
	})
	return l
}

// get returns nil on a miss, and if l is nil.
func (l *local[V]) get(key string, now lease.Instant) *item[V] {
	// The lease is read first, because it is extended only after the invalidations that it has missed are applied.
	if !l.serving(now) {
		return nil
	}
	if it, ok := l.items.GetIfPresent(key); ok && l.counts(it, now) {
		return it
	}
	return nil
}

func (l *local[V]) serving(now lease.Instant) bool {
	return l != nil && int64(now) < l.servingUntil.Load()
}

func (l *local[V]) counts(it *item[V], now lease.Instant) bool {
	for tags := it.tags; tags != ""; tags = tags[tagDigits:] {
		if int64(it.asOf) <= l.stripeOf(tags[:tagDigits]).Load() {
			return false
		}
	}
	return now < it.expires && int64(it.asOf) > l.allForgotten.Load()
}

func (l *local[V]) stripeOf(tag string) *atomic.Int64 {
	return &l.tagForgotten[xxh3.HashString(tag)&uint64(len(l.tagForgotten)-1)]
}

// put keeps an item that Redis has. It does nothing if l is nil.
func (l *local[V]) put(key string, it *item[V]) {
	if !l.serving(it.asOf) {
		return
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if it.asOf > l.keyForgotten[xxh3.HashString(key)%keyStripes] {
		l.items.Set(key, it)
	}
}

func (l *local[V]) serveUntil(end lease.Instant) { l.servingUntil.Store(int64(end)) }

func (l *local[V]) forget(c change) {
	l.mu.Lock()
	now := lease.Now()
	for _, key := range c.keys {
		l.keyForgotten[xxh3.HashString(key)%keyStripes] = now
	}
	for tags := c.tags; tags != ""; tags = tags[tagDigits:] {
		l.stripeOf(tags[:tagDigits]).Store(int64(now))
	}
	if c.all {
		l.allForgotten.Store(int64(now))
	}
	l.mu.Unlock()
	for _, key := range c.keys {
		l.items.Invalidate(key)
	}
}

// sweep frees the items that no longer count. Otter's own expiry would read the clock a second time on each hit.
func (l *local[V]) sweep() {
	now := lease.Now()
	for key, it := range l.items.All() {
		if !l.counts(it, now) {
			l.items.Invalidate(key)
		}
	}
}
