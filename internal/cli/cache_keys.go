package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/lock"
)

// cacheKeys is where Redis may have a cache's state, by docs/formats.md. Each list has a key for every hash tag.
type cacheKeys struct{ shards, rosters, reports []string }

// newCacheKeys takes the prefix and the hash tags from the lock tables, which share them with caches.
func newCacheKeys(tables *lock.Inspector, name string) (keys cacheKeys) {
	for _, table := range tables.Keys() {
		stem := strings.TrimSuffix(table, "locks")
		keys.shards = append(keys.shards, stem+"cache:"+url.QueryEscape(name))
		keys.rosters = append(keys.rosters, stem+"roster:"+url.QueryEscape(name))
		keys.reports = append(keys.reports, stem+"caches")
	}
	return keys
}

// exist reports whether any process has used the cache.
func (k cacheKeys) exist(ctx context.Context, rdb redis.UniversalClient) (bool, error) {
	pipe := rdb.Pipeline()
	var replies []*redis.IntCmd
	for _, key := range slices.Concat(k.shards, k.rosters) {
		replies = append(replies, pipe.Exists(ctx, key))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return false, fmt.Errorf("look for the cache's keys: %w", err)
	}
	return slices.ContainsFunc(replies, func(reply *redis.IntCmd) bool { return reply.Val() > 0 }), nil
}

// all returns every Redis key that a cache with only this key can have made.
func (k cacheKeys) all(key string) []string {
	all := slices.Concat(k.shards, k.rosters, k.reports)
	for _, shard := range k.shards {
		all = append(all, shard+":"+key)
	}
	return all
}
