package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/redlatch/redlatch/ratelimit"
)

const limitedKeys, denials = 1 << 16, "Denied"

// limiting is goroutines that ask for permits, each going round its part of the keys.
type limiting struct {
	goroutines, keys int
	limit            redis_rate.Limit
	algorithm        ratelimit.Algorithm
}

func ratelimitWorkloads() []workload {
	// No key reaches this limit, so every decision writes. With a permit a minute, it also finds the key's bucket in use.
	perSecond, perMinute := redis_rate.PerSecond(100), redis_rate.Limit{Rate: 1, Period: time.Minute, Burst: 1000}
	return []workload{
		limiting{256, limitedKeys, perSecond, ratelimit.GCRA}.table("Rate limit, distinct keys", "2.5×"),
		limiting{256, limitedKeys, perMinute, ratelimit.GCRA}.table("Rate limit, distinct keys with permits in use", ""),
		limiting{16, limitedKeys, perSecond, ratelimit.GCRA}.table("Rate limit, distinct keys", ""),
		limiting{1, limitedKeys, perSecond, ratelimit.GCRA}.table("Rate limit, distinct keys", ""),
		limiting{256, 1, redis_rate.PerSecond(10_000), ratelimit.GCRA}.table("Rate limit, one hot key", "2.5×"),
		limiting{256, limitedKeys, perSecond, ratelimit.StrictWindow}.table("Strict window beside the peer's GCRA, distinct keys", ""),
	}
}

func (l limiting) table(name, target string) workload {
	w := workload{name: name + ", " + counted(l.goroutines, "goroutine"), length: fullRound, target: target}
	if target == "" {
		w.length = shortRound
	}
	w.contenders = enter(limiterSetups(l.algorithm), l.prepare)
	return w
}

func (l limiting) prepare(_ context.Context, on stage, who setup[limiter]) (trial, error) {
	allow, keys, start := who.connect(on.harness, on.addr)(l.limit), keysUpTo(l.keys), time.Now()
	denied := new(atomic.Int64)
	return trial{
		goroutines: l.goroutines,
		operation: func(goroutine, _ int) operation {
			return func(ctx context.Context, i int) error {
				allowed, err := allow(ctx, keys[(goroutine+i*l.goroutines)%l.keys])
				if !allowed && err == nil {
					denied.Add(1)
				}
				return err
			}
		},
		events: map[string]*atomic.Int64{denials: denied},
		verify: func(_ context.Context, s sample) error {
			allowed := s.calls - s.failures - s.events[denials]
			// redis_rate's floating point rounds the hot key's interval by a little.
			most := 1.01 * float64(l.keys) * (float64(l.limit.Burst) + float64(l.limit.Rate)*time.Since(start).Seconds()/l.limit.Period.Seconds())
			if float64(allowed) > most || l.keys > 1 && s.events[denials] > 0 {
				return wrong("%d calls were allowed and %d denied", allowed, s.events[denials])
			}
			return nil
		},
	}, nil
}
