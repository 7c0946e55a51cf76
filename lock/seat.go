package lock

import (
	"fmt"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/lease"
)

// seat is a stake's part on one engine: first a waiter in a line, and then a holder of that line's claim.
type seat struct {
	engine *engine
	terms  *terms
	index  uint8                 // of its engine, among its Locker's
	try    bool                  // it leaves at the first answer
	seated bool                  // it is among its claim's holders, which a lost seat is until it leaves; guarded by the engine's mutex
	held   atomic.Pointer[claim] // while it holds; claim and token are set before, and stay

	// Guarded by the engine's mutex.
	stake          *stake
	line           *line
	claim          *claim
	token          int64
	mailbox        mailbox // while it waits
	previous, next *seat
}

// seats is a list of waiters or of holders.
type seats struct {
	first, last *seat
	count       int
}

func (l *seats) push(s *seat) {
	s.previous = l.last
	if l.last != nil {
		l.last.next = s
	} else {
		l.first = s
	}
	l.last = s
	l.count++
}

func (l *seats) remove(s *seat) {
	if s.previous != nil {
		s.previous.next = s.next
	} else {
		l.first = s.next
	}
	if s.next != nil {
		s.next.previous = s.previous
	} else {
		l.last = s.previous
	}
	s.previous, s.next = nil, nil
	l.count--
}

// abandon takes s out of line because its context has ended, unless it has been told something already.
func (s *seat) abandon(cause error) {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.mailbox != nil {
		e.withdraw(s, cause)
	}
}

func (e *engine) withdraw(s *seat, cause error) {
	l := s.line
	if failure := l.claim.failure; failure != nil {
		cause = fmt.Errorf("%w: %w", cause, failure)
	}
	e.dismiss(s, cause)
	e.dropIfUnwanted(l, lease.Now())
}

// parting is how a seat leaves.
type parting uint8

const (
	unlocking   parting = iota
	handingOver         // to another process, with no release
)

// leave gives up whatever s has or waits for. It returns true if box, which may be nil, will be told how a release went.
func (s *seat) leave(how parting, box mailbox) (promised bool) {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.mailbox != nil {
		e.withdraw(s, errWithdrawn)
	}
	if !s.seated {
		return false
	}
	c, now := s.claim, lease.Now()
	e.loseIfLapsed(c, now)
	c.holders.remove(s)
	s.seated = false
	s.held.Store(nil)

	switch {
	case c.holders.count > 0:
	case c.phase == lost:
		e.release(c, now)
	case c.phase != holding:
	case how == handingOver:
		e.unfinished++
		e.finish(c, nil)
		e.moveOn(c, now)
	case e.passOn(c, now):
	default:
		c.unlocker = address{box, s.index}
		e.release(c, now)
		e.moveOn(c, now)
		return box != nil
	}
	return false
}

// passOn gives c's lock to another goroutine of the client, if the turn lasts.
func (e *engine) passOn(c *claim, now lease.Instant) bool {
	if c.served >= c.turnSize || now >= c.turnEnds {
		return false
	}
	l := e.crowdBehind(c)
	if l == nil || l.waiters.count == 0 {
		return false
	}
	e.serveNext(c, l)
	e.refreshSoon(c, now)
	e.dropIfUnwanted(l, now)
	return true
}

// expire loses s if its term has run out. It returns until when s is trusted, or zero if it does not hold.
func (s *seat) expire(now lease.Instant) lease.Instant {
	c := s.held.Load()
	if c == nil {
		return 0
	}
	if until := lease.Instant(c.trustedUntil.Load()); now < until {
		return until
	}
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	s.engine.loseIfLapsed(c, now)
	return c.term.TrustedUntil()
}

// end returns when the server may give the lock to another, or zero if s never had it.
func (s *seat) end() lease.Instant {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	if s.claim == nil {
		return 0
	}
	return s.claim.term.End()
}

func (s *seat) passTo(heir *stake) {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	s.stake = heir
}

// id returns the id of the claim of a seat that has held.
func (s *seat) id() string {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	return s.claim.ticket[:idLength]
}

// hindrance reports whether s waits at a server that fails, or at one that will grant nothing for long.
func (s *seat) hindrance() (failing, paused bool) {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	if s.mailbox == nil {
		return false, false
	}
	return s.line.claim.failure != nil, isPause(s.line.claim.busy)
}
