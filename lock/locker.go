package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// DefaultLease is the lease of a zero Config, unless the client's MaxLease is shorter.
	DefaultLease = 10 * time.Second
	// MaxNameLength is the most bytes that a name may have. Any bytes will do.
	MaxNameLength = 4096
	// MaxLabelLength is the most bytes that a label may have.
	MaxLabelLength = 256
)

// Config configures a Locker. The zero value is ready to use.
type Config struct {
	// Lease is how long a crashed holder blocks others. A live one is renewed every third of it, and gives up when four
	// fifths have passed with no renewal confirmed. It may be from 100 ms to the client's MaxLease. The default is 10 s,
	// or MaxLease if that is less.
	Lease time.Duration

	// Label is shown beside this Locker's holds and waiters by the Inspector: one line of text, up to 256 bytes.
	Label string
}

// Locker takes locks by name. It is safe for concurrent use, and two goroutines exclude each other as two processes do.
// It is only a set of options, so making one for a single call, to give it a label, is cheap.
type Locker struct {
	engine *engine
	terms  terms
}

// New returns a Locker. It does no I/O.
func New(client *redlatch.Client, config Config) (*Locker, error) {
	e, err := engineOf(client)
	if err != nil {
		return nil, err
	}
	length := cmp.Or(config.Lease, min(DefaultLease, client.MaxLease()))
	switch {
	case length < lease.Shortest:
		return nil, fmt.Errorf("lock: Config.Lease is %v; use at least %v", length, lease.Shortest)
	case length > client.MaxLease():
		return nil, fmt.Errorf("lock: Config.Lease %v is above MaxLease %v; use a shorter lease (it is renewed), or raise MaxLease on every client of this prefix",
			length, client.MaxLease())
	case len(config.Label) > MaxLabelLength:
		return nil, fmt.Errorf("lock: Config.Label has %d bytes; use at most %d", len(config.Label), MaxLabelLength)
	case !utf8.ValidString(config.Label) || strings.ContainsFunc(config.Label, unicode.IsControl):
		return nil, errors.New("lock: Config.Label has a control character or is not UTF-8; use one line of text")
	}
	return &Locker{engine: e, terms: newTerms(length, config.Label)}, nil
}

// Lock waits for the lock and returns the hold, which the caller must unlock. ctx bounds only the wait.
//
// If Redis has not answered within 5 s, Lock returns [redlatch.ErrUnavailable]. Once it is in line it waits through any
// outage; if ctx ends during one, the error matches both. After an error nothing is held.
func (l *Locker) Lock(ctx context.Context, name string) (*Hold, error) {
	return l.acquire(ctx, name, &Hold{})
}

// TryLock is Lock without the wait: it returns [ErrLocked] if the lock is held, or if others are in line for it.
func (l *Locker) TryLock(ctx context.Context, name string) (*Hold, error) {
	return l.acquire(ctx, name, &Hold{try: true})
}

// Do waits for the lock, runs work, and unlocks, also if work panics. work's context ends when ctx does or when the lock
// is lost; either way the lock is not given up before work returns.
//
// Do returns the error of work, joined with [ErrLost] if the lock was lost meanwhile. A release that Redis does not
// confirm is no error here: the work was exclusive, and the lock lapses with its lease.
func (l *Locker) Do(ctx context.Context, name string, work func(ctx context.Context) error) (err error) {
	h, err := l.acquire(ctx, name, &Hold{bound: true})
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

func (l *Locker) acquire(ctx context.Context, name string, h *Hold) (*Hold, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for outer := holdIn(ctx); outer != nil; outer = holdIn(outer.parent) {
		if outer.locker.engine == l.engine && outer.Name() == name && !outer.ended.Load() {
			return nil, ErrReentry
		}
	}

	me := newCaller()
	h.locker, h.parent, h.caller = l, ctx, me
	l.engine.join(h, name)
	var err error
	select {
	case err = <-me.told:
	case <-ctx.Done():
		l.engine.abandon(h, ctx.Err())
		err = <-me.told
	}
	me.done()
	if err != nil {
		return nil, err
	}
	return h, nil
}

func checkName(name string) error {
	if name == "" {
		return errors.New("lock: the name is empty; give the lock a name")
	}
	if len(name) > MaxNameLength {
		return fmt.Errorf("lock: the name has %d bytes; use at most %d, or a hash of it", len(name), MaxNameLength)
	}
	return nil
}
