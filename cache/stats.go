package cache

import (
	"sync/atomic"

	"github.com/maypok86/otter/v2/stats"

	"github.com/redlatch/redlatch/internal/lease"
)

// Stats is what one process has counted for a cache since New.
type Stats struct {
	// Each key that Get, GetMany or Peek answers counts as one of these: from memory, from Redis or the Guard, by a load in this
	// process, or with an expired value under Config.StaleFor.
	LocalHits int64 `json:"local_hits"`
	RedisHits int64 `json:"redis_hits"`
	Misses    int64 `json:"misses"`
	StaleHits int64 `json:"stale_hits"`

	// Loads counts calls of a loader, Failures those that failed, and Overloads those that were refused a turn.
	Loads     int64 `json:"loads"`
	Failures  int64 `json:"failures"`
	Overloads int64 `json:"overloads"`
	// Guarded counts keys that the Guard kept from the loader, and Bypassed those loaded without a lease, as Redis was down
	// or full, or their values cannot be stored.
	Guarded  int64 `json:"guarded"`
	Bypassed int64 `json:"bypassed"`
	// Undecodable counts reads of a stored value that the codec refused.
	Undecodable int64 `json:"undecodable"`

	// Invalidations counts calls of Invalidate, InvalidateTags, Clear and Set. Undelivered is about how many keys and tags still
	// wait for Redis to come back.
	Invalidations int64 `json:"invalidations"`
	Undelivered   int64 `json:"undelivered"`

	// LocalServing says whether the tier in memory is in use just now.
	LocalServing bool  `json:"local_serving"`
	LocalEntries int64 `json:"local_entries"`
	LocalBytes   int64 `json:"local_bytes"`
}

type counts struct {
	hits                           *stats.Counter // striped, so that cores do not queue for it
	redisHits, misses, stale       atomic.Int64
	loads, failures, overloads     atomic.Int64
	guarded, bypassed, undecodable atomic.Int64
	invalidations                  atomic.Int64
}

// tally counts an answer from a flight.
func (c *counts) tally(loaded bool) {
	if loaded {
		c.misses.Add(1)
	} else {
		c.redisHits.Add(1)
	}
}

// Stats returns this process's counts. It does no I/O.
func (c *Cache[V]) Stats() Stats {
	n := &c.counts
	s := Stats{
		LocalHits: int64(n.hits.Snapshot().Hits), RedisHits: n.redisHits.Load(), Misses: n.misses.Load(), StaleHits: n.stale.Load(),
		Loads: n.loads.Load(), Failures: n.failures.Load(), Overloads: n.overloads.Load(),
		Guarded: n.guarded.Load(), Bypassed: n.bypassed.Load(), Undecodable: n.undecodable.Load(),
		Invalidations: n.invalidations.Load(), Undelivered: int64(c.invalidator.debt.size()),
		LocalServing: c.local.serving(lease.Now()),
	}
	if c.local != nil {
		s.LocalEntries, s.LocalBytes = int64(c.local.items.EstimatedSize()), int64(c.local.items.WeightedSize())
	}
	return s
}
