package main

import (
	"context"

	"github.com/redlatch/redlatch/cache"
)

const manyKeys, manyGoroutines, manyRows = 100, 16, 4 * manyKeys * manyGoroutines

// manyClient reads cached users, several at a time.
type manyClient struct {
	fill func(ctx context.Context, on stage, db *database[user]) error
	get  func(ctx context.Context, keys []string) (map[string]user, error)
}

func manyWorkload() workload {
	setups := []setup[manyClient]{{noLocal.label("redlatch"), true, redlatchMany}, {"go-redis MGET and msgpack", false, plainMany}}
	return workload{name: "GetMany of 100 keys from Redis, 16 goroutines", length: shortRound, contenders: enter(setups, manyHits)}
}

func redlatchMany(h *harness, addr string) manyClient {
	config := cache.Config[user]{DisableLocal: true}
	c := newCache(h, addr, config)
	refuse := func(_ context.Context, keys []string) (map[string]user, error) {
		return nil, wrong("%d cached keys were loaded", len(keys))
	}
	return manyClient{
		fill: fillAs(redlatchCache("", config)),
		get:  func(ctx context.Context, keys []string) (map[string]user, error) { return c.GetMany(ctx, keys, refuse) },
	}
}

func plainMany(h *harness, addr string) manyClient {
	rdb := plain(h, addr)
	return manyClient{
		fill: fillAs(goRedisCache[user]("", autoPipelined, noLocal, uncompressed)), // which stores bare msgpack
		get: func(ctx context.Context, keys []string) (map[string]user, error) {
			replies, err := rdb.MGet(ctx, keys...).Result()
			values := make(map[string]user, len(keys))
			for i, reply := range replies {
				text, _ := reply.(string)
				value, err := unpack[user](text)
				if err != nil {
					return nil, wrong("%s: %v", keys[i], err)
				}
				values[keys[i]] = *value
			}
			return values, err
		},
	}
}

func fillAs(who cacheSetup[user]) func(context.Context, stage, *database[user]) error {
	return func(ctx context.Context, on stage, db *database[user]) error { return db.fillRedis(ctx, on, who) }
}

func manyHits(ctx context.Context, on stage, who setup[manyClient]) (trial, error) {
	const each = manyRows / manyGoroutines
	c, db := who.connect(on.harness, on.addr), newDatabase(users, manyRows)
	return trial{goroutines: manyGoroutines, verify: servedBy(noLocal), operation: func(goroutine, _ int) operation {
		return func(ctx context.Context, i int) error {
			first := goroutine*each + i*manyKeys%each
			values, err := c.get(ctx, db.keys[first:first+manyKeys])
			if err == nil && len(values) != manyKeys {
				return wrong("got %d values for %d keys", len(values), manyKeys)
			}
			for id := first; id < first+manyKeys && err == nil; id++ {
				err = users.check(values[db.keys[id]], id)
			}
			return err
		}
	}}, c.fill(ctx, on, db)
}
