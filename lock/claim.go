package lock

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// waiterTimeout is how long Redis keeps a silent waiter's place, or the lease if that is shorter. record.lua has it too.
	waiterTimeout = 3 * time.Second
	// pollInterval takes the place of the heartbeat while no push can arrive.
	pollInterval = 100 * time.Millisecond
	// refreshDelay is how far the Inspector's view of a line may lag.
	refreshDelay = 100 * time.Millisecond
	// patience is how long a caller waits for Redis's first answer.
	patience = 5 * time.Second
	// mostFailures caps the count that the back-off grows with.
	mostFailures = 1000
	// turnTokens is the most goroutines that get the lock in one turn. holders.lua has it too.
	turnTokens = 64
	// attempts is how often TryLock, Unlock and single calls try before they report a failure.
	attempts = 3
)

type phase uint8

const (
	asking    phase = iota // sends acquires, which are also the heartbeat of its place in the queue
	holding                // sends renewals
	lost                   // sends nothing, until its holder unlocks or its record has lapsed
	releasing              // sends releases
	finished
)

// claim is what the server knows of a line: one id, from the first acquire to the release. Whatever it sends is safe to repeat,
// so it simply sends again, by its alarm, until it has an answer. It is guarded by the engine's mutex.
type claim struct {
	lease.Alarm
	line    *line
	ticket  string        // as first sent, and empty until then; it starts with the id
	since   lease.Instant // when it began to ask or to release
	number  uint32        // of its id
	phase   phase
	queued  batch.Priority // zero unless it waits for a batch
	indexed bool           // among the claims of the tables

	failures int16 // in a row
	failure  error // the last of them

	// While asking.
	unanswered int32 // acquires that may yet reach the server
	recorded   bool  // the server may have a record of it
	woken      bool  // a store has called Wake during an acquire
	deadline   int64 // the latest of their deadlines, on the server's clock
	place      place
	offer      *notice       // a grant by push that came ahead of the reply it builds on
	slowSince  lease.Instant // when a grant came too late to be used, if the last answer was one
	busy       error         // why the last answer was no grant

	// While holding.
	term             lease.Term
	trustedUntil     atomic.Int64 // of term, to read without the mutex
	firstToken       int64
	served, turnSize int32
	turnEnds         lease.Instant
	holders          seats
	changes          *changes // nil for most

	// While releasing.
	unlocker address
	releases int32 // sent so far
}

// place is the last heartbeat that Redis confirmed.
type place struct {
	stamp int64 // on the server's clock
	sent  lease.Instant
}

func (c *claim) placeLength() time.Duration { return min(c.line.lease, waiterTimeout) }

// longestRecord is how long the server may have a record that c's release would remove.
func (c *claim) longestRecord() time.Duration {
	if all := c.changed(); !all.kept {
		return max(c.line.lease, all.keep)
	}
	return c.line.lease
}

func (c *claim) heartbeat() time.Duration { return c.placeLength() / 3 }

func (c *claim) setTerm(term lease.Term) {
	c.term = term
	c.trustedUntil.Store(int64(term.TrustedUntil()))
}

// whyBusy is what a TryLock that finds this claim ahead of it is told.
func (c *claim) whyBusy() error {
	if c.phase == holding {
		return ErrLocked
	}
	return cmp.Or(c.failure, c.busy, ErrLocked)
}

// terms returns those of the goroutine that has the lock, or else is next. c must be asking or holding.
func (c *claim) terms() *terms { return cmp.Or(c.holders.first, c.line.waiters.first).terms }

func (c *claim) share() Share {
	if c.changed().downgraded {
		return Share{Read: true}
	}
	return c.line.share
}

// working reports whether a function given to Do still runs under c.
func (c *claim) working() bool {
	for s := c.holders.first; s != nil; s = s.next {
		if s.stake.working() {
			return true
		}
	}
	return false
}

