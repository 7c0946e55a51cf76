package lock

import (
	"container/list"
	"context"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch/internal/lease"
)

// relay is to holds of several seats what a line is to one: goroutines of a Locker that want the very same locks form a team,
// of which one at a time asks the servers. In its turn, the team passes the whole hold on.
type relay struct {
	mu    sync.Mutex // guards the teams too
	teams shrinkingMap[uint64, *team]
}

// team exists while one of its goroutines asks or holds.
type team struct {
	relay *relay
	key   uint64
	wants []want

	waiters  list.List // of chan baton
	inLine   bool      // it has had the locks, so its goroutines wait through an outage
	passes   int64     // left in this turn
	turnEnds lease.Instant
}

// baton is a hold to take over, or an error to return. With neither, the waiter asks the servers.
type baton struct {
	from *Hold
	err  error
}

// relays reports whether a call may join a team. Only the tables can reserve tokens by a floor.
func (l *Locker) relays(ctx context.Context, wants []want) bool {
	if len(wants)*len(l.engines) == 1 || !l.can.tables || l.terms.alone {
		return false
	}
	outer, _ := FromContext(ctx)
	return slices.ContainsFunc(wants, func(w want) bool { return w.kind == writer }) &&
		!slices.ContainsFunc(wants, func(w want) bool { return l.stakeIn(outer, w.name) != nil })
}

// join waits for the baton. The team is nil after an error, and if other locks have the same key.
func (r *relay) join(ctx context.Context, wants []want) (*team, baton) {
	key := uint64(0)
	for _, w := range wants {
		key = xxh3.HashStringSeed(w.name, key)
	}
	r.mu.Lock()
	t := r.teams.get(key)
	switch {
	case t == nil:
		t = &team{relay: r, key: key, wants: slices.Clone(wants)}
		r.teams.set(key, t)
		r.mu.Unlock()
		return t, baton{}
	case !slices.Equal(t.wants, wants):
		r.mu.Unlock()
		return nil, baton{}
	}
	next := make(chan baton, 1)
	place := t.waiters.PushBack(next)
	r.mu.Unlock()

	var b baton
	select {
	case b = <-next:
	case <-ctx.Done():
		r.mu.Lock()
		if len(next) == 0 {
			t.waiters.Remove(place)
			next <- baton{err: ctx.Err()}
		}
		r.mu.Unlock()
		b = <-next
	}
	if b.err != nil {
		return nil, b
	}
	return t, b
}

// hand gives b to the first waiter. It needs the mutex.
func (t *team) hand(b baton) {
	next, _ := t.waiters.Remove(t.waiters.Front()).(chan baton)
	next <- b
}

// startTurn returns how often the hold that is being taken may be passed on, each time with the next token.
func (t *team) startTurn() int64 {
	if t == nil {
		return 0
	}
	t.relay.mu.Lock()
	defer t.relay.mu.Unlock()
	t.passes, t.turnEnds = int64(min(t.waiters.Len(), turnTokens-1)), 0
	return t.passes
}

// pass gives the seats of a hold that was just unlocked to the next in the team, if the turn lasts.
func (t *team) pass(h *Hold) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.relay.mu.Lock()
	defer t.relay.mu.Unlock()
	if h.left || h.unshared() != nil || t.passes == 0 || t.waiters.Len() == 0 || lease.Now() >= t.turnEnds {
		return false
	}
	h.left = true
	t.passes--
	t.hand(baton{from: h})
	return true
}

// lead makes h the team's hold.
func (t *team) lead(h *Hold) {
	if t == nil {
		return
	}
	t.relay.mu.Lock()
	if t.inLine = true; t.turnEnds == 0 {
		t.turnEnds = lease.Now().Add(turnLength)
	}
	t.relay.mu.Unlock()
	if h.team.Store(t); h.over() != nil {
		h.team.Swap(nil).moveOn(nil)
	}
}

// failed takes the error of the goroutine that asked, which is that of all unless its own context has ended.
func (t *team) failed(ctx context.Context, err error) {
	if ctx.Err() != nil {
		err = nil
	}
	t.moveOn(err)
}

// moveOn has the next in the team ask the servers, or with an error, sends all away.
func (t *team) moveOn(err error) {
	if t == nil {
		return
	}
	t.relay.mu.Lock()
	defer t.relay.mu.Unlock()
	for err != nil && t.waiters.Len() > 0 {
		t.hand(baton{err: err})
	}
	if t.waiters.Len() > 0 {
		t.hand(baton{})
	} else {
		t.relay.teams.delete(t.key)
	}
}
