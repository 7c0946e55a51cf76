package lock

import (
	"cmp"
	"context"
	"math/bits"
)

// round is one question to the seats of a stake.
type round struct {
	box     mailbox
	pending servers
}

// servers is a set of indexes into a Locker's engines.
type servers uint16

func (s servers) has(i int) bool { return s&(1<<i) != 0 }

func (s servers) count() int { return bits.OnesCount16(uint16(s)) }

func newRound(seats int) round { return round{box: newMailbox(max(seats, 1))} }

func (r *round) expect(i int) { r.pending |= 1 << i }

// confirm waits until a majority of the seats have answered well, or were not asked.
func (l *Locker) confirm(ctx context.Context, r *round) error {
	if l.quorum != nil {
		return l.quorum.confirm(ctx, *r)
	}
	var answer letter
	if r.pending != 0 {
		select {
		case answer = <-r.box:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.box.done()
	return answer.err
}

// confirmAll is confirm for several rounds, and returns the first error.
func (l *Locker) confirmAll(ctx context.Context, rounds []round) (err error) {
	for i := range rounds {
		err = cmp.Or(err, l.confirm(ctx, &rounds[i]))
	}
	return err
}
