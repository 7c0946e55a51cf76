package lock

import (
	"cmp"
	"time"

	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/lease"
)

// verdict is how an operation went, numbered as in operations.lua and serve.lua.
type verdict int64

const (
	succeeded verdict = iota
	granted           // with the first token, and how many there are
	busy              // with the time that the holder, or the pause, has left, and 1 if others are in line or 2 if it is kept
	again
	gone
	forced
	full
	damaged
	foreign
)

var refusals = [...]error{full: errFull, damaged: errDamaged, foreign: errForeign}

// answer is Redis's answer to one operation.
type answer struct {
	verdict verdict
	a, b    int64
	stamp   int64       // the server's time
	pause   epoch.Cause // zero unless grants are paused
}

// answered applies an answer to a claim that is still in the phase in which it sent the operation.
func (e *engine) answered(op operation, ans answer, now lease.Instant) {
	c := op.claim
	if err := refusals[ans.verdict]; err != nil {
		e.failed(c, err, false, now)
		return
	}
	term := op.term()
	if ans.verdict == granted && now >= term.StaleAt() {
		// Each resent acquire extends the grant, so a link that stays slow would keep others out for ever.
		c.slowSince = cmp.Or(c.slowSince, now)
		e.failed(c, errSlow, op.sent < c.slowSince, now)
		return
	}
	c.failures, c.failure, c.slowSince = 0, nil, 0

	switch {
	case c.phase == releasing && ans.verdict == gone && c.releases == 1:
		e.finish(c, errGone) // and not because an earlier release got through
	case c.phase == releasing:
		e.finish(c, nil)
	case c.phase == asking && ans.verdict == gone:
		e.failed(c, errNoHandover, false, now)
	case ans.verdict == gone:
		e.lose(c, errGone, now)
	case ans.verdict == forced:
		e.lose(c, errForced, now)
	case c.phase == holding:
		e.renewed(op, now)
	case ans.verdict == granted:
		e.take(c, term, ans.a, ans.b, now)
	case ans.verdict == again:
		e.send(c, now)
	default:
		e.wait(op, ans, now)
	}
}

// take starts a turn for the goroutines that are waiting now.
func (e *engine) take(c *claim, term lease.Term, firstToken, tokens int64, now lease.Instant) {
	l := c.line
	c.phase, c.queued, c.failures, c.failure, l.inQueue = holding, 0, 0, nil, true
	c.setTerm(term)
	c.firstToken, c.turnSize, c.turnEnds = firstToken, int32(min(tokens, int64(l.waiters.count))), now.Add(turnLength)
	e.serveNext(c, l)
	e.refuseTries(l, ErrLocked)
	if l.pooled {
		e.tookPermits(c, tokens, now)
	}
	e.sendAt(c, term.RenewAt())
	if l.waiters.count > 0 || c.place.stamp != 0 {
		e.refreshSoon(c, now)
	}
}

func (e *engine) renewed(op operation, now lease.Instant) {
	c, term := op.claim, op.term()
	if e.loseIfLapsed(c, now) {
		return
	}
	e.tellAmenders(c, op.revision, nil)
	if term.End() > c.term.End() {
		c.setTerm(term)
		if op.revision == c.changed().revision { // or else the alarm is for an amendment that is still on its way
			e.sendAt(c, onGrid(term.RenewAt(), term.Length/16))
		}
	}
}

// wait takes the news that the lock is not free.
func (e *engine) wait(op operation, ans answer, now lease.Instant) {
	c, left := op.claim, time.Duration(ans.a)*time.Microsecond
	switch {
	case ans.pause != 0:
		c.busy = pauseError{left, ans.pause}
	case ans.b == 2:
		c.busy = pauseError{left: left}
	case ans.b == 1:
		c.busy = errQueued
	default:
		c.busy = ErrLocked
	}
	l := c.line
	l.inQueue = true
	e.refuseTries(l, c.busy)
	if e.dropIfUnwanted(l, now) {
		return
	}
	if op.try { // which took no place for the waiters that came since
		e.send(c, now)
		return
	}

	e.formCrowd(l)
	if op.sent > c.place.sent {
		c.place = place{stamp: ans.stamp, sent: op.sent}
	}
	if offer := c.offer; offer != nil {
		c.offer = nil
		e.offered(c, offer, now)
		return
	}
	interval := c.heartbeat()
	if !e.subscribed {
		interval = min(interval, pollInterval)
	}
	e.sendAt(c, min(onGrid(now.Add(interval), interval/4), now.Add(left)))
}

// offered takes a grant that came by push. It lasts as long as the place in line would have, so it can be trusted only
// if it builds on the heartbeat that was last confirmed. Any other, and a notice with no token, is just a hint to ask.
func (e *engine) offered(c *claim, offer *notice, now lease.Instant) {
	term := lease.Term{Sent: c.place.sent, Length: c.placeLength()}
	if offer.firstToken != 0 && offer.stamp == c.place.stamp && now < term.StaleAt() {
		e.take(c, term, offer.firstToken, offer.tokens, now)
		return
	}
	if offer.stamp > c.place.stamp {
		c.offer = offer
	}
	e.send(c, now)
}

// onGrid rounds down to a multiple of step, so that the alarms of many claims ring together and share a batch.
func onGrid(at lease.Instant, step time.Duration) lease.Instant {
	return at - at%lease.Instant(step)
}
