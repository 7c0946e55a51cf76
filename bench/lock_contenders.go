package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"

	"github.com/redlatch/redlatch/lock"
)

// withLock takes the lock, runs work, and returns once Redis has released it.
type withLock func(ctx context.Context, name string, work func()) error

// tunedRetry is how often the tuned set-ups of the polling libraries try a busy lock. The default set-ups keep the delay
// of the library or its docs, which gives more throughput and a worse p99.
const tunedRetry = 5 * time.Millisecond

func lockSetups() []setup[withLock] {
	retry := redsync.WithRetryDelay(tunedRetry)
	return []setup[withLock]{
		{"redlatch Lock", true, redlatchLock(newLocker)},
		{"redlatch Do", true, redlatchDo},
		{"redsync", false, redsyncOn(goRedisPool(plain))},
		{"redsync, auto-pipelined", false, redsyncOn(goRedisPool(autoPipelined), retry)},
		{"redsync, full duplex", false, redsyncOn(goRedisPool(fullDuplex), retry)},
		{"redsync on rueidis", false, redsyncOn(rueidisPool, retry)},
		{"redislock", false, redislockOn(plain, 100*time.Millisecond)},
		{"redislock, auto-pipelined", false, redislockOn(autoPipelined, tunedRetry)},
		{"redislock, full duplex", false, redislockOn(fullDuplex, tunedRetry)},
		{"rueidislock", false, rueidislockWith(rueidislock.LockerOption{})},
		{"rueidislock, one key", false, rueidislockWith(rueidislock.LockerOption{KeyMajority: 1, NoLoopTracking: true})},
	}
}

// opener makes a Locker, which h closes.
type opener func(h *harness, addr string) *lock.Locker

var newLocker = lockerWith(lock.Config{})

func lockerWith(config lock.Config) opener {
	return func(h *harness, addr string) *lock.Locker {
		locks, err := lock.New(newRedlatch(h, addr), config)
		h.check(err)
		return locks
	}
}

func redlatchLock(open opener) func(*harness, string) withLock {
	return func(h *harness, addr string) withLock {
		locks := open(h, addr)
		return func(ctx context.Context, name string, work func()) error {
			hold, err := locks.Lock(ctx, name)
			return finish(ctx, hold, err, work)
		}
	}
}

// finish runs work and unlocks, unless taking the lock failed with err.
func finish(ctx context.Context, hold *lock.Hold, err error, work func()) error {
	if err != nil {
		return err
	}
	work()
	return hold.Unlock(ctx)
}

func redlatchDo(h *harness, addr string) withLock {
	locks := newLocker(h, addr)
	return func(ctx context.Context, name string, work func()) error {
		return locks.Do(ctx, name, func(context.Context) error {
			work()
			return nil
		})
	}
}

// redsyncPool connects redsync to one server.
type redsyncPool func(h *harness, addr string) redsyncredis.Pool

func goRedisPool(dial dialer) redsyncPool {
	return func(h *harness, addr string) redsyncredis.Pool { return redsyncgoredis.NewPool(dial(h, addr)) }
}

func rueidisPool(h *harness, addr string) redsyncredis.Pool {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	h.check(err)
	h.Cleanup(client.Close)
	return redsyncrueidis.NewPool(rueidiscompat.NewAdapter(client))
}

func redsyncOn(pool redsyncPool, options ...redsync.Option) func(*harness, string) withLock {
	options = append(options, redsync.WithTries(math.MaxInt))
	return func(h *harness, addrs string) withLock {
		locks := redsync.New(onEach(h, addrs, pool)...)
		return func(ctx context.Context, name string, work func()) error {
			mutex := locks.NewMutex(name, options...)
			if err := mutex.LockContext(ctx); err != nil {
				return err
			}
			work()
			if released, err := mutex.UnlockContext(ctx); !released {
				return errors.Join(errors.New("not released"), err)
			}
			return nil
		}
	}
}

func redislockOn(dial dialer, retry time.Duration) func(*harness, string) withLock {
	return func(h *harness, addr string) withLock {
		locks := redislock.New(dial(h, addr))
		options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
		return func(ctx context.Context, name string, work func()) error {
			held, err := locks.Obtain(ctx, name, lock.DefaultLease, options)
			if err != nil {
				return err
			}
			work()
			return held.Release(ctx)
		}
	}
}

func rueidislockWith(options rueidislock.LockerOption) func(*harness, string) withLock {
	return func(h *harness, addr string) withLock {
		options.ClientOption.InitAddress = []string{addr}
		locks, err := rueidislock.NewLocker(options)
		h.check(err)
		h.Cleanup(locks.Close)
		return func(ctx context.Context, name string, work func()) error {
			_, release, err := locks.WithContext(ctx, name)
			if err != nil {
				return err
			}
			work()
			release()
			return nil
		}
	}
}
