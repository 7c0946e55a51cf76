package lock

import (
	"cmp"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// amendment is a change to a hold that renewals carry to the server. The zero value only asks for a renewal.
type amendment struct {
	floor     int64         // later tokens must be higher
	keep      time.Duration // AtLeast
	downgrade bool
}

// amender waits for a renewal of at least its revision to be confirmed.
type amender struct {
	revision int32
	address
}

// changes are the amendments of a claim so far.
type changes struct {
	floor      int64
	keep       time.Duration
	limit      lease.Instant // AtMost
	kept       bool          // the call has succeeded, so the release honours keep
	downgraded bool
	mayRide    bool // all that waits to be sent is a floor, which another operation on the table may reach
	revision   int32
	amenders   []amender
}

var unchanged changes

// changed returns c's changes, to read.
func (c *claim) changed() *changes { return cmp.Or(c.changes, &unchanged) }

// change returns c's changes, to write.
func (c *claim) change() *changes {
	if c.changes == nil {
		c.changes = &changes{}
	}
	return c.changes
}

// amend has the change sent at once, and box told when it is confirmed or the seat is lost.
func (s *seat) amend(change amendment, box mailbox) {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if change.downgrade && s.mailbox != nil {
		e.withdraw(s, errWithdrawn)
	}
	c, now := s.held.Load(), lease.Now()
	if c == nil {
		e.mu.tell(address{box, s.index}, errGone)
		return
	}

	all := c.change()
	all.floor, all.keep, c.turnSize = max(all.floor, change.floor), max(all.keep, change.keep), 0
	if change.downgrade {
		all.downgraded = true
		e.moveOn(c, now)
	}
	all.mayRide = change == amendment{floor: change.floor} && change.floor != 0 && len(all.amenders) == 0 && c.queued == 0 && now < c.term.RenewAt()
	all.revision++
	all.amenders = append(all.amenders, amender{all.revision, address{box, s.index}})
	e.send(c, now)
}

// tellAmenders answers those that wait for revisions up to the given one.
func (e *engine) tellAmenders(c *claim, revision int32, err error) {
	if c.changes == nil {
		return
	}
	c.changes.amenders = slices.DeleteFunc(c.changes.amenders, func(a amender) bool {
		if a.revision <= revision {
			e.mu.tell(a.address, err)
		}
		return a.revision <= revision
	})
}

// clears reports whether s holds, and whoever is granted after it is known to get a token above floor.
func (s *seat) clears(floor int64) bool {
	c := s.held.Load()
	if c == nil || s.token >= floor {
		return c != nil
	}
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	c.turnSize = 0 // the rest of its block may be below
	return s.engine.store.reached(c.line, floor)
}

// limit stops renewals from reaching past the given instant. A quorum's seat that has had no grant yet leaves.
func (s *seat) limit(at lease.Instant) {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	if c := s.held.Load(); c != nil {
		c.change().limit = at
	} else if s.mailbox != nil {
		s.engine.withdraw(s, errWithdrawn)
	}
}

// keep makes the release honour AtLeast.
func (s *seat) keep() {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	if s.seated {
		s.claim.change().kept = true
	}
}
