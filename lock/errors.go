package lock

import (
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/epoch"
)

var (
	// ErrLocked means that TryLock found the lock held or waited for, or grants paused after a possible loss of data.
	ErrLocked = errors.New("lock: already locked")

	// ErrLost means that a hold ended before it was unlocked, so another may have the lock by now.
	// The error that wraps it says why.
	ErrLost = errors.New("lock: lost")

	// ErrReentry means that the context given to a call belongs to a live hold of the same name, so waiting might never
	// end, and that the call may not enter again: see Config.Reentrant. It also matches ErrLocked.
	ErrReentry = fmt.Errorf("%w by this very context, which may not enter again", ErrLocked)

	// ErrTooManyPermits means that a call asked a Semaphore for more permits than it has.
	ErrTooManyPermits = errors.New("lock: more permits than the semaphore has")

	// ErrNotHeld means that ForceRelease found nobody holding the lock.
	ErrNotHeld = errors.New("lock: not held")
)

var (
	errQueued = fmt.Errorf("%w, with others in line", ErrLocked)

	errLapsed     = fmt.Errorf("%w: no renewal was confirmed in time", ErrLost)
	errTimeUp     = fmt.Errorf("%w: its time, AtMost, is up", ErrLost)
	errGone       = fmt.Errorf("%w: the server no longer has this hold", ErrLost)
	errNoHandover = fmt.Errorf("%w: the handle has been imported already, has lapsed, or is for another prefix", ErrLost)
	errForced     = fmt.Errorf("%w: it was released by force", ErrLost)
	errClosed     = fmt.Errorf("%w: %w", ErrLost, redlatch.ErrClosed)

	// The text of ErrUnavailable names Redis, and these two also serve other back ends.
	errSilent = fmt.Errorf("lock: the server is unavailable: no answer in time%.0w", redlatch.ErrUnavailable)
	errSlow   = fmt.Errorf("lock: the server's answers take over half the lease; use a longer lease%.0w", redlatch.ErrUnavailable)
	errFull   = fmt.Errorf("%w: it is out of memory (OOM) and grants no new lock; free some, or raise maxmemory", redlatch.ErrUnavailable)

	errWithdrawn    = errors.New("lock: no longer wanted")
	errUnlocked     = errors.New("lock: the hold has been unlocked")
	errStillWorking = errors.New("lock: a function given to Do has not returned at Close, so its lock lapses with its lease")

	errDamaged = errors.New("lock: the stored record of this lock is damaged; remove it with `redlatch locks release`")
	errForeign = errors.New("lock: a key that this call needs holds other data or a newer format; use another prefix, or upgrade Redlatch")
)

// pauseError is ErrLocked while grants are paused, or with no cause, while a lock is kept for longer than any lease.
type pauseError struct {
	left  time.Duration
	cause epoch.Cause
}

func (p pauseError) Error() string {
	if p.cause == 0 {
		return fmt.Sprintf("%v, for at least another %v", ErrLocked, p.left.Round(time.Second))
	}
	return fmt.Sprintf("%v, perhaps: %v, so no lock is granted for another %v", ErrLocked, p.cause, p.left.Round(time.Millisecond))
}

func (pauseError) Unwrap() error { return ErrLocked }

func isPause(err error) bool {
	_, is := errors.AsType[pauseError](err)
	return is
}

// isOutage reports whether a caller that is in line waits for err to pass.
func isOutage(err error) bool {
	return errors.Is(err, redlatch.ErrUnavailable) && !errors.Is(err, errFull) && !errors.Is(err, errSlow)
}

func unconfirmed(cause error) error {
	return fmt.Errorf("lock: the release is not confirmed, and at worst the lock lapses with its lease: %w", cause)
}
