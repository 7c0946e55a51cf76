package lock

import (
	"github.com/redlatch/redlatch/internal/lease"
)

// operation is what a claim has on its way to a store.
type operation struct {
	claim    *claim
	phase    phase
	try      bool // an acquire that takes no place in the queue
	revision int32
	sent     lease.Instant
}

// due takes c off the store's queue, and reports whether it still has something to send.
func (c *claim) due() bool {
	due := c.queued != 0 && c.phase != lost && c.phase != finished
	c.queued = 0
	return due
}

// depart returns c's next operation. A store asks only when it is about to send, so a claim that was withdrawn while it
// waited for a batch costs nothing.
func (e *engine) depart(c *claim, now lease.Instant) operation {
	op, l := operation{claim: c, phase: c.phase, revision: c.changed().revision, sent: now}, c.line
	switch c.phase {
	case asking:
		op.try = l.tries == l.waiters.count && !c.recorded
		c.unanswered++
		if l.read {
			e.shut(l)
		}
	case releasing:
		c.releases++
	default:
	}
	return op
}

// term returns the lease that op asks for. One that would pass the claim's limit is shifted back to end there.
func (op operation) term() lease.Term {
	term := lease.Term{Sent: op.sent, Length: op.claim.line.lease}
	if limit := op.claim.changed().limit; limit != 0 && term.End() > limit {
		term.Sent = limit.Add(-term.Length)
	}
	return term
}

// arrived takes the answer to an operation.
func (e *engine) arrived(op operation, ans answer, now lease.Instant) {
	c := op.claim
	if op.phase == asking {
		c.unanswered--
		queued := !op.try && (ans.verdict == busy || ans.verdict == again)
		c.recorded = c.recorded || ans.verdict == granted || queued
	}
	if c.phase == op.phase {
		e.answered(op, ans, now)
	}
}

// missed takes the failure of an operation. unsent says that it has had no effect, and never will.
func (e *engine) missed(op operation, err error, transient, unsent bool, now lease.Instant) {
	c := op.claim
	if op.phase == asking && unsent {
		c.unanswered--
	} else if op.phase == releasing && unsent {
		c.releases--
	}
	if c.phase == op.phase {
		e.failed(c, err, transient, now)
	} else if c.phase == releasing && !c.recorded && c.unanswered == 0 {
		e.finish(c, nil) // the server never heard of it
	}
}
