package lock

import (
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

// NewOn returns a Locker on another back end. It is for the packages lock/redisson and lock/zookeeper. build runs once for
// each client and type of store.
func NewOn[S lockstore.Store](client *core.Client, build func(*core.Client) S, config Config) (*Locker, error) {
	a, err := core.Shared(client, func(client *core.Client) *adapter[S] {
		a := &adapter[S]{backEnd: build(client)}
		a.engine = newEngine(client, a)
		a.subscribed = true // the back end says when to ask again
		return a
	})
	if err != nil {
		return nil, err
	}
	return newLocker([]*engine{a.engine}, abilities{Traits: a.backEnd.Traits()}, config)
}

// adapter is an engine whose store is a lockstore.Store.
type adapter[S lockstore.Store] struct {
	*engine
	backEnd S
}

func (a *adapter[S]) open() { a.backEnd.Start() }

func (a *adapter[S]) queue(c *claim, priority batch.Priority) {
	a.backEnd.Queue(storeClaim{a.engine, c}, priority)
}

func (a *adapter[S]) reached(*line, int64) bool { return false }

func (a *adapter[S]) forget(*claim) {}

// storeClaim is a claim as a lockstore.Store sees it.
type storeClaim struct {
	engine *engine
	claim  *claim
}

func (s storeClaim) Name() string { return s.claim.line.name }

func (s storeClaim) Next() (lockstore.Op, bool) {
	e, c := s.engine, s.claim
	e.mu.Lock()
	defer e.mu.Unlock()
	if !c.due() || c.phase == releasing && c.unanswered > 0 {
		return lockstore.Op{}, false
	}
	if c.ticket == "" {
		c.ticket = e.newTicket(c)
	}
	op := e.depart(c, lease.Now())
	next := lockstore.Op{
		Action: lockstore.Lock, ID: c.ticket[:idLength], Shared: c.line.read, Lease: op.term().End().Sub(op.sent),
		Tokens: 1, Floor: c.changed().floor,
		Receipt: lockstore.Receipt{Sent: time.Duration(op.sent), Revision: op.revision},
	}
	if op.phase != releasing {
		next.Owner = strings.TrimPrefix(c.terms().owner, " ")
	}
	switch {
	case op.phase == holding:
		next.Action = lockstore.Renew
	case op.phase == releasing:
		next.Action = lockstore.Release
	case op.try:
		next.Action = lockstore.Try
	case !c.line.read:
		next.Tokens = min(int64(c.line.waiters.count), turnTokens)
	}
	return next, true
}

var (
	phaseOf   = [...]phase{lockstore.Try: asking, lockstore.Lock: asking, lockstore.Renew: holding, lockstore.Release: releasing}
	verdictOf = [...]verdict{lockstore.Granted: granted, lockstore.Busy: busy, lockstore.Done: succeeded, lockstore.Gone: gone}
)

func (s storeClaim) Answer(sent lockstore.Op, got lockstore.Answer) {
	e, c := s.engine, s.claim
	op := operation{
		claim: c, phase: phaseOf[sent.Action], try: sent.Action == lockstore.Try,
		revision: sent.Receipt.Revision, sent: lease.Instant(sent.Receipt.Sent),
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	now := lease.Now()
	if got.Err != nil {
		// There is no way to cancel an acquire whose outcome is unknown, so it counts as one that got through.
		c.recorded = c.recorded || !got.Unsent
		e.missed(op, got.Err, got.Transient, got.Unsent || op.phase == asking, now)
	} else {
		for shard := range e.heard {
			e.heard[shard] = now
		}
		ans := answer{verdict: verdictOf[got.Verdict], a: got.Token, b: got.Tokens}
		if got.Verdict == lockstore.Busy {
			ans.a, ans.b = c.heartbeat().Microseconds(), 0
			if got.Left > 0 {
				ans.a = got.Left.Microseconds()
			}
		}
		e.arrived(op, ans, now)
	}

	woken := c.woken && c.phase == asking && got.Verdict == lockstore.Busy
	if op.phase == asking && c.unanswered == 0 && (woken || c.phase == releasing) {
		c.woken = false
		e.send(c, now)
	}
}

func (s storeClaim) Wake() {
	e, c := s.engine, s.claim
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case c.phase == asking && c.unanswered > 0:
		c.woken = true // a second acquire beside the first would only hold up the release
	case c.phase == asking || c.phase == holding:
		e.send(c, lease.Now())
	}
}
