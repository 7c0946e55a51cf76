package lock

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

const (
	// DefaultLease is the lease of a zero Config, unless the client's MaxLease is shorter.
	DefaultLease = 10 * time.Second
	// MaxNameLength is the most bytes that a name may have. Any bytes will do.
	MaxNameLength = 4096
	// MaxLabelLength is the most bytes that a label may have.
	MaxLabelLength = 256
	// MaxHoldTime is the longest that AtMost and AtLeast may be.
	MaxHoldTime = 366 * 24 * time.Hour
)

// Config configures a Locker. The zero value is ready to use.
type Config struct {
	// Lease is how long a crashed holder blocks others. A live one is renewed every third of it, and gives up when four
	// fifths have passed with no renewal confirmed. It may be from 100 ms to the client's MaxLease. The default is 10 s,
	// or MaxLease if that is less. On ZooKeeper the session's timeout bounds it, and is what a crash costs, also with AtMost.
	Lease time.Duration

	// Label is shown beside this Locker's holds and waiters by the Inspector: one line of text, up to 256 bytes.
	Label string

	// Fair gives each goroutine its own place in the queue, so that all are served in the order in which they came. By default
	// a client has one place, and passes the lock among its goroutines for a short turn, which is much faster.
	Fair bool

	// Reentrant lets a call whose context comes from a live hold of the name enter again, with the same token. Calls that
	// enter from one hold exclude each other, though not that hold. The lock is released when the last of them has unlocked.
	// A reader cannot become a writer, and a Semaphore is never re-entrant.
	Reentrant bool

	// AtMost frees the lock this long after the grant, whatever the holder does. The hold is lost a little earlier: by a fifth
	// of AtMost or of the lease, whichever is less. The default is no limit; the least is 100 ms.
	AtMost time.Duration

	// AtLeast keeps the lock from others for this long after the grant, though the holder unlocks or crashes. With TryLock,
	// a job that every machine starts at about the same time thus runs once. It may be longer than MaxLease.
	AtLeast time.Duration
}

// abilities are what a Locker's back end can do.
type abilities struct {
	lockstore.Traits
	tables bool // AtLeast, Takeover and Downgrade
	single bool // on one set of tables: Semaphore, Export and Import
}

func tableAbilities(maxLease time.Duration) abilities {
	traits := lockstore.Traits{Readers: true, Fair: true, DefaultLease: min(DefaultLease, maxLease), MaxLease: maxLease, MaxLeaseName: "MaxLease"}
	return abilities{Traits: traits, tables: true, single: true}
}

// need returns an error unless the back end is able.
func (a *abilities) need(able bool, what string) error {
	if able {
		return nil
	}
	return fmt.Errorf("lock: %s is not supported on %s: %w", what, a.Name, errors.ErrUnsupported)
}

func (c Config) terms(can abilities) (terms, error) {
	length := cmp.Or(c.Lease, can.DefaultLease)
	var err error
	switch {
	case length < lease.Shortest:
		err = fmt.Errorf("lock: Config.Lease is %v; use at least %v", length, lease.Shortest)
	case length > can.MaxLease:
		err = fmt.Errorf("lock: Config.Lease %v is above %s %v; use a shorter lease (it is renewed), or raise %[2]s on every client",
			length, can.MaxLeaseName, can.MaxLease)
	case len(c.Label) > MaxLabelLength:
		err = fmt.Errorf("lock: Config.Label has %d bytes; use at most %d", len(c.Label), MaxLabelLength)
	case !utf8.ValidString(c.Label) || strings.ContainsFunc(c.Label, unicode.IsControl):
		err = errors.New("lock: Config.Label has a control character or is not UTF-8; use one line of text")
	case c.AtMost != 0 && (c.AtMost < lease.Shortest || c.AtMost > MaxHoldTime):
		err = fmt.Errorf("lock: Config.AtMost is %v; use %v to %v, or 0 for no limit", c.AtMost, lease.Shortest, MaxHoldTime)
	case c.AtLeast < 0 || c.AtLeast > MaxHoldTime:
		err = fmt.Errorf("lock: Config.AtLeast is %v; use 0 to %v", c.AtLeast, MaxHoldTime)
	case c.AtMost != 0 && c.AtLeast > c.AtMost:
		err = fmt.Errorf("lock: Config.AtLeast %v is above AtMost %v", c.AtLeast, c.AtMost)
	default:
		err = cmp.Or(can.need(can.Fair || !c.Fair, "Config.Fair"), can.need(can.tables || c.AtLeast == 0, "Config.AtLeast"))
	}
	return newTerms(min(length, cmp.Or(c.AtMost, length)), c.Label, c.Fair || c.AtMost != 0 || c.AtLeast != 0), err
}
