package httpcache

import "time"

// Skew makes the cache's wall clock wrong, and its next use of the clock ask Redis.
func (c *Cache) Skew(by time.Duration) {
	c.clock.origin.Add(int64(by))
	c.clock.nextAsk.Store(0)
}

// ServesLocally reports whether the tier in memory is in use.
func (c *Cache) ServesLocally() bool { return c.store.Stats().LocalServing }