func (e *engine) newClaim(l *line, now lease.Instant) {
	if l.claim = &l.firstClaim; l.claim.line != nil {
		l.claim = &claim{}
	}
	l.claim.line, l.claim.since = l, now
	e.send(l.claim, now)
}

// release stops whatever c was doing, and has it removed from Redis.
func (e *engine) release(c *claim, now lease.Instant) {
	if c.phase != lost { // which counts already
		e.unfinished++
	}
	e.tellAmenders(c, c.changed().revision, errGone)
	c.phase, c.since, c.failures, c.failure = releasing, now, 0, nil
	if c.recorded || c.unanswered > 0 {
		e.send(c, now)
	} else {
		e.finish(c, nil)
	}
}

func (e *engine) finish(c *claim, err error) {
	e.tellUnlocker(c, err)
	c.phase = finished
	e.schedule.Clear(c)
	e.store.forget(c)
	e.finishOne()
}

func (e *engine) tellUnlocker(c *claim, err error) {
	if c.unlocker.box != nil {
		e.mu.tell(c.unlocker, err)
		c.unlocker = address{}
	}
}

// send queues c for the next batch, and sets its alarm in case no answer comes.
func (e *engine) send(c *claim, now lease.Instant) {
	priority := batch.Urgent
	if c.phase == asking {
		priority = batch.Bulk
	}
	if c.queued < priority {
		c.queued = priority
		e.store.queue(c, priority)
	}
	if c.phase == holding {
		e.sendAt(c, now.Add(c.term.Length/8))
	} else {
		e.sendAt(c, now.Add(c.heartbeat()))
	}
}

// sendAt sets c's alarm, but never past the end of a holder's trust.
func (e *engine) sendAt(c *claim, at lease.Instant) {
	if c.phase == holding {
		at = min(at, c.term.TrustedUntil())
	}
	e.schedule.Set(c, at)
}

// refreshSoon lets Redis know of a new holder or waiter in the line, unless the claim is over by then.
func (e *engine) refreshSoon(c *claim, now lease.Instant) {
	e.schedule.Hasten(c, now.Add(refreshDelay))
}

// ring is c's alarm.
func (e *engine) ring(c *claim, now lease.Instant) {
	// A long queue for a Redis that answers is no outage.
	impatient := now.Sub(c.since) > patience && (c.failure != nil || now.Sub(e.heard[c.line.shard()]) > patience)
	switch {
	case e.loseIfLapsed(c, now):
		return
	case c.phase == lost:
		e.finish(c, nil)
		return
	case c.phase == asking && impatient && !c.line.inQueue:
		e.refuseAll(c.line, cmp.Or(c.failure, errSilent))
		e.dropIfUnwanted(c.line, now)
		return
	case c.phase == releasing && now.Sub(c.since) > c.longestRecord()+acquireWindow:
		e.finish(c, unconfirmed(cmp.Or(c.failure, errSilent))) // whatever Redis had has lapsed
		return
	case c.phase == releasing && impatient:
		e.tellUnlocker(c, unconfirmed(cmp.Or(c.failure, errSilent)))
	}
	e.send(c, now)
}

// failed takes an operation's error, and either tells the callers or has the operation sent again.
func (e *engine) failed(c *claim, err error, transient bool, now lease.Instant) {
	c.failures = min(c.failures+1, mostFailures)
	c.failure = err
	if !transient || c.failures >= attempts {
		switch c.phase {
		case asking:
			e.refuseTries(c.line, err)
			if !transient {
				e.refuseAll(c.line, err)
			}
			if e.dropIfUnwanted(c.line, now) {
				return
			}
		case releasing:
			e.tellUnlocker(c, unconfirmed(err))
			if !transient {
				e.finish(c, nil)
				return
			}
		default: // a holder tries for as long as it is trusted
		}
	}
	backOff := time.Duration(c.failures-1) * 20 * time.Millisecond
	e.schedule.Hasten(c, now.Add(backOff))
}
