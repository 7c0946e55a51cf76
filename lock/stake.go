package lock

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/redlatch/redlatch/internal/lease"
)

// want is a name, and how a call asks for it.
type want struct {
	name string
	*kind
}

// kind is never changed once it is made.
type kind struct {
	share  Share
	intent intent
}

var (
	writer = &kind{}
	reader = &kind{share: Share{Read: true}}
)

// stake is a hold's part in one name. It has a seat on each of its Locker's engines, and stands while a majority of them hold;
// or it has none, and has re-entered the stake of an outer hold.
type stake struct {
	want
	hold  *Hold
	seats []seat
	one   [1]seat
	armed atomic.Bool // it has had its majority, so losing that loses the hold
	outer *stake

	// Guarded by the hold's mutex.
	inner map[*stake]struct{}
	gate  *semaphore.Weighted // makes the inner stakes exclude each other
}

func (s *stake) root() *stake {
	for s.outer != nil {
		s = s.outer
	}
	return s
}

func (s *stake) majority() int { return len(s.seats)/2 + 1 }

// newSeats gives s seats that have not joined a line yet. Any earlier ones must have left.
func (s *stake) newSeats(try bool) []seat {
	l := s.hold.locker
	if s.seats == nil && len(l.engines) == 1 {
		s.seats = s.one[:]
	} else {
		s.seats = make([]seat, len(l.engines))
	}
	for i, e := range l.engines {
		st := &s.seats[i]
		st.engine, st.terms, st.stake, st.try, st.index = e, &l.terms, s, try, uint8(i)
	}
	return s.seats
}

// arm is for when s has had its majority.
func (s *stake) arm() {
	s.armed.Store(true)
	s.check(errLapsed)
}

// check loses the hold, and those inside it, if too few seats are left, or any of their clients is closed.
func (s *stake) check(cause error) {
	if !s.armed.Load() {
		return
	}
	holding := 0
	for i := range s.seats {
		if s.seats[i].held.Load() != nil {
			holding++
		}
	}
	if holding < s.majority() || cause == errClosed { //nolint:errorlint // the engine's own
		s.lose(cause)
	}
}

func (s *stake) lose(cause error) {
	_ = s.hold.end(cause)
	s.hold.mu.Lock()
	defer s.hold.mu.Unlock()
	for inner := range s.inner {
		inner.lose(cause)
	}
}

// working reports whether a function given to Do still relies on s.
func (s *stake) working() bool {
	s.hold.mu.Lock()
	defer s.hold.mu.Unlock()
	for inner := range s.inner {
		if inner.working() {
			return true
		}
	}
	return s.hold.bound && !s.hold.left
}

// token returns the highest token among the majority with the lowest, or 0 without a majority. Any majority has a seat that
// comes after an earlier hold. If all seats of an odd number hold, it is their median, which a majority have reached already.
func (s *stake) token() int64 {
	if s.outer != nil {
		return s.outer.hold.token
	}
	tokens := make([]int64, 0, MaxServers)
	for i := range s.seats {
		if st := &s.seats[i]; st.held.Load() != nil {
			tokens = append(tokens, st.token)
		}
	}
	if len(tokens) < s.majority() {
		return 0
	}
	slices.Sort(tokens)
	return tokens[s.majority()-1]
}

// end returns when a majority of the servers may have let go.
func (s *stake) end() lease.Instant {
	ends := make([]lease.Instant, len(s.seats))
	for i := range ends {
		ends[i] = s.seats[i].end()
	}
	slices.Sort(ends)
	return ends[len(ends)-s.majority()]
}

// vacate has every seat leave.
func (s *stake) vacate() round {
	r := newRound(len(s.seats))
	for i := range s.seats {
		if s.seats[i].leave(unlocking, r.box) {
			r.expect(i)
		}
	}
	return r
}

// amend has every seat make a change, but for those that need none.
func (s *stake) amend(change amendment) round {
	r := newRound(len(s.seats))
	for i := range s.seats {
		if st := &s.seats[i]; change.floor == 0 || !st.clears(change.floor) || change.keep != 0 {
			st.amend(change, r.box)
			r.expect(i)
		}
	}
	return r
}

// clears reports whether later grants of the name are known to get tokens above floor.
func (s *stake) clears(floor int64) bool {
	reached := 0
	for i := range s.seats {
		if st := &s.seats[i]; st.held.Load() != nil && st.token >= floor {
			reached++
		}
	}
	return reached >= s.majority()
}

// gateSize is more than there can be readers.
const gateSize = 1 << 40

func (s *stake) gateWeight() int64 {
	if s.share.Read {
		return 1
	}
	return gateSize
}

// enter makes s an inner stake of outer, once no sibling is in the way.
func (s *stake) enter(ctx context.Context, outer *stake, try bool) error {
	o := outer.hold
	o.mu.Lock()
	if outer.gate == nil {
		outer.gate, outer.inner = semaphore.NewWeighted(gateSize), map[*stake]struct{}{}
	}
	o.mu.Unlock()
	if !outer.gate.TryAcquire(s.gateWeight()) {
		if try {
			return ErrLocked
		}
		if err := outer.gate.Acquire(ctx, s.gateWeight()); err != nil {
			return err
		}
	}

	o.expire()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.left || o.over() != nil {
		outer.gate.Release(s.gateWeight())
		return errStartOver
	}
	s.outer, outer.inner[s] = outer, struct{}{}
	return nil
}

// free is for a stake that neither its hold nor an inner one needs. It returns the stake whose seats can now leave, if any.
func (s *stake) free() *stake {
	outer := s.outer
	if outer == nil {
		return s
	}
	outer.hold.mu.Lock()
	delete(outer.inner, s)
	last := outer.hold.left && len(outer.inner) == 0
	outer.hold.mu.Unlock()
	outer.gate.Release(s.gateWeight())
	if last {
		return outer.free()
	}
	return nil
}
