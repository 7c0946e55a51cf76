package cache

// LeaseOf returns the hash and the field of a key's lease. The field is also the Redis key of its entry.
func LeaseOf[V any](c *Cache[V], key string) (hash, field string) {
	p := c.remote.placeOf(key)
	return c.remote.keys.Shards[p.shard], p.key
}

// RosterOf returns the key of a cache's roster.
func RosterOf[V any](c *Cache[V]) string { return c.remote.keys.Roster }

// HasJoiner reports whether a second caller has joined the flight for a key.
func HasJoiner[V any](c *Cache[V], key string) bool {
	p := c.remote.placeOf(key)
	shard := &c.airborne.shards[p.shard]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	return shard.byKey[p.key] != nil && shard.byKey[p.key].outdated != nil
}

// Sweep frees the items in memory that no longer count.
func Sweep[V any](c *Cache[V]) {
	c.local.sweep()
	c.local.items.CleanUp()
}
