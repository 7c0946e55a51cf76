package cli

import (
	"context"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
)

// lockWay is how run takes the kind of lock that its flags ask for.
type lockWay struct {
	try, wait func(ctx context.Context, name string) (*lock.Hold, error)
}

func (f *runFlags) chooseWay(ctx context.Context, clients []*redlatch.Client, name string) (lockWay, error) {
	locks, err := newLocker(ctx, clients, f.config)
	switch {
	case err != nil:
		return lockWay{}, err
	case f.shared:
		return lockWay{locks.TryRLock, locks.RLock}, nil
	case f.permits == 0:
		return lockWay{locks.TryLock, locks.Lock}, nil
	}
	semaphore, err := locks.Semaphore(name, f.permits)
	return lockWay{
		try:  func(ctx context.Context, _ string) (*lock.Hold, error) { return semaphore.TryAcquire(ctx, 1) },
		wait: func(ctx context.Context, _ string) (*lock.Hold, error) { return semaphore.Acquire(ctx, 1) },
	}, err
}

func newLocker(ctx context.Context, clients []*redlatch.Client, config lock.Config) (*lock.Locker, error) {
	if len(clients) == 1 {
		return lock.New(clients[0], config)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return lock.NewQuorum(ctx, clients, config)
}
