package lock

import (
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
	if l.relays(ctx, wants) {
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
	if err := h.reenter(ctx, c.try); err != nil {
		return err
	}
	if s, l := &h.stakes[0], h.locker; len(h.stakes)*len(l.engines) == 1 && s.outer == nil && l.config.AtMost == 0 && l.config.AtLeast == 0 {
		// Most calls have one seat, and nothing to order or secure.
		if err := s.take(ctx, c.try); err != nil {
			return err
		}
		h.token = s.seats[0].token
		s.arm()
		return nil
	}
	return h.takeAll(ctx, c)
}

func (h *Hold) takeAll(ctx context.Context, c call) error {
	fresh := make([]*stake, 0, 1)
	for i := range h.stakes {
		if s := &h.stakes[i]; s.outer == nil {
			fresh = append(fresh, s)
		}
	}
	if err := h.takeInOrder(ctx, fresh, c.try); err != nil {
		return err
	}
	h.checkAt.Store(0) // which may have been worked out from some of the seats
	err := h.secure(ctx, c.team.reserve())
	if errors.Is(err, ErrLost) {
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

// reenter enters the stakes that ctx has already.
func (h *Hold) reenter(ctx context.Context, try bool) error {
	innermost, _ := FromContext(ctx)
	for i := range h.stakes {
		s := &h.stakes[i]
		outer := h.locker.stakeIn(innermost, s.name)
		switch {
		case outer == nil || s.intent.imports():
		case !h.locker.config.Reentrant || s.share.Permits > 0 || outer.share != (Share{}) && outer.share != s.share:
			return ErrReentry
		default:
			if err := s.enter(ctx, outer, try); err != nil {
				return err
			}
		}
	}
	return nil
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
			s.root().hold.team.Load().endTurn() // whose tokens an inner hold's may have passed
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
