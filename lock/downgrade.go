package lock

import (
	"cmp"
	"context"
	"errors"
)

// Downgrade ends an exclusive hold, and returns a read hold with the same names and token. No writer gets in between, and
// readers that wait at the head of the queue enter. Unlocking h afterwards does nothing.
//
// It waits until the server has heard, or ctx ends; the new hold is good either way. A hold that has re-entered, or been
// re-entered, cannot be downgraded.
func (h *Hold) Downgrade(ctx context.Context) (*Hold, error) {
	l := h.locker
	if err := l.can.need(l.can.tables, "Downgrade"); err != nil {
		return nil, err
	}
	if h.stakes[0].share.Permits > 0 {
		return nil, errors.New("lock: the permits of a semaphore cannot be downgraded")
	}
	if err := h.retire(); err != nil {
		return nil, err
	}

	wants := make([]want, len(h.stakes))
	for i := range wants {
		wants[i] = want{h.stakes[i].name, reader}
	}
	r, rounds := l.newHold(h.parent, wants), make([]round, len(wants))
	r.inherit(h, h.token)
	for i := range rounds {
		rounds[i] = r.stakes[i].amend(amendment{downgrade: true})
	}
	_ = l.confirmAll(ctx, rounds) // renewals go on carrying the change, and a loss ends r
	if lost := r.complete(); lost != nil {
		r.discard()
		return nil, lost
	}
	return r, nil
}

// retire ends a live hold, but leaves its seats for the caller to pass on.
func (h *Hold) retire() error {
	h.expire()
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := cmp.Or(h.over(), h.unshared()); err != nil {
		return err
	}
	if lost := h.end(nil); lost != nil {
		return lost
	}
	h.left = true
	h.team.Swap(nil).moveOn()
	return nil
}

// unshared needs the hold's mutex.
func (h *Hold) unshared() error {
	for i := range h.stakes {
		if s := &h.stakes[i]; s.outer != nil || len(s.inner) > 0 {
			return errors.New("lock: the hold shares its lock with another by re-entry; unlock the inner one first")
		}
	}
	return nil
}
