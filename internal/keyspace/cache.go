package keyspace

import "net/url"

// Cache is the keys and the channel of one cache.
type Cache struct {
	// Shards are the hashes that hold each shard's generation, leases, tags and versions.
	Shards Keys
	// Roster is the hash of the processes that serve the cache from memory, and Locks the lock table in its slot.
	Roster, Locks string
	// Channel carries invalidations and wake-ups.
	Channel string
}

// Cache returns the keys of the named cache. The name is escaped, so the first colon after it starts an entry's key.
func (s Space) Cache(name string) Cache {
	escaped, home := url.QueryEscape(name), ShardOf(name)
	c := Cache{
		Roster:  string(s) + ":{" + tags[home] + "}:roster:" + escaped,
		Locks:   s.Locks()[home],
		Channel: string(s) + ":cache:" + escaped,
	}
	for shard, tag := range tags {
		c.Shards[shard] = string(s) + ":{" + tag + "}:cache:" + escaped
	}
	return c
}

// Entry returns the shard of a cache's key, and the Redis key that holds its value.
func (c *Cache) Entry(key string) (shard int, redisKey string) {
	shard = ShardOf(key)
	return shard, c.Shards[shard] + ":" + key
}

// CacheReports returns the hash in which processes report on their caches.
func (s Space) CacheReports() string { return string(s) + ":{" + tags[0] + "}:caches" }
