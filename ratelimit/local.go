package ratelimit

import (
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
)

const (
	// localKeys bounds the keys that a client remembers for outages. The rarely used ones go first.
	localKeys = 50_000
	// localSlots is windowSlots for a local window, which must be smaller.
	localSlots = 8
	// localRecheck is the RetryAfter of a call that only Redis could allow, and the longest that a waiter trusts a local one.
	localRecheck = time.Second
	// longestLocal keeps a tiny share of a slow rate within a time.Duration.
	longestLocal = 10 * longestRefill
)

// local decides while Redis is unavailable. It outlives an outage, so that a flapping server gives no burst after burst.
type local struct {
	mu     sync.Mutex // guards the rest, and the meters
	seed   maphash.Seed
	meters *otter.Cache[uint64, meter] // nil until the first outage
}

// meter is one key's share.
type meter interface {
	// take takes permits that look has just found.
	take(now time.Time, permits int)
	// look returns the free permits, and the time until there are the wanted ones, which must be within the burst.
	look(now time.Time, wanted int) (free int, wait time.Duration)
}

// id is a hash, so that long keys take no more memory. Its seed is secret, so nobody can aim at another's key.
func (c *local) id(l *Limiter, key string) uint64 {
	type identity struct {
		name, key string
		config    Config
	}
	return maphash.Comparable(c.seed, identity{l.name, key, l.config})
}

func (c *local) decide(l *Limiter, key string, op operation, permits int) Decision {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.meters == nil {
		c.seed = maphash.MakeSeed()
		c.meters = otter.Must(&otter.Options[uint64, meter]{MaximumSize: localKeys, Executor: func(work func()) { work() }})
	}
	id, burst, now := c.id(l, key), l.config.localBurst(), time.Now()
	m, known := c.meters.GetIfPresent(id)
	if !known {
		m = l.config.newMeter()
	}

	d := Decision{Local: true}
	d.Remaining, d.RetryAfter = m.look(now, min(permits, burst))
	d.Allowed = d.Remaining >= permits
	if permits > burst {
		d.RetryAfter = localRecheck
	}
	if d.Allowed && op == opTake {
		m.take(now, permits)
		d.Remaining -= permits
		if !known {
			c.meters.Set(id, m)
		}
	}
	_, d.ResetAfter = m.look(now, burst)
	return d
}

func (c *local) forget(l *Limiter, key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.meters != nil {
		c.meters.Invalidate(c.id(l, key))
	}
}

// localBurst rounds down, but for the error of a share such as 0.29, and is at least 1.
func (c Config) localBurst() int { return max(int(float64(c.Burst)*c.LocalShare+1e-6), 1) }

func (c Config) newMeter() meter {
	share := float64(c.Rate) * c.LocalShare
	if c.Algorithm == StrictWindow {
		// A share of less than one permit is one permit in a longer window.
		return &localWindow{limit: c.localBurst(), length: localDuration(c.Per.Seconds() / min(share, 1))}
	}
	return &localBucket{burst: c.localBurst(), interval: localDuration(c.Per.Seconds() / share)}
}

func localDuration(seconds float64) time.Duration {
	return time.Duration(math.Ceil(min(seconds, longestLocal.Seconds()) * float64(time.Second)))
}

// localBucket is GCRA with its interval rounded up to the nanosecond.
type localBucket struct {
	burst    int
	interval time.Duration
	full     time.Time
}

func (b *localBucket) debt(now time.Time) time.Duration { return max(b.full.Sub(now), 0) }

func (b *localBucket) take(now time.Time, permits int) {
	b.full = now.Add(b.debt(now) + time.Duration(permits)*b.interval)
}

func (b *localBucket) look(now time.Time, wanted int) (free int, wait time.Duration) {
	credit := time.Duration(b.burst)*b.interval - b.debt(now)
	return int(credit / b.interval), max(time.Duration(wanted)*b.interval-credit, 0)
}

// localWindow is a strict window, in which the grants of a slot of time come back together with the last of them.
type localWindow struct {
	limit, used int
	length      time.Duration
	slotEnd     time.Time // of the newest grant
	grants      []grant
}

type grant struct {
	back    time.Time
	permits int
}

func (w *localWindow) take(now time.Time, permits int) {
	if len(w.grants) == 0 || !now.Before(w.slotEnd) {
		w.grants, w.slotEnd = append(w.grants, grant{}), now.Add(w.length/localSlots)
	}
	newest := &w.grants[len(w.grants)-1]
	newest.back, newest.permits, w.used = now.Add(w.length), newest.permits+permits, w.used+permits
}

func (w *localWindow) look(now time.Time, wanted int) (free int, wait time.Duration) {
	for len(w.grants) > 0 && !now.Before(w.grants[0].back) {
		w.used, w.grants = w.used-w.grants[0].permits, w.grants[1:]
	}
	free = w.limit - w.used
	for i, soon := 0, free; soon < wanted; i++ {
		soon, wait = soon+w.grants[i].permits, w.grants[i].back.Sub(now)
	}
	return free, wait
}
