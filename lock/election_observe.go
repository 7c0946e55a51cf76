package lock

import (
	"context"
	"iter"
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

const (
	// A leader's last hint may overtake its release, so an observer reads again after this long, then after twice as long,
	// and so on up to lastRecheck.
	firstRecheck, lastRecheck = 5 * time.Millisecond, time.Second
	// leastReadPatience is how long a read may take even if the leader's lease is about to end.
	leastReadPatience = time.Second
)

// Observe yields the present leader and then each change, with the zero Leader while there is none. Tokens never go back.
// A leader that comes and goes between two reads, or while the loop's body runs, is skipped.
//
// An error is the last thing yielded: the end of ctx, Close, a refusal, or [redlatch.ErrUnavailable] if the first read
// fails. After that one it goes on through any outage, in which it yields the zero Leader once the lease that it last saw has
// run out.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		o := &electionObserver{election: e, hints: e.changes.follow(e.topic), recheck: lastRecheck}
		defer o.hints.stop()
		err := o.refresh(ctx)
		for err == nil && yield(o.leader, nil) {
			err = o.awaitChange(ctx)
		}
		if err != nil {
			yield(Leader{}, err)
		}
	}
}

// electionObserver is the state of one loop over Observe.
type electionObserver struct {
	election *Election
	hints    *changeHints
	leader   Leader
	leaseEnd time.Time // of leader, unless it has renewed
	recheck  time.Duration
}

// refresh reads the leader. While there is one, a request that hangs must not hide the end of its lease.
func (o *electionObserver) refresh(ctx context.Context) error {
	limit := patience
	if o.leader != (Leader{}) {
		limit = min(limit, max(time.Until(o.leaseEnd), leastReadPatience))
	}
	var leader Leader
	var remaining time.Duration
	err := readWithin(ctx, limit, func(ctx context.Context) (err error) {
		leader, remaining, err = o.election.read(ctx)
		return err
	})
	if err == nil || !time.Now().Before(o.leaseEnd) {
		o.leader, o.leaseEnd = leader, time.Now().Add(remaining)
	}
	return err
}

func (o *electionObserver) awaitChange(ctx context.Context) error {
	for before := o.leader; o.leader == before; {
		o.pause(ctx)
		err := o.refresh(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !script.Transient(err) {
			return err
		}
	}
	return nil
}

// pause returns when it is worth reading again.
func (o *electionObserver) pause(ctx context.Context) {
	limit := o.election.changes.interval()
	if o.leader != (Leader{}) {
		limit = min(limit, max(time.Until(o.leaseEnd), firstRecheck))
	}
	if o.recheck < lastRecheck {
		limit = min(limit, o.recheck)
		o.recheck *= 2
	}
	if o.hints.await(ctx, limit) {
		o.recheck = firstRecheck
	}
}
