package lock

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// Hold is one grant of a lock. It is renewed until it is unlocked or lost, and is safe for concurrent use.
type Hold struct {
	locker *Locker
	parent context.Context // of the call that took it
	try    bool            // TryLock
	bound  bool            // Do: the hold's context ends with parent
	ended  atomic.Bool     // set under the engine's mutex

	line  *line
	claim *claim // set with the grant, as is token
	token int64

	context atomic.Pointer[holdContext]

	// Guarded by the engine's mutex.
	previous, next *Hold
	caller         *caller // while it waits
	lost           error
}

// Name returns the name of the lock.
func (h *Hold) Name() string { return h.line.name }

// Token returns the fencing token, which is higher than that of every earlier grant of this name, and below 2^53.
func (h *Hold) Token() int64 { return h.token }

// Expiry returns the earliest time at which Redis may give the lock to another if this hold is neither renewed nor
// unlocked. After a loss it says how long work has to wind down.
func (h *Hold) Expiry() time.Time {
	e := h.locker.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	return h.claim.term.End().Time()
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
// If ctx ends or Redis is unavailable first, Unlock returns that error. The hold is over all the same: the release is
// retried in the background, and at worst the lock lapses with its lease. Calling Unlock again does no harm.
func (h *Hold) Unlock(ctx context.Context) error {
	me, err := h.locker.engine.unlock(h)
	if me == nil {
		return err
	}
	select {
	case err := <-me.told:
		me.done()
		return err
	case <-ctx.Done():
		return unconfirmed(ctx.Err())
	}
}

func unconfirmed(cause error) error {
	return fmt.Errorf("lock: the release is not confirmed, and at worst the lock lapses with its lease: %w", cause)
}

// end ends the hold, with a nil cause for an unlock. It needs the engine's mutex.
func (h *Hold) end(cause error) {
	h.lost = cause
	h.ended.Store(true)
	if ctx := h.context.Load(); ctx != nil {
		ctx.cancel(cause)
	}
}

// holdContext is made on first use, because many holds never need one.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold
}

type holdKey struct{}

// holdIn returns the innermost hold that ctx derives from, or nil.
func holdIn(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	return c.Context.Value(key)
}

// Err reads the clock itself, so a process that wakes from a pause learns of the loss before its timers run.
func (c *holdContext) Err() error { return c.checked().Context.Err() }

// checked ends the context if the hold is over, which a context made in a race with the end would otherwise miss.
func (c *holdContext) checked() *holdContext {
	h := c.hold
	if c.Context.Err() == nil && lease.Now() >= lease.Instant(h.claim.trustedUntil.Load()) {
		h.locker.engine.expire(h)
	}
	if h.ended.Load() {
		c.cancel(h.lost)
	}
	return c
}
