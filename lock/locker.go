package lock

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch"
)

// Locker takes locks by name. It is safe for concurrent use, and two goroutines exclude each other as two processes do.
// It is only a set of options, so making one for a single call, to give it a label, is cheap.
type Locker struct {
	engines []*engine // one, unless there is a quorum
	quorum  *quorum
	can     abilities
	config  Config
	terms   terms
	relay   relay
}

// New returns a Locker. It does no I/O.
func New(client *redlatch.Client, config Config) (*Locker, error) {
	t, err := tablesOf(client)
	if err != nil {
		return nil, err
	}
	return newLocker([]*engine{t.engine}, tableAbilities(client.MaxLease()), config)
}

func newLocker(engines []*engine, can abilities, config Config) (*Locker, error) {
	terms, err := config.terms(can)
	if err != nil {
		return nil, err
	}
	return &Locker{engines: engines, can: can, config: config, terms: terms}, nil
}

func (l *Locker) check(w want) error {
	if w.share.Read && !l.can.Readers {
		return l.can.need(false, "a read lock")
	}
	return checkName(w.name)
}

// Lock waits for the lock and returns the hold, which the caller must unlock. ctx bounds only the wait.
//
// If the server has not answered within 5 s, Lock returns [redlatch.ErrUnavailable]. Once it is in line it waits through any
// outage; if ctx ends during one, the error matches both. After an error nothing is held.
func (l *Locker) Lock(ctx context.Context, name string) (*Hold, error) {
	return l.acquire(ctx, waiting, want{name, writer})
}

// TryLock is Lock without the wait: it returns [ErrLocked] if the lock is held, or if others are in line for it.
func (l *Locker) TryLock(ctx context.Context, name string) (*Hold, error) {
	return l.acquire(ctx, trying, want{name, writer})
}

// RLock is Lock for a reader, which shares the lock with other readers. It waits behind any writer that is in line.
func (l *Locker) RLock(ctx context.Context, name string) (*Hold, error) {
	return l.acquire(ctx, waiting, want{name, reader})
}

// TryRLock is RLock without the wait: it returns [ErrLocked] if a writer has the lock or is in line for it.
func (l *Locker) TryRLock(ctx context.Context, name string) (*Hold, error) {
	return l.acquire(ctx, trying, want{name, reader})
}

// Takeover is Lock by force. It goes to the head of the queue and ends the present holds, whose contexts end with [ErrLost].
// There are never two holders: it gets the lock when they have unlocked, or their leases have ended. They are lost even if
// ctx ends before that.
func (l *Locker) Takeover(ctx context.Context, name string) (*Hold, error) {
	if err := l.can.need(l.can.tables, "Takeover"); err != nil {
		return nil, err
	}
	return l.acquire(ctx, waiting, want{name, &kind{intent: takingOver}})
}

// Do waits for the lock, runs work, and unlocks, also if work panics. work's context ends when ctx does or when the lock
// is lost; either way the lock is not given up before work returns. [FromContext] gives work the hold, for its token.
//
// Do returns the error of work, joined with [ErrLost] if the lock was lost meanwhile. A release that the server does not
// confirm is no error here: the work was exclusive, and the lock lapses with its lease.
func (l *Locker) Do(ctx context.Context, name string, work func(ctx context.Context) error) error {
	return l.do(ctx, work, want{name, writer})
}

func (l *Locker) do(ctx context.Context, work func(ctx context.Context) error, wants ...want) (err error) {
	h, err := l.acquire(ctx, doing, wants...)
	if err != nil {
		return err
	}
	defer func() {
		lost := h.Unlock(ctx)
		switch {
		case !errors.Is(lost, ErrLost) || errors.Is(err, lost):
		case err == nil:
			err = lost
		default:
			err = fmt.Errorf("%w (work returned: %w)", lost, err)
		}
	}()
	return work(h.Context())
}
