package main

import (
	"context"
	"slices"

	"github.com/redlatch/redlatch/cache"
)

func cacheWorkloads() []workload {
	const memoryRows, redisRows, largeRows = 1024, 4096, 128
	userHits := func(goroutines int) []contender {
		return enter(cacheSetups[user](noLocal), hits(users, noLocal, redisRows, goroutines))
	}
	userMisses := func(goroutines int) []contender {
		return enter(fillSetups[user](withLocal, noLocal), misses(users, goroutines))
	}
	immutable := redlatchCache("redlatch, Immutable", cache.Config[account]{Immutable: true})
	asIs := redlatchCache(noLocal.label("redlatch, uncompressed"), cache.Config[page]{DisableLocal: true, DisableCompression: true})

	return append([]workload{
		{name: "Hit in memory, 250-byte struct, 2 goroutines", length: fullRound, target: "10×, no allocation", inMemory: true,
			contenders: enter(memorySetups[user](), hits(users, withLocal, memoryRows, 2))},
		{name: "Hit in memory, struct with a slice and a map, 2 goroutines", length: shortRound, inMemory: true,
			contenders: enter(slices.Insert(memorySetups[account](), 1, immutable), hits(accounts(), withLocal, memoryRows, 2))},
		{name: "Hit in Redis, 256 goroutines", length: fullRound, target: "1.5×", contenders: userHits(256)},
		{name: "Hit in Redis, 16 goroutines", length: shortRound, contenders: userHits(16)},
		{name: "Hit in Redis, 1 goroutine", length: shortRound, contenders: userHits(1)},
		{name: "Miss and fill, 256 goroutines", length: fullRound, target: "1×", rival: "rueidisaside", rivalTarget: "3×",
			contenders: userMisses(256)},
		{name: "Miss and fill, 1 goroutine", length: shortRound, contenders: userMisses(1)},
		{name: "100 KB values, hit in Redis, 16 goroutines", length: shortRound,
			contenders: enter(slices.Insert(cacheSetups[page](noLocal), 1, asIs), hits(pages(), noLocal, largeRows, 16))},
		{name: "100 KB values, miss and fill, 16 goroutines", length: shortRound,
			contenders: enter(fillSetups[page](withLocal), misses(pages(), 16))},
		manyWorkload(),
		mixWorkload(),
	}, invalidateWorkloads()...)
}

type cacheWork[V any] func(ctx context.Context, on stage, who cacheSetup[V]) (trial, error)

// hits reads rows that are cached. Each goroutine has rows of its own, so that no library can merge two calls into one.
func hits[V any](of shape[V], local tier, rows, goroutines int) cacheWork[V] {
	return func(ctx context.Context, on stage, who cacheSetup[V]) (trial, error) {
		db := newDatabase(of, rows)
		if err := db.fillRedis(ctx, on, who); err != nil {
			return trial{}, err
		}
		db.sealed.Store(true)
		c, each := who.connect(on.harness, on.addr)(db.load), rows/goroutines
		t := trial{goroutines: goroutines, verify: servedBy(local), operation: func(goroutine, _ int) operation {
			return func(ctx context.Context, i int) error {
				id := goroutine*each + i%each
				value, err := c.get(ctx, db.keys[id])
				if err != nil {
					return err
				}
				return of.check(value, id)
			}
		}}
		if local == withLocal {
			return t, db.readAll(ctx, c)
		}
		return t, db.fillRedis(ctx, on, who) // now all hits, so what comes back from Redis is compared in full
	}
}

// servedBy checks, by the server's own count, which tier has answered.
func servedBy(local tier) func(context.Context, sample) error {
	return func(_ context.Context, s sample) error {
		if local == withLocal && s.perCall(s.keysRead) > 0.5 || local == noLocal && s.keysRead < s.calls-s.failures {
			return wrong("the wrong tier answered: Redis found %d keys for %d calls", s.keysRead, s.calls)
		}
		return nil
	}
}

// misses reads rows that nobody has read before, so a right value can only have come from the loader.
func misses[V any](of shape[V], goroutines int) cacheWork[V] {
	return func(_ context.Context, on stage, who cacheSetup[V]) (trial, error) {
		c := who.connect(on.harness, on.addr)(newDatabase(of, 0).load)
		return trial{goroutines: goroutines, verify: allStored, operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				id := newID(goroutine, pass, i)
				value, err := c.get(ctx, keyOf(id))
				if err != nil {
					return err
				}
				return of.check(value, id)
			}
		}}, nil
	}
}

// allStored is needed because a cache that cannot store a value still returns it, and all the sooner.
func allStored(_ context.Context, s sample) error {
	if s.keysAdded < s.calls-s.failures {
		return wrong("Redis gained %d keys from %d misses", s.keysAdded, s.calls)
	}
	return nil
}
