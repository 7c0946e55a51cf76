package lock

import "github.com/redlatch/redlatch/internal/lease"

// Goroutines ask for permits singly, so that many can be granted in one round trip. Once Redis has said that one must wait, its
// line becomes the crowd, which later ones of the same kind join. Permits that were waited for are passed to the crowd for a turn.

type crowdKey struct {
	lineKey
	share Share
}

func (l *line) crowdKey() crowdKey { return crowdKey{l.lineKey, l.share} }

// crowdBehind returns the line to which c's holder may pass the lock, or nil.
func (e *engine) crowdBehind(c *claim) *line {
	if l := c.line; l.pooled {
		return e.crowds.get(l.crowdKey())
	} else if l.claim == c {
		return l
	}
	return nil
}

// formCrowd is for a line that must wait.
func (e *engine) formCrowd(l *line) {
	if l.pooled && e.crowds.get(l.crowdKey()) == nil {
		e.crowds.set(l.crowdKey(), l)
	}
}

// tookPermits parts a claim that has just been granted from its line, whose other waiters need not wait for these permits.
func (e *engine) tookPermits(c *claim, tokens int64, now lease.Instant) {
	l := c.line
	// With permits to spare, asking for one goroutine at a time would waste them.
	for c.busy == nil && l.waiters.count > 0 {
		s := l.waiters.first
		l.waiters.remove(s)
		e.enlist(&line{lineKey: l.lineKey, field: l.field, hash: l.hash, kind: l.kind, pooled: true, inQueue: true}, s, now)
	}
	e.moveOn(c, now)
	if crowd := e.crowdBehind(c); crowd != nil {
		c.turnSize = int32(min(tokens, int64(1+crowd.waiters.count)))
	}
}
