package lock

import (
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
)

// turnLength is how long a client may go on passing a lock among its own goroutines.
const turnLength = 10 * time.Millisecond

// lineKey has the lease in it because a lock is only passed between goroutines that asked for the same.
type lineKey struct {
	name  string
	lease time.Duration
}

// line is the goroutines of one client that hold or want one lock. It stands in Redis's queue once for all of them, by its
// claim, and exists only while it has a holder or a waiter. It is guarded by the engine's mutex.
type line struct {
	lineKey
	field string
	shard int

	claim       *claim
	holder      *Hold
	first, last *Hold
	waiters     int
	tries       int  // waiters that came by TryLock, and leave at the first answer
	inQueue     bool // Redis has answered, so waiters stay through an outage
}

func (l *line) push(h *Hold) {
	h.previous = l.last
	if l.last != nil {
		l.last.next = h
	} else {
		l.first = h
	}
	l.last = h
	l.count(h, +1)
}

func (e *engine) tell(h *Hold, err error) {
	e.mu.tell(h.caller, err)
	h.caller = nil
}

// dismiss takes a waiter out of line, and tells it err; nil means that it holds the lock.
func (e *engine) dismiss(h *Hold, err error) {
	l := h.line
	e.tell(h, err)
	if h.previous != nil {
		h.previous.next = h.next
	} else {
		l.first = h.next
	}
	if h.next != nil {
		h.next.previous = h.previous
	} else {
		l.last = h.previous
	}
	h.previous, h.next = nil, nil
	l.count(h, -1)
}

func (l *line) count(h *Hold, change int) {
	l.waiters += change
	if h.try {
		l.tries += change
	}
}

// refuseTries sends away the waiters that came by TryLock.
func (e *engine) refuseTries(l *line, err error) {
	for h := l.last; l.tries > 0; {
		previous := h.previous
		if h.try {
			e.dismiss(h, err)
		}
		h = previous
	}
}

func (e *engine) refuseAll(l *line, err error) {
	for l.first != nil {
		e.dismiss(l.first, err)
	}
}

// serveNext gives the lock, with the claim's next token, to the first waiter.
func (e *engine) serveNext(l *line) {
	h, c := l.first, l.claim
	l.holder, h.claim, h.token = h, c, c.firstToken+int64(c.served)
	c.served++
	e.dismiss(h, nil)
}

// join puts h in line. Its caller is told the outcome.
func (e *engine) join(h *Hold, name string) {
	e.start()
	key, now := lineKey{name, h.locker.terms.lease}, lease.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.lines[key]
	switch {
	case e.closed:
		e.tell(h, redlatch.ErrClosed)
		return
	case l == nil:
		l = &line{lineKey: key, field: lockField(name), shard: keyspace.ShardOf(name)}
		e.lines[key] = l
	case h.try && l.inQueue:
		e.tell(h, l.claim.whyBusy())
		return
	}
	h.line = l
	l.push(h)
	if l.claim == nil {
		e.newClaim(l, now)
	} else if l.inQueue {
		e.refreshSoon(l.claim, now)
	}
}

// abandon takes h out of line because its context has ended, unless it has been told something already.
func (e *engine) abandon(h *Hold, cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if h.caller == nil {
		return
	}
	l := h.line
	if failure := l.claim.failure; failure != nil {
		cause = fmt.Errorf("%w: %w", cause, failure)
	}
	e.dismiss(h, cause)
	e.dropIfUnwanted(l, lease.Now())
}

// dropIfUnwanted withdraws the claim of a line that has no holder and no waiter left.
func (e *engine) dropIfUnwanted(l *line, now lease.Instant) (dropped bool) {
	if l.holder != nil || l.waiters > 0 {
		return false
	}
	e.release(l.claim, now)
	e.moveOn(l, now)
	return true
}

// unlock ends h. If it sends a release, it returns a caller that is told the outcome.
func (e *engine) unlock(h *Hold) (*caller, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l, c, now := h.line, h.claim, lease.Now()
	if l.holder == h && now >= c.term.TrustedUntil() {
		e.lose(c, errLapsed, now)
	}
	if l.holder != h {
		if h.lost != nil && c.phase == lost {
			e.release(c, now)
		}
		return nil, h.lost
	}

	h.end(nil)
	if l.waiters > 0 && c.served < c.turnSize && now < c.turnEnds {
		e.serveNext(l)
		e.refreshSoon(c, now)
		return nil, nil
	}
	me := newCaller()
	c.unlocker = me
	e.release(c, now)
	e.moveOn(l, now)
	return me, nil
}

// expire loses h if its term has run out.
func (e *engine) expire(h *Hold) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if now := lease.Now(); h.line.holder == h && now >= h.claim.term.TrustedUntil() {
		e.lose(h.claim, errLapsed, now)
	}
}

// lose ends a hold for good. Nothing is released yet: the holder has until it unlocks, or its lease ends, to wind down.
func (e *engine) lose(c *claim, cause error, now lease.Instant) {
	c.line.holder.end(cause)
	c.phase, c.working = lost, c.line.holder.bound
	e.unfinished++
	e.schedule.Set(c, now.Add(c.line.lease))
	e.moveOn(c.line, now)
}

// moveOn parts a line from its claim, and makes a new one if anyone still waits.
func (e *engine) moveOn(l *line, now lease.Instant) {
	l.claim, l.holder = nil, nil
	if l.waiters > 0 {
		e.newClaim(l, now)
		return
	}
	e.forget(l)
}
