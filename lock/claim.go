package lock

import (
	"cmp"
	"fmt"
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
	// attempts is how often TryLock and Unlock try before they report a failure.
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

// claim is what Redis knows of a line: one id, from the first acquire to the release. Whatever it sends is safe to repeat,
// so it simply sends again, by its alarm, until it has an answer. It is guarded by the engine's mutex.
type claim struct {
	lease.Alarm
	line    *line
	ticket  string        // as first sent, and empty until then; it starts with the id
	since   lease.Instant // when it began to ask or to release
	phase   phase
	queued  batch.Priority // zero unless it waits for a batch
	working bool           // it was lost while the function given to Do ran

	failures int32 // in a row
	failure  error // the last of them

	// While asking.
	unanswered int32 // acquires that may yet reach Redis
	recorded   bool  // Redis may have a record of it
	deadline   int64 // the latest of their deadlines, on the server's clock
	place      place
	offer      *notice       // a grant by push that came ahead of the reply it builds on
	slowSince  lease.Instant // when a grant came too late to be used, if the last answer was one
	pause      error         // why grants are paused, if they are

	// While holding.
	term             lease.Term
	trustedUntil     atomic.Int64 // of term, to read without the mutex
	firstToken       int64
	served, turnSize int32
	turnEnds         lease.Instant

	// While releasing.
	unlocker *caller
	releases int // sent so far
}

// place is the last heartbeat that Redis confirmed.
type place struct {
	stamp int64 // on the server's clock
	sent  lease.Instant
}

func (c *claim) placeLength() time.Duration { return min(c.line.lease, waiterTimeout) }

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
	return cmp.Or(c.failure, c.pause, ErrLocked)
}

func (e *engine) newClaim(l *line, now lease.Instant) {
	l.claim = &claim{line: l, since: now}
	e.send(l.claim, now)
}

// release stops whatever c was doing, and has it removed from Redis.
func (e *engine) release(c *claim, now lease.Instant) {
	if c.phase != lost { // which counts already
		e.unfinished++
	}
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
	e.finishOne()
}

func (e *engine) tellUnlocker(c *claim, err error) {
	if c.unlocker != nil {
		e.mu.tell(c.unlocker, err)
		c.unlocker = nil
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
		e.batcher.Add(c, c.line.shard, priority, c.weight())
	}
	if c.phase == holding {
		e.sendAt(c, now.Add(c.term.Length/8))
	} else {
		e.sendAt(c, now.Add(c.heartbeat()))
	}
}

// weight is what c's next operation costs Redis, beside taking a free lock with a short name.
func (c *claim) weight() int {
	weight := 1 + len(c.line.name)/256
	if c.phase == holding || c.place.stamp != 0 {
		return 3 * weight
	}
	return weight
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
	impatient := now.Sub(c.since) > patience && (c.failure != nil || now.Sub(e.tables[c.line.shard].heard) > patience)
	switch {
	case c.phase == holding && now >= c.term.TrustedUntil():
		e.lose(c, errLapsed, now)
		return
	case c.phase == lost:
		e.finish(c, nil)
		return
	case c.phase == asking && impatient && !c.line.inQueue:
		e.refuseAll(c.line, cmp.Or(c.failure, errSilent))
		e.dropIfUnwanted(c.line, now)
		return
	case c.phase == releasing && now.Sub(c.since) > c.line.lease+acquireWindow:
		e.finish(c, unconfirmed(cmp.Or(c.failure, errSilent))) // whatever Redis had has lapsed
		return
	case c.phase == releasing && impatient && c.unlocker != nil:
		e.tellUnlocker(c, unconfirmed(cmp.Or(c.failure, errSilent)))
	}
	e.send(c, now)
}

// failed takes an operation's error, and either tells the callers or has the operation sent again.
func (e *engine) failed(c *claim, err error, transient bool, now lease.Instant) {
	c.failures++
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

func pauseError(left time.Duration, cause fmt.Stringer) error {
	return fmt.Errorf("%w, perhaps: %v, so no lock is granted for another %v", ErrLocked, cause, left.Round(time.Millisecond))
}
