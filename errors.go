package redlatch

import (
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

var (
	// ErrUnavailable means that Redis could not be reached or cannot serve just now: it is loading, failing over or
	// full. The same call may succeed later. A refused password or a missing permission does not match it.
	ErrUnavailable = script.ErrUnavailable

	// ErrClosed means that the client has been closed.
	ErrClosed = core.ErrClosed
)
