package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// A server that has been silent for stalledAfter is asked only once in each grace, unless it is needed.
	stalledAfter = 100 * time.Millisecond
	// gateCheck is how often a waiter looks whether its gate still works.
	gateCheck = 250 * time.Millisecond
	// standOff is the longest that a waiter keeps its gate without a majority. Waiters that differ on which servers work have
	// different gates, and may each have a minority.
	standOff = 600 * time.Millisecond
	// runOff, and a few round trips, is how long a try waits after a split vote.
	runOff = 100 * time.Millisecond
)

// quorum takes a stake's seats on a majority of its members. Each seat is an ordinary hold on its server, renewed and lost as
// any other, and a server that may have lost data pauses as it would alone.
//
// A call first tries all servers at once. If that fails, it queues on one, the gate, which all waiters for the name choose
// alike; only the gate's holder asks the others. So waiters are woken by push and served in turn, and do not split the vote.
type quorum struct {
	members  []*member
	hopeless time.Duration // nobody waits for a server that has been silent for so long, if others have answered

	mu sync.Mutex // guards the identities, while members are admitted
}

func (q *quorum) take(ctx context.Context, s *stake, try bool) error {
	if try {
		return q.try(ctx, s)
	}
	for inLine := false; ; inLine = true {
		var err error
		if s.intent == takingOver {
			err = q.takeOver(ctx, s)
		} else if b, tried := q.tryAll(ctx, s); errors.Is(tried, ErrLocked) {
			s.vacate()
			err = q.wait(ctx, s, b)
		} else {
			err = tried
		}
		if inLine && ctx.Err() == nil && isOutage(err) {
			s.vacate()
			err = cmp.Or(sitOut(ctx, err), errStartOver)
		}
		if !errors.Is(err, errStartOver) {
			return err
		}
		s.vacate()
	}
}

// try settles a split vote, in which each caller would think that another has won: the one that got the gate waits a moment for
// the others to let go.
func (q *quorum) try(ctx context.Context, s *stake) error {
	began := lease.Now()
	b, err := q.tryAll(ctx, s)
	if !errors.Is(err, ErrLocked) || b.queued || b.open.count() < q.majority() {
		return err
	}
	if s.seats[q.choose(s.name, b.open)].held.Load() == nil {
		return err
	}
	moment, cancel := context.WithTimeout(ctx, runOff+4*lease.Now().Sub(began))
	defer cancel()
	if s.vacate(); q.wait(moment, s, b) != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// takeOver goes to the head of every queue, so it needs no gate. Only another takeover can split the vote.
func (q *quorum) takeOver(ctx context.Context, s *stake) error {
	s.newSeats(false)
	r, b, until := newRound(len(q.members)), ballot{}, lease.Instant(0)
	prompt, stalled := q.roll()
	q.ask(s, &r, prompt|stalled, s.kind)
	err := q.gather(ctx, &r, &b, func() bool {
		if b.granted > 0 && until == 0 {
			until = standOffEnd()
		}
		return b.granted >= q.majority() || b.granted+r.pending.count() < q.majority() || until != 0 && lease.Now() > until
	})
	switch {
	case err != nil || b.granted >= q.majority():
		return err
	case b.granted+r.pending.count() < q.majority():
		return q.unavailable(b)
	}
	return errStartOver
}

func standOffEnd() lease.Instant { return lease.Now().Add(backoff.Length(standOff, standOff, 0)) }

// ask has the seats on some servers join their lines.
func (q *quorum) ask(s *stake, r *round, which servers, asked *kind) {
	for i := range q.members {
		if which.has(i) {
			r.expect(i)
			s.seats[i].join(asked, r.box)
		}
	}
}

// roll returns the servers to ask, and those to spare.
func (q *quorum) roll() (prompt, stalled servers) {
	now := lease.Now()
	for i, m := range q.members {
		switch {
		case !m.admitted.Load():
		case m.silence(now) <= stalledAfter:
			prompt |= 1 << i
		case int64(now) >= m.nextProbe.Load():
			m.nextProbe.Store(int64(now.Add(grace)))
			prompt |= 1 << i
		default:
			stalled |= 1 << i
		}
	}
	return prompt, stalled
}

// tryAll returns nil if s has a majority. Seats that have had no answer yet stay, and count if they are granted later.
func (q *quorum) tryAll(ctx context.Context, s *stake) (b ballot, err error) {
	prompt, stalled := q.roll()
	s.newSeats(true)
	r, need := newRound(len(q.members)), q.majority()
	decided := func() bool {
		answered := b.granted + b.busy
		return b.granted >= need || answered+r.pending.count() < need ||
			answered >= need && (b.queued || b.granted+q.hopeful(r.pending, q.hopeless) < need)
	}
	if prompt.count() < need || q.hopeful(prompt, stalledAfter) < need {
		prompt, stalled = prompt|stalled, 0
	}
	for _, which := range [...]servers{prompt, stalled} {
		q.ask(s, &r, which, s.kind)
		if err = q.gather(ctx, &r, &b, decided); err != nil || b.granted >= need || b.queued {
			break
		}
	}
	switch {
	case errors.Is(b.refusal, redlatch.ErrClosed):
		return b, b.refusal
	case err != nil && b.outage != nil:
		return b, fmt.Errorf("%w: %w", err, b.outage)
	case err != nil:
		return b, err
	case b.granted >= need && !b.queued:
		return b, nil
	case b.granted+b.busy >= need || b.queued:
		return b, b.whyBusy
	}
	return b, q.unavailable(b)
}

// choose returns the one of the servers that ranks highest for the name. Processes may know them by different addresses, so
// those only break ties, where INFO is denied.
func (q *quorum) choose(name string, among servers) int {
	gate, highest := -1, uint64(0)
	for i, m := range q.members {
		if rank := xxh3.HashStringSeed(name, uint64(m.server.Load())); among.has(i) && (gate < 0 || rank > highest) {
			gate, highest = i, rank
		}
	}
	return gate
}

// wait queues at the gate that a try has shown, and then on the other servers.
func (q *quorum) wait(ctx context.Context, s *stake, tried ballot) error {
	gate, pauseBorne := q.choose(s.name, cmp.Or(tried.open, tried.paused)), lease.Now()
	if tried.open == 0 { // no other gate is better for now
		pauseBorne = pauseBorne.Add(s.hold.locker.can.MaxLease)
	}
	s.newSeats(false)
	r, asked := newRound(len(q.members)), &kind{s.share, forQuorum}
	q.ask(s, &r, 1<<gate, asked)
	if err := q.pass(ctx, r.box, &s.seats[gate], pauseBorne); err != nil {
		return err
	}

	prompt, stalled := q.roll()
	r.pending = 0
	q.ask(s, &r, (prompt|stalled)&^(1<<gate), asked)
	b, until := ballot{granted: 1}, standOffEnd()
	if err := q.gather(ctx, &r, &b, func() bool { return b.granted >= q.majority() || lease.Now() > until }); err != nil {
		return err
	}
	if b.granted < q.majority() {
		return errStartOver
	}
	return nil
}

// pass waits for the gate, for as long as that server works. A pause counts only after the given instant.
func (q *quorum) pass(ctx context.Context, box mailbox, gate *seat, pauseBorne lease.Instant) error {
	ticker := time.NewTicker(gateCheck)
	defer ticker.Stop()
	for {
		select {
		case answer := <-box:
			if answer.err != nil {
				return errStartOver
			}
			return nil
		case <-ticker.C:
			failing, paused := gate.hindrance()
			if now := lease.Now(); failing || paused && now > pauseBorne || gate.engine.silence(now) > q.hopeless {
				return errStartOver
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
