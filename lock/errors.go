package lock

import (
	"errors"
	"fmt"

	"github.com/redlatch/redlatch"
)

var (
	// ErrLocked means that TryLock found the lock held or waited for, or grants paused after a possible loss of data.
	ErrLocked = errors.New("lock: already locked")

	// ErrLost means that a hold ended before it was unlocked, so another may have the lock by now.
	// The error that wraps it says why.
	ErrLost = errors.New("lock: lost")

	// ErrReentry means that the context given to a call belongs to a live hold of the same name, so waiting would never
	// end. It also matches ErrLocked.
	ErrReentry = fmt.Errorf("%w by this very context; the lock is not re-entrant", ErrLocked)

	// ErrNotHeld means that ForceRelease found nobody holding the lock.
	ErrNotHeld = errors.New("lock: not held")
)

var (
	errLapsed = fmt.Errorf("%w: Redis confirmed no renewal in time", ErrLost)
	errGone   = fmt.Errorf("%w: Redis no longer has this hold", ErrLost)
	errForced = fmt.Errorf("%w: it was released by force", ErrLost)
	errClosed = fmt.Errorf("%w: %w", ErrLost, redlatch.ErrClosed)

	errSilent = fmt.Errorf("%w: no answer in time", redlatch.ErrUnavailable)
	errSlow   = fmt.Errorf("%w: its answers take over half the lease; use a longer lease", redlatch.ErrUnavailable)
	errFull   = fmt.Errorf("%w: it is out of memory (OOM) and grants no new lock; free some, or raise maxmemory", redlatch.ErrUnavailable)

	errStillWorking = errors.New("lock: a function given to Do has not returned at Close, so its lock lapses with its lease")

	errDamaged = errors.New("lock: the stored record of this lock is damaged; remove it with `redlatch locks release`")
	errForeign = errors.New("lock: a lock table holds other data or a newer format; use another prefix, or upgrade Redlatch")
)
