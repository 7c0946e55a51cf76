package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/lease"
)

// call is how a call acquires.
type call struct {
	try    bool
	bound  bool  // Do
	inLine bool  // the servers have answered before, so it waits through an outage
	team   *team // for which it asks
}

var (
	waiting = call{}
	trying  = call{try: true}
	doing   = call{bound: true}
)

// errStartOver says that something was lost before the whole was there.
var errStartOver = errors.New("lock: start over")

// acquire takes wants that are sorted by name, and have none twice.
func (l *Locker) acquire(ctx context.Context, c call, wants ...want) (h *Hold, err error) {
	for _, w := range wants {
		if err := l.check(w); err != nil {
			return nil, err
		}
	}
	if !c.try && l.relays(ctx, wants) {
		h, err = l.acquireInTeam(ctx, c, wants)
	} else {
		h, err = l.acquireAlone(ctx, c, wants)
	}
	// A single seat reports the failures of its own claim.
	if err != nil && err == ctx.Err() && len(wants)*len(l.engines) > 1 && l.isCutOff() { //nolint:errorlint // not one that wraps it
		err = fmt.Errorf("%w: %w", err, errSilent)
	}
	return h, err
}

// isCutOff reports whether too many servers have been silent for a while.
func (l *Locker) isCutOff() bool {
	answering, now := 0, lease.Now()
	for _, e := range l.engines {
		if e.silence(now) < gateCheck {
			answering++
		}
	}
	return answering <= len(l.engines)/2
}

func (l *Locker) acquireAlone(ctx context.Context, c call, wants []want) (*Hold, error) {
	for {
		h := l.newHold(ctx, wants)
		h.bound = c.bound
		err := h.take(ctx, c)
		if err == nil && h.complete() == nil {
			h.keep()
			return h, nil
		}
		_ = h.end(nil)
		_ = h.release(ctx)
		if err == nil || errors.Is(err, errStartOver) {
			c.inLine = !c.try
			continue
		}
		if c.inLine && ctx.Err() == nil && isOutage(err) {
			err = sitOut(ctx, err)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *Locker) newHold(parent context.Context, wants []want) *Hold {
	h := &Hold{locker: l, parent: parent}
	if h.stakes = h.one[:]; len(wants) > 1 {
		h.stakes = make([]stake, len(wants))
	}
	for i, w := range wants {
		h.stakes[i].hold, h.stakes[i].want = h, w
	}
	return h
}

func (h *Hold) take(ctx context.Context, c call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	fresh, err := h.reenter(ctx, c.try, make([]*stake, 0, 1))
	if err != nil {
		return err
	}
	if err := h.takeInOrder(ctx, fresh, c.try); err != nil {
		return err
	}
	if err = h.secure(ctx, c.team.reserve()); errors.Is(err, ErrLost) {
		return errStartOver
	}
	return err
}

// inherit takes over the seats of a hold of the same names that has ended without giving them up.
func (h *Hold) inherit(old *Hold, token int64) {
	h.token = token
	for i := range h.stakes {
		s := &h.stakes[i]
		s.seats = old.stakes[i].seats
		for j := range s.seats {
			s.seats[j].passTo(s)
		}
		s.arm()
	}
	h.expire()
}

// complete is the last step of making a hold. It returns the cause if that has been lost already.
func (h *Hold) complete() error {
	h.checkAt.Store(0) // which may have been worked out from some of the seats
	h.taken.Store(true)
	return h.over()
}

// keep is for when the call has succeeded. Until then, a release undoes AtLeast.
func (h *Hold) keep() {
	for i := 0; i < len(h.stakes) && h.locker.config.AtLeast != 0; i++ {
		for j := range h.stakes[i].seats {
			h.stakes[i].seats[j].keep()
		}
	}
}

// reenter enters the stakes that ctx has already, and appends the others to fresh.
func (h *Hold) reenter(ctx context.Context, try bool, fresh []*stake) ([]*stake, error) {
	innermost, _ := FromContext(ctx)
	for i := range h.stakes {
		s := &h.stakes[i]
		outer := h.locker.stakeIn(innermost, s.name)
		switch {
		case outer == nil || s.intent.imports():
			fresh = append(fresh, s)
		case !h.locker.config.Reentrant || s.share.Permits > 0 || outer.share != (Share{}) && outer.share != s.share:
			return nil, ErrReentry
		default:
			if err := s.enter(ctx, outer, try); err != nil {
				return nil, err
			}
		}
	}
	return fresh, nil
}

// stakeIn returns the innermost live stake in a name on l's servers, among h and the holds around it.
func (l *Locker) stakeIn(h *Hold, name string) *stake {
	for ; h != nil; h, _ = FromContext(h.parent) {
		if h.over() != nil || !slices.Equal(h.locker.engines, l.engines) {
			continue
		}
		if i, found := sort.Find(len(h.stakes), func(i int) int { return strings.Compare(name, h.stakes[i].name) }); found {
			return &h.stakes[i]
		}
	}
	return nil
}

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

// secure settles the hold's token, and makes sure that later grants of each name get one above it and that many spare ones.
// It also starts AtMost and AtLeast, so a grant to a waiter that has died is not kept.
func (h *Hold) secure(ctx context.Context, spare int64) error {
	for i := range h.stakes {
		token := h.stakes[i].token()
		if token == 0 {
			return errLapsed
		}
		h.token = max(h.token, token)
	}
	config := &h.locker.config
	var rounds []round
	for i := range h.stakes {
		s, change := &h.stakes[i], amendment{floor: h.token + spare}
		if s.outer == nil {
			change.keep = config.AtLeast
		}
		for j := 0; j < len(s.seats) && config.AtMost != 0; j++ {
			s.seats[j].limit(lease.Now().Add(config.AtMost))
		}
		if settled := s.outer != nil && s.token() == h.token || s.clears(change.floor); !settled || change.keep != 0 {
			rounds = append(rounds, s.root().amend(change))
		}
	}
	return h.locker.confirmAll(ctx, rounds)
}

// sitOut pauses between attempts during an outage. If ctx ends first, its error matches both.
func sitOut(ctx context.Context, outage error) error {
	if pause := (backoff.Pause{First: 2 * pollInterval, Longest: 2 * pollInterval}); !pause.Wait(ctx) {
		return fmt.Errorf("%w: %w", ctx.Err(), outage)
	}
	return nil
}
