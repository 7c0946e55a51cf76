package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// grace is how long a round that is decided waits for servers that have been answering. When all answer, the token needs no
// second round, and no release overtakes its acquire.
const grace = 20 * time.Millisecond

// ballot counts the answers of a quorum's servers.
type ballot struct {
	granted, busy, failed int
	refusals              int     // failures that are no outage
	open                  servers // that granted, or have a holder
	paused                servers // or that keep the lock for long, perhaps alone
	queued                bool    // others are in line on one of them
	whyBusy               error
	outage, refusal       error
}

func (b *ballot) count(server int, err error) {
	switch {
	case err == nil:
		b.granted++
		b.open |= 1 << server
	case isPause(err):
		b.busy, b.whyBusy = b.busy+1, cmp.Or(b.whyBusy, err)
		b.paused |= 1 << server
	case errors.Is(err, ErrLocked):
		b.busy, b.whyBusy, b.queued = b.busy+1, err, b.queued || errors.Is(err, errQueued)
		b.open |= 1 << server
	case errors.Is(err, redlatch.ErrUnavailable):
		b.failed, b.outage = b.failed+1, err
	default:
		b.failed, b.refusals, b.refusal = b.failed+1, b.refusals+1, err
	}
}

func (q *quorum) majority() int { return len(q.members)/2 + 1 }

// slack is how many servers a majority can do without.
func (q *quorum) slack() int { return len(q.members) - q.majority() }

// unavailable explains a ballot in which no majority has answered.
func (q *quorum) unavailable(b ballot) error {
	if b.refusals > q.slack() {
		return b.refusal
	}
	return fmt.Errorf("lock: a quorum needs %d of its %d servers: %w", q.majority(), len(q.members),
		errors.Join(cmp.Or(b.outage, errSilent), b.refusal))
}

// hopeful counts those of the servers that have not been silent for so long.
func (q *quorum) hopeful(among servers, silence time.Duration) (count int) {
	now := lease.Now()
	for i, m := range q.members {
		if among.has(i) && m.silence(now) <= silence {
			count++
		}
	}
	return count
}

var tickers = sync.Pool{New: func() any { return time.NewTicker(grace) }}

// gather counts answers until none is pending, or the round is decided and the grace is over.
func (q *quorum) gather(ctx context.Context, r *round, b *ballot, decided func() bool) error {
	ticker, _ := tickers.Get().(*time.Ticker)
	ticker.Reset(grace)
	defer tickers.Put(ticker)
	defer ticker.Stop()
	count := func(answer letter) {
		r.pending &^= 1 << answer.server
		b.count(int(answer.server), answer.err)
	}
	for ticks := 0; r.pending != 0; {
		if len(r.box) > 0 { // which is much cheaper than a select
			count(<-r.box)
			continue
		}
		if decided() && (ticks > 1 || q.hopeful(r.pending, grace) == 0) {
			break
		}
		select {
		case answer := <-r.box:
			count(answer)
		case <-ticker.C:
			if decided() {
				ticks++
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (q *quorum) confirm(ctx context.Context, r round) error {
	var b ballot
	enough := func() bool { return b.failed+r.pending.count() <= q.slack() }
	err := q.gather(ctx, &r, &b, func() bool { return enough() || b.failed > q.slack() })
	if enough() {
		return nil
	}
	return cmp.Or(err, b.refusal, b.outage)
}
