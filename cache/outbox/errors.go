package outbox

import "errors"

var (
	// ErrUndelivered means that [Outbox.Do] has committed, but could not invalidate yet. Do not repeat the transaction.
	// The error also matches its cause, such as redlatch.ErrUnavailable or the context's error.
	ErrUndelivered = errors.New("outbox: the transaction is committed, but old values may be served until a relay has delivered its invalidations")

	// ErrNewerSchema means that a later release has migrated the table.
	ErrNewerSchema = errors.New("outbox: the table is newer than this release of Redlatch")
)
