package lock

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// relay is to holds of several seats what a line is to one. Goroutines of a Locker that wait for the very same locks form a
// team, which has one place in the servers' queues, and in its turn passes the whole hold on.
type relay struct {
	mu    sync.Mutex // guards the teams too
	teams shrinkingMap[uint64, *team]
}

// team exists while a goroutine of its own asks the servers, or one of its members holds. It does not leave the asking to a
// member, whose place would end with its context.
type team struct {
	locker *Locker
	key    uint64
	wants  []want

	waiters    list.List          // of chan baton
	stopAsking context.CancelFunc // of the last time that it asked
	asked      chan struct{}      // closed when that has ended, and given up what it did not hand on
	passes     int64              // left in this turn
	turnEnds   lease.Instant
}

// baton is a hold whose seats to take over, or an error.
type baton struct {
	from  *Hold
	token int64
	err   error
}

// relays reports whether a call may wait in a team. Only the tables can reserve tokens by a floor.
func (l *Locker) relays(ctx context.Context, wants []want) bool {
	if len(wants)*len(l.engines) == 1 || !l.can.tables || l.terms.alone {
		return false
	}
	outer, _ := FromContext(ctx)
	return slices.ContainsFunc(wants, func(w want) bool { return w.kind == writer }) &&
		!slices.ContainsFunc(wants, func(w want) bool { return l.stakeIn(outer, w.name) != nil })
}

// acquireInTeam tries the locks, unless a team waits for them already, and then waits in that. A try does not pass a team.
func (l *Locker) acquireInTeam(ctx context.Context, c call, wants []want) (*Hold, error) {
	key := uint64(0)
	for _, w := range wants {
		key = xxh3.HashStringSeed(w.name, key)
	}
	l.relay.mu.Lock()
	t := l.relay.teams.get(key)
	waitedFor := t != nil && t.waiters.Len() > 0 && slices.Equal(t.wants, wants)
	l.relay.mu.Unlock()
	switch {
	case c.try && waitedFor:
		return nil, cmp.Or(ctx.Err(), errQueued)
	case c.try:
		return l.acquireAlone(ctx, c, wants)
	case t == nil:
		h, err := l.acquireAlone(ctx, call{try: true, bound: c.bound}, wants)
		if err == nil || errors.Is(err, errSilent) {
			return h, err
		}
		if !errors.Is(err, ErrLocked) {
			return l.acquireAlone(ctx, c, wants) // which has more patience
		}
	}

	for ctx.Err() == nil {
		t, place := l.joinTeam(key, wants)
		if t == nil {
			return l.acquireAlone(ctx, c, wants)
		}
		b := t.await(ctx, place)
		if b.err != nil {
			return nil, b.err
		}
		h := l.newHold(ctx, wants)
		h.bound = c.bound
		h.team.Store(t)
		if h.inherit(b.from, b.token); h.complete() == nil {
			return h, nil
		}
		h.discard()
	}
	return nil, ctx.Err()
}

// joinTeam returns no team if other locks have the same key.
func (l *Locker) joinTeam(key uint64, wants []want) (*team, *list.Element) {
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	t := l.relay.teams.get(key)
	if t == nil {
		t = &team{locker: l, key: key, wants: slices.Clone(wants)}
		l.relay.teams.set(key, t)
		defer t.next()
	} else if !slices.Equal(t.wants, wants) {
		return nil, nil
	}
	return t, t.waiters.PushBack(make(chan baton, 1))
}

func (t *team) await(ctx context.Context, place *list.Element) baton {
	box, _ := place.Value.(chan baton)
	select {
	case b := <-box:
		return b
	case <-ctx.Done():
	}
	t.locker.relay.mu.Lock()
	t.waiters.Remove(place)
	last, stop, asked := t.waiters.Len() == 0, t.stopAsking, t.asked
	if last && len(box) == 0 {
		stop()
	}
	t.locker.relay.mu.Unlock()
	if len(box) > 0 {
		return <-box
	}
	if last {
		<-asked // which waits for no server
	}
	return baton{err: ctx.Err()}
}

// hand gives b to the first waiter. It needs the mutex, as do refuse and next.
func (t *team) hand(b baton) {
	box, _ := t.waiters.Remove(t.waiters.Front()).(chan baton)
	box <- b
}

func (t *team) refuse(err error) {
	for t.waiters.Len() > 0 {
		t.hand(baton{err: err})
	}
}

// next asks for another turn, or ends a team in which nobody waits.
func (t *team) next() {
	if t.waiters.Len() > 0 {
		wanted, stop := context.WithCancel(context.Background())
		asked := make(chan struct{})
		t.stopAsking, t.asked = stop, asked
		if t.locker.engines[0].client.Go(func(open context.Context) {
			defer close(asked)
			defer stop()
			defer context.AfterFunc(open, stop)()
			t.ask(wanted)
		}) {
			return
		}
		t.refuse(redlatch.ErrClosed)
	}
	t.locker.relay.teams.delete(t.key)
}

// ask takes the locks and starts a turn.
func (t *team) ask(ctx context.Context) {
	h, err := t.locker.acquireAlone(ctx, call{inLine: true, team: t}, t.wants)
	if err == nil && t.start(h) {
		return
	}
	if err == nil {
		_ = h.end(nil)
		h.discard()
	}
	t.locker.relay.mu.Lock()
	defer t.locker.relay.mu.Unlock()
	if err != nil && ctx.Err() == nil {
		t.refuse(err)
	}
	t.next()
}

// reserve returns how often the hold that is being taken may be passed on, each time with the next token.
func (t *team) reserve() int64 {
	if t == nil {
		return 0
	}
	t.locker.relay.mu.Lock()
	defer t.locker.relay.mu.Unlock()
	t.passes = int64(max(min(t.waiters.Len(), turnTokens)-1, 0))
	return t.passes
}

func (t *team) endTurn() {
	if t != nil {
		t.locker.relay.mu.Lock()
		defer t.locker.relay.mu.Unlock()
		t.passes = 0
	}
}

// start gives the seats of a new hold to the first waiter, if there still is one.
func (t *team) start(h *Hold) bool {
	return h.end(nil) == nil && t.give(h, h.token, func() bool {
		t.turnEnds = lease.Now().Add(turnLength)
		return true
	})
}

// pass gives the seats of a hold that was just unlocked to the next waiter, if the turn lasts.
func (t *team) pass(h *Hold) bool {
	return t.give(h, h.token+1, func() bool {
		t.passes--
		return t.passes >= 0 && lease.Now() < t.turnEnds
	})
}

func (t *team) give(h *Hold, token int64, inTurn func() bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.locker.relay.mu.Lock()
	defer t.locker.relay.mu.Unlock()
	if h.left || h.unshared() != nil || t.waiters.Len() == 0 || !inTurn() {
		return false
	}
	h.left = true
	t.hand(baton{from: h, token: token})
	return true
}

// moveOn is for when the team's hold has ended without being passed on.
func (t *team) moveOn() {
	if t != nil {
		t.locker.relay.mu.Lock()
		defer t.locker.relay.mu.Unlock()
		t.next()
	}
}
