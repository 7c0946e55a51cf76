package lock

import (
	"cmp"
	"context"
	"fmt"
)

// MaxPermits is the most permits that a Semaphore may have.
const MaxPermits int64 = 1e15

// Semaphore lets holders in for as long as their permits add up to no more than it has. Each has a lease, so the permits of
// a crashed holder come back. Waiters are served in turn, or with Config.Fair in strict order: one that needs many permits holds
// back those behind it.
//
// It shares its name with the locks: Lock on that name waits for all permits, and Semaphores of one name but different sizes
// take turns.
type Semaphore struct {
	locker  *Locker
	name    string
	permits int64
}

// Semaphore returns a semaphore whose holds have l's Config. It does no I/O.
func (l *Locker) Semaphore(name string, permits int64) (*Semaphore, error) {
	if err := cmp.Or(l.can.need(l.can.single, "Semaphore"), checkName(name)); err != nil {
		return nil, err
	}
	if permits < 1 || permits > MaxPermits {
		return nil, fmt.Errorf("lock: the semaphore has %d permits; use 1 to %d", permits, MaxPermits)
	}
	return &Semaphore{locker: l, name: name, permits: permits}, nil
}

// Acquire is [Locker.Lock] for n permits. Unlock gives them back.
func (s *Semaphore) Acquire(ctx context.Context, n int64) (*Hold, error) {
	return s.acquire(ctx, waiting, n)
}

// TryAcquire is Acquire without the wait: it returns [ErrLocked] if too few permits are free, or if others are in line.
func (s *Semaphore) TryAcquire(ctx context.Context, n int64) (*Hold, error) {
	return s.acquire(ctx, trying, n)
}

// Do is [Locker.Do] for n permits.
func (s *Semaphore) Do(ctx context.Context, n int64, work func(ctx context.Context) error) error {
	w, err := s.want(n)
	if err != nil {
		return err
	}
	return s.locker.do(ctx, work, w)
}

func (s *Semaphore) acquire(ctx context.Context, c call, n int64) (*Hold, error) {
	w, err := s.want(n)
	if err != nil {
		return nil, err
	}
	return s.locker.acquire(ctx, c, w)
}

func (s *Semaphore) want(n int64) (want, error) {
	if n < 1 {
		return want{}, fmt.Errorf("lock: %d permits were asked for; ask for at least 1", n)
	}
	if n > s.permits {
		return want{}, fmt.Errorf("%w: %d of %d", ErrTooManyPermits, n, s.permits)
	}
	return want{s.name, &kind{share: Share{Weight: n, Permits: s.permits}}}, nil
}
