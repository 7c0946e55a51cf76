package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// takeInOrder waits for a name only while it has none that sorts later, so there is no deadlock. Names are tried together:
// at first all, and after one that was busy in steps that double, so that the work grows with their number and no faster.
func (h *Hold) takeInOrder(ctx context.Context, stakes []*stake, try bool) error {
	for step, done := len(stakes), 0; done < len(stakes); {
		next := stakes[done:min(done+step, len(stakes))]
		var taken int
		var err error
		if len(next) == 1 || h.locker.quorum != nil {
			taken, err = 1, h.takeOne(ctx, next[0], try)
		} else if taken, err = tryTogether(ctx, next); err != nil && !try && !errors.Is(err, errSilent) {
			for _, s := range next[taken:] {
				s.seats[0].leave(unlocking, nil)
			}
			step, err = 0, ctx.Err()
		}
		if done > 0 && !try && ctx.Err() == nil && isOutage(err) {
			return errStartOver // and wait for it to pass
		} else if err != nil {
			return err
		}
		for _, s := range next[:taken] {
			s.arm()
		}
		done, step = done+taken, max(2*min(step, len(next)), 1)
	}
	return nil
}

// takeOne gives up when the hold loses one of its other names, which nobody else could unlock.
func (h *Hold) takeOne(ctx context.Context, s *stake, try bool) (err error) {
	if len(h.stakes) > 1 {
		whole, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(h.Context(), func() {
			if h.over() != nil { // and not just ctx, whose own error must stand
				cancel()
			}
		})()
		ctx = whole
	}
	if q := h.locker.quorum; q != nil {
		err = q.take(ctx, s, try)
	} else {
		err = s.take(ctx, try)
	}
	if err != nil && h.over() != nil {
		return errStartOver
	}
	return err
}

// take is for a stake on one engine.
func (s *stake) take(ctx context.Context, try bool) error {
	st, box := &s.newSeats(try)[0], newMailbox(1)
	st.join(s.kind, box)
	var answer letter
	select {
	case answer = <-box:
	case <-ctx.Done():
		st.abandon(ctx.Err())
		answer = <-box
	}
	box.done()
	return answer.err
}

// tryTogether tries stakes on one engine, and returns how many come before the first that it has not got.
func tryTogether(ctx context.Context, stakes []*stake) (taken int, err error) {
	box := newMailbox(len(stakes))
	for _, s := range stakes {
		s.newSeats(true)[0].join(s.kind, box)
	}
	for done, answers := ctx.Done(), 0; answers < len(stakes); {
		select {
		case answer := <-box:
			answers, err = answers+1, cmp.Or(err, answer.err)
		case <-done:
			for _, s := range stakes {
				s.seats[0].abandon(ctx.Err())
			}
			done = nil
		}
	}
	if taken = slices.IndexFunc(stakes, func(s *stake) bool { return s.seats[0].held.Load() == nil }); taken < 0 {
		return len(stakes), nil
	}
	return taken, cmp.Or(err, errStartOver)
}
