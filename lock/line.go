package lock

import (
	"time"

	"github.com/zeebo/xxh3"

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
	read  bool
}

// line is the goroutines of one client that want one lock, and stand in the server's queue once for all of them, by a claim.
// Writers join a line while it has a holder or a waiter. Readers join it only until it first asks, so that none gets ahead of
// a writer that came before, and are granted together. permits.go has the lines of a semaphore. Any other seat has a line to itself.
// It is guarded by the engine's mutex.
type line struct {
	lineKey
	field string
	hash  uint64
	*kind

	claim   *claim
	waiters seats
	tries   int  // waiters that leave at the first answer
	open    bool // others may join
	pooled  bool // it is for permits, and may become a crowd
	inQueue bool // the server has answered, so waiters stay through an outage

	firstClaim claim // which is the only one of most lines
}

// slot takes the hash of the name, which is worked out once and outside the mutex. Of keys with the same slot, one at a time has
// an open line.
func (k lineKey) slot(hash uint64) uint64 {
	if k.read {
		hash++
	}
	return hash + uint64(k.lease)
}

func (l *line) shard() int { return keyspace.ShardOfHash(l.hash) }

// join puts s in line, and has box told the outcome.
func (s *seat) join(asked *kind, box mailbox) {
	e, share := s.engine, asked.share
	e.start()
	key, now := lineKey{s.stake.name, s.terms.lease, share.Read}, lease.Now()
	hash := xxh3.HashString(key.name)
	alone := s.terms.alone || asked.intent != ""
	open, pooled := !alone && share.Permits == 0, !alone && share.Permits > 0
	e.mu.Lock()
	defer e.mu.Unlock()
	var l *line
	if open {
		if l = e.lines.get(key.slot(hash)); l != nil && l.lineKey != key {
			l, open = nil, false
		}
	} else if pooled {
		l = e.crowds.get(crowdKey{key, share})
	}
	switch {
	case e.closed:
		e.mu.tell(address{box, s.index}, redlatch.ErrClosed)
		return
	case l == nil:
		l = &line{lineKey: key, field: lockField(key.name), hash: hash, kind: asked, open: open, pooled: pooled}
		if l.open {
			e.lines.set(key.slot(hash), l)
		}
	case s.try && l.inQueue:
		e.mu.tell(address{box, s.index}, l.claim.whyBusy())
		return
	}
	s.mailbox = box
	e.enlist(l, s, now)
}

func (e *engine) enlist(l *line, s *seat, now lease.Instant) {
	s.line = l
	l.waiters.push(s)
	if s.try {
		l.tries++
	}
	if l.claim == nil {
		e.newClaim(l, now)
	} else if l.inQueue {
		e.refreshSoon(l.claim, now)
	}
}

// shut lets nobody else join l.
func (e *engine) shut(l *line) {
	if l.open {
		l.open = false
		e.lines.delete(l.slot(l.hash))
	} else if l.pooled && e.crowds.get(l.crowdKey()) == l {
		e.crowds.delete(l.crowdKey())
	}
}

// dismiss takes a waiter out of line, and tells it err; nil means that it holds the lock.
func (e *engine) dismiss(s *seat, err error) {
	e.mu.tell(address{s.mailbox, s.index}, err)
	s.mailbox = nil
	s.line.waiters.remove(s)
	if s.try {
		s.line.tries--
	}
}

// refuseTries sends away the waiters that came by TryLock.
func (e *engine) refuseTries(l *line, err error) {
	for s := l.waiters.last; l.tries > 0; {
		previous := s.previous
		if s.try {
			e.dismiss(s, err)
		}
		s = previous
	}
}

func (e *engine) refuseAll(l *line, err error) {
	for l.waiters.first != nil {
		e.dismiss(l.waiters.first, err)
	}
}

// serveNext gives c's lock, with its next token, to the first waiter of l; or with one token to all, if they are readers.
func (e *engine) serveNext(c *claim, l *line) {
	for s := l.waiters.first; s != nil && (l.read || c.holders.count == 0); s = l.waiters.first {
		e.dismiss(s, nil)
		s.claim, s.token, s.seated = c, c.firstToken+int64(c.served), true
		c.holders.push(s)
		s.held.Store(c)
	}
	c.served++
}

// dropIfUnwanted withdraws the claim of a line that has no holder and no waiter left.
func (e *engine) dropIfUnwanted(l *line, now lease.Instant) (dropped bool) {
	c := l.claim
	if c.holders.count > 0 || l.waiters.count > 0 {
		return false
	}
	e.release(c, now)
	e.moveOn(c, now)
	return true
}

func (e *engine) loseIfLapsed(c *claim, now lease.Instant) (lapsed bool) {
	if c.phase != holding || now < c.term.TrustedUntil() {
		return false
	}
	if limit := c.changed().limit; limit != 0 && c.term.End() >= limit {
		e.lose(c, errTimeUp, now)
	} else {
		e.lose(c, errLapsed, now)
	}
	return true
}

// lose ends a claim's holds for good. Nothing is released yet: they have until they unlock, or the lease ends, to wind down.
func (e *engine) lose(c *claim, cause error, now lease.Instant) {
	for s := c.holders.first; s != nil; s = s.next {
		s.held.Store(nil)
		s.stake.check(cause)
	}
	e.tellAmenders(c, c.changed().revision, cause)
	c.phase = lost
	e.unfinished++
	e.schedule.Set(c, now.Add(c.line.lease))
	e.moveOn(c, now)
}

// moveOn parts c from its line, unless that has been done, and makes a new claim if anyone still waits.
func (e *engine) moveOn(c *claim, now lease.Instant) {
	l := c.line
	if l.claim != c {
		return
	}
	l.claim = nil
	if l.waiters.count > 0 {
		e.newClaim(l, now)
		return
	}
	e.shut(l)
}
