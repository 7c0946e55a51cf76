package main

import (
	"context"
	"errors"

	"github.com/go-redis/redis_rate/v10"

	"github.com/redlatch/redlatch/ratelimit"
)

// limiter makes the function that asks for one permit under a limit.
type limiter func(limit redis_rate.Limit) (allow func(ctx context.Context, key string) (bool, error))

var errLocal = errors.New("decided without Redis")

func limiterSetups(algorithm ratelimit.Algorithm) []setup[limiter] {
	return []setup[limiter]{
		{"redlatch", true, redlatchLimiter(algorithm)},
		{"redis_rate", false, redisRateLimiter(plain)},
		{"redis_rate, auto-pipelined", false, redisRateLimiter(autoPipelined)},
		{"redis_rate, full duplex", false, redisRateLimiter(fullDuplex)},
	}
}

func redlatchLimiter(algorithm ratelimit.Algorithm) func(*harness, string) limiter {
	return func(h *harness, addr string) limiter {
		return func(limit redis_rate.Limit) func(context.Context, string) (bool, error) {
			config := ratelimit.Config{Rate: limit.Rate, Per: limit.Period, Burst: limit.Burst, Algorithm: algorithm}
			l, err := ratelimit.New(newRedlatch(h, addr), "api", config)
			h.check(err)
			return func(ctx context.Context, key string) (bool, error) {
				d, err := l.Allow(ctx, key)
				if d.Local { // which is far quicker, and must not count
					return false, errLocal
				}
				return d.Allowed, err
			}
		}
	}
}

func redisRateLimiter(dial dialer) func(*harness, string) limiter {
	return func(h *harness, addr string) limiter {
		l := redis_rate.NewLimiter(dial(h, addr))
		return func(limit redis_rate.Limit) func(context.Context, string) (bool, error) {
			return func(ctx context.Context, key string) (bool, error) {
				result, err := l.Allow(ctx, key, limit)
				return err == nil && result.Allowed > 0, err
			}
		}
	}
}
