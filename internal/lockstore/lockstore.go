// Package lockstore is what package lock needs from a back end other than its own tables. The lock engine does the waiting,
// renewal, retries and loss; a Store only carries out single operations.
package lockstore

import (
	"time"

	"github.com/redlatch/redlatch/internal/batch"
)

// Store keeps locks. Its goroutines are those of the client that it was made for, which end after the engine has drained.
type Store interface {
	// Traits does no I/O, and always returns the same.
	Traits() Traits
	// Start is called once, before the first Queue. It must not block.
	Start()
	// Queue has the store call c.Next soon, once, on another goroutine. It must not block, nor call c's methods but Name.
	Queue(c Claim, priority batch.Priority)
}

// Traits say what a Store can do. A Locker refuses the rest with errors.ErrUnsupported.
type Traits struct {
	// Name completes "… is not supported on ".
	Name string
	// Readers says that Op.Shared is honoured, and Fair that waiters are served in the order in which they first asked.
	Readers, Fair bool
	// DefaultLease is that of a zero lock.Config.
	DefaultLease time.Duration
	// MaxLease is the longest lease, and MaxLeaseName the setting that it comes from.
	MaxLease     time.Duration
	MaxLeaseName string
}

// Claim is one attempt to have a lock, from the first acquire to the release. It is comparable. Its methods but Name take the
// engine's mutex, so a Store must not call them while it has a mutex that Queue takes.
type Claim interface {
	// Name returns the name of the lock.
	Name() string
	// Next returns what to do now, if anything. Each Op must be given to Answer once, also if it fails.
	Next() (op Op, due bool)
	// Answer reports how an Op went.
	Answer(op Op, answer Answer)
	// Wake has a waiting claim ask again, and a holding one renew, at once. It is harmless at any time.
	Wake()
}

// Action is what an Op does. Each must be safe to repeat, and to run beside an earlier one of the same claim that hangs. No
// Release is due while an acquire has no Answer.
type Action uint8

const (
	// Try takes the lock if it is free or already this ID's. Unless it answers Granted or fails, it leaves nothing behind.
	Try Action = iota + 1
	// Lock is Try, but after Busy the store calls Wake when the lock may be free. It is repeated about once a second,
	// and ends with Granted or a Release.
	Lock
	// Renew answers Done if the ID still has the lock, and now keeps it for Lease; otherwise Gone.
	Renew
	// Release removes the ID's grant or its place in line. It answers Done if there was a grant, and otherwise Gone.
	// It may never come, or be given up during an outage: whatever is not asked for again within its Lease must lapse.
	Release
)

// Op is one operation.
type Op struct {
	Action Action
	// ID has 24 hex digits. The first 16 are random, and the same for all claims of a client.
	ID     string
	Shared bool // a read lock
	// Lease is how long after Next returned nobody else may be granted, at the least. It can be less in a later Op.
	Lease time.Duration
	// Tokens is how many consecutive tokens an acquire could use. With more than one, the engine passes the lock among its
	// waiting goroutines for up to 10 ms.
	Tokens int64
	// Floor, if a Renew has one, is a token that every later grant of this name must exceed.
	Floor int64
	// Owner is "<host> <pid> <label>", for show.
	Owner string

	// Receipt is the engine's.
	Receipt Receipt
}

// Receipt ties an Answer to the moment and state in which its Op was made.
type Receipt struct {
	Sent     time.Duration
	Revision int32
}

// Verdict is how an Op went.
type Verdict uint8

// Granted and Busy answer an acquire; Done and Gone the others.
const (
	Granted Verdict = iota + 1
	Busy
	Done
	Gone
)

// Answer is a Verdict, or an error.
type Answer struct {
	Verdict Verdict
	// Token is the first of a grant's Tokens, of which there is at least one. A repeated acquire may give higher ones.
	Token, Tokens int64
	// Left, with Busy, is when to ask again at the latest. Zero leaves it to the engine.
	Left time.Duration

	// Err reaches callers as it is; wrap redlatch.ErrUnavailable for an outage.
	Err error
	// Transient says that the Op is worth repeating, and Unsent that it certainly took no effect.
	Transient, Unsent bool
}
