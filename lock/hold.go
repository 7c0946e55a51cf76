package lock

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// Hold is one grant of a lock of any kind, or of several locks together. It is renewed until it is unlocked or lost, and is
// safe for concurrent use.
type Hold struct {
	locker *Locker
	parent context.Context // of the call that took it
	token  int64
	stakes []stake // sorted by name
	one    [1]stake

	team    atomic.Pointer[team]  // until it has told that to go on
	outcome atomic.Pointer[error] // once it has ended: nil for an unlock, or why it was lost
	checkAt atomic.Int64          // a lease.Instant before which it cannot lapse
	context atomic.Pointer[holdContext]

	taken atomic.Bool // the call that takes it is done with it
	bound bool        // Do: the hold's context ends with parent

	left bool       // it has given up its stakes
	mu   sync.Mutex // guards left, and the inner holds of its stakes
}

// Name returns the name of the lock, or the first of [Hold.Names].
func (h *Hold) Name() string { return h.stakes[0].name }

// Names returns the names of all its locks, sorted.
func (h *Hold) Names() []string {
	names := make([]string, len(h.stakes))
	for i := range names {
		names[i] = h.stakes[i].name
	}
	return names
}

// Token returns the fencing token, which is higher than that of every earlier, conflicting grant of its names. On Redis it is
// below 2^53.
func (h *Hold) Token() int64 { return h.token }

// Expiry returns the earliest time at which the lock may go to another if this hold is neither renewed nor unlocked. After a
// loss it says how long work has to wind down.
func (h *Hold) Expiry() time.Time {
	end := lease.Instant(math.MaxInt64)
	for i := range h.stakes {
		end = min(end, h.stakes[i].root().end())
	}
	return end.Time()
}

// Context returns a context that ends when the hold does. If the hold is lost, that is before anyone else can be granted,
// and [context.Cause] matches [ErrLost]. It carries the values, but not the deadline, of the context given to Lock.
func (h *Hold) Context() context.Context {
	if h.context.Load() == nil {
		parent := h.parent
		if !h.bound {
			parent = context.WithoutCancel(parent)
		}
		ctx := &holdContext{hold: h}
		ctx.Context, ctx.cancel = context.WithCancelCause(parent)
		if !h.context.CompareAndSwap(nil, ctx) {
			ctx.cancel(nil)
		}
	}
	return h.context.Load().checked()
}

// Unlock ends the hold's context and releases the lock. It returns [ErrLost] if the hold had been lost before.
//
// If ctx ends or the server is unavailable first, Unlock returns that error. The hold is over all the same: the release is
// retried in the background, and at worst the lock lapses with its lease. Calling Unlock again does no harm.
func (h *Hold) Unlock(ctx context.Context) error {
	h.expire()
	if lost := h.end(nil); lost != nil {
		h.discard()
		return lost
	}
	if t := h.team.Load(); t != nil && t.pass(h) {
		return nil
	}
	return h.release(ctx)
}

// discard releases without waiting.
func (h *Hold) discard() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.release(ctx)
}

// release gives up the stakes of a hold that has ended, the first time that it is called.
func (h *Hold) release(ctx context.Context) error {
	var one [1]round
	rounds := one[:0]
	unneeded := h.leave(make([]*stake, 0, 1))
	for _, s := range unneeded {
		if root := s.free(); root != nil {
			rounds = append(rounds, root.vacate())
		}
	}
	if h.team.Load() != nil && unneeded != nil {
		h.team.Swap(nil).moveOn()
	}
	err := h.locker.confirmAll(ctx, rounds)
	if err != nil && err == ctx.Err() { //nolint:errorlint // not one that wraps it
		return unconfirmed(err)
	}
	return err
}

// leave appends the stakes that no inner hold needs; the others are freed by the last of those. If the hold has left before, it
// returns nil.
func (h *Hold) leave(unneeded []*stake) []*stake {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.left {
		return nil
	}
	h.left = true
	for i := range h.stakes {
		if s := &h.stakes[i]; len(s.inner) == 0 {
			unneeded = append(unneeded, s)
		}
	}
	return unneeded
}

var unlocked error

// end ends the hold, with a nil cause for an unlock, and returns the cause that came first.
func (h *Hold) end(cause error) error {
	outcome := &unlocked
	if cause != nil {
		outcome = new(cause)
	}
	first := h.outcome.CompareAndSwap(nil, outcome)
	cause = *h.outcome.Load()
	if ctx := h.context.Load(); ctx != nil {
		ctx.cancel(cause)
	}
	// A lost claim lapses by itself, but any others would be renewed for ever if the holder never unlocked.
	if first && cause != nil && h.taken.Load() && (len(h.stakes) > 1 || len(h.stakes[0].seats) != 1) {
		time.AfterFunc(h.locker.terms.lease, h.discard)
		h.team.Swap(nil).moveOn()
	}
	return cause
}

// over returns nil while the hold is live, and otherwise why it is not.
func (h *Hold) over() error {
	if outcome := h.outcome.Load(); outcome != nil {
		return cmp.Or(*outcome, errUnlocked)
	}
	return nil
}

// expire loses the hold if its time has run out, though no timer has said so yet.
func (h *Hold) expire() {
	now := lease.Now()
	if s := &h.stakes[0]; len(h.stakes) == 1 && len(s.seats) == 1 {
		s.seats[0].expire(now)
		return
	}
	if now < lease.Instant(h.checkAt.Load()) || h.outcome.Load() != nil {
		return
	}
	next := lease.Instant(math.MaxInt64)
	for i := range h.stakes {
		seats := h.stakes[i].root().seats
		for j := range seats {
			next = min(next, cmp.Or(seats[j].expire(now), next))
		}
	}
	h.checkAt.Store(int64(next))
}
