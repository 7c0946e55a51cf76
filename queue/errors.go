package queue

import "errors"

// The causes with which a handler's context ends. Read them with context.Cause.
var (
	// ErrLost means that the job is no longer this worker's, or soon may not be.
	ErrLost = errors.New("queue: the worker has lost the job")

	// ErrStopped means that Work is stopping and Config.Grace has run out.
	ErrStopped = errors.New("queue: the worker is stopping")
)

var (
	errForeign = errors.New("queue: a key of this queue holds other data or a newer format; use another name, or upgrade Redlatch")
	errReply   = errors.New("queue: Redis sent a reply of an unknown form")
)

// Permanent marks a handler's error as one that no retry can cure, so that the job becomes a dead letter at once. The mark
// survives wrapping. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }
