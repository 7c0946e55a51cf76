package main

import (
	"context"

	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/redisson"
)

// taker makes the call that takes the lock of a step.
type taker func(h *harness, locks *lock.Locker, s step) func(context.Context) (*lock.Hold, error)

func mutexSetups(locking) []setup[binder] {
	inRedissonsLayout := func(h *harness, addr string) *lock.Locker {
		locks, err := redisson.New(newRedlatch(h, addr), redisson.Config{})
		h.check(err)
		return locks
	}
	return []setup[binder]{redlatchKind("Lock", newLocker, takeByName), redlatchKind("lock/redisson", inRedissonsLayout, takeByName)}
}

func fairSetups(locking) []setup[binder] {
	return []setup[binder]{redlatchKind("Lock, Fair", lockerWith(lock.Config{Fair: true}), takeByName)}
}

func readWriteSetups(locking) []setup[binder] {
	return []setup[binder]{redlatchKind("RLock and Lock", newLocker, takeByName)}
}

func multiSetups(locking) []setup[binder] {
	return []setup[binder]{redlatchKind("LockAll", newLocker, func(_ *harness, locks *lock.Locker, s step) func(context.Context) (*lock.Hold, error) {
		return func(ctx context.Context) (*lock.Hold, error) { return locks.LockAll(ctx, s.names...) }
	})}
}

func semaphoreSetups(l locking) []setup[binder] {
	return []setup[binder]{redlatchKind("Semaphore", newLocker, func(h *harness, locks *lock.Locker, s step) func(context.Context) (*lock.Hold, error) {
		semaphore, err := locks.Semaphore(s.names[0], int64(l.room()))
		h.check(err)
		return func(ctx context.Context) (*lock.Hold, error) { return semaphore.Acquire(ctx, 1) }
	})}
}

func takeByName(_ *harness, locks *lock.Locker, s step) func(context.Context) (*lock.Hold, error) {
	if s.shared {
		return func(ctx context.Context) (*lock.Hold, error) { return locks.RLock(ctx, s.names[0]) }
	}
	return func(ctx context.Context) (*lock.Hold, error) { return locks.Lock(ctx, s.names[0]) }
}

func redlatchKind(name string, open opener, take taker) setup[binder] {
	return setup[binder]{"redlatch " + name, true, func(h *harness, addr string) binder {
		locks := open(h, addr)
		return func(s step) section {
			acquire := take(h, locks, s)
			return func(ctx context.Context, work func()) error {
				hold, err := acquire(ctx)
				return finish(ctx, hold, err, work)
			}
		}
	}}
}
