package stock

import (
	"context"
	"errors"
	"fmt"
)

// Remove deletes an item and its orders from Redis, which frees their memory in the background. A repeat is no error. It fails
// with ErrConflict while units are held or a refund is under way, or while the item has events that this shelf cannot deliver.
//
// Without a Store, the id is free for a new item afterwards. A Store keeps the sales, and if there are any, the id stays taken: a
// repeat of its Create does nothing, and any other is an ErrConflict.
func (s *Shelf) Remove(ctx context.Context, item string) error {
	err := s.remove(ctx, item, "remove")
	if errors.Is(err, ErrNoItem) { // but the catalog may have it as retired
		_, err = s.visit(ctx, "remove", []entry{{id: item}})
	}
	return err
}

// remove is Remove for the action "remove", and the end of an item's retention for "retire".
func (s *Shelf) remove(ctx context.Context, item, action string) error {
	// Asked first, so that a refusal hardly ever holds up an item that is on sale.
	r, err := s.drain(ctx, item)
	if err != nil {
		return err
	}
	if err := s.checkIdle(item, r, r.status == live); err != nil {
		return err
	}
	if s.store != nil {
		if _, err := s.storedItem(ctx, item, r); err != nil {
			return err
		}
	}
	return cutShort(s.awaitClaim(ctx, item, false, func(ctx context.Context, c *claim) error {
		if err := s.checkIdle(item, c.found, c.wasLive); err != nil || action == "retire" && !c.found.finished() {
			return err
		}
		if s.store == nil {
			return c.erase(ctx, action)
		}
		// From here on the item must not go back on sale as it is, whatever becomes of this call.
		if _, _, err := c.act(ctx, "patch"); err != nil {
			return err
		}
		_, err := fromStore(ctx, func(ctx context.Context) (bool, error) { return true, s.store.Remove(ctx, item) })
		if err != nil {
			return err
		}
		return c.erase(ctx, action)
	}))
}

// drain looks at an item once its events are delivered, if this shelf can do that.
func (s *Shelf) drain(ctx context.Context, item string) (*report, error) {
	for pause := shortPause(); ; pause.Wait(ctx) {
		r, err := orStopped(s.look(ctx, item))
		if err != nil || !r.hasEvents() || s.events == nil || r.status == live && r.held > 0 {
			return r, err
		}
		if err := s.await(ctx, s.startRelay(item)); err != nil {
			return nil, err
		}
	}
}

func (s *Shelf) checkIdle(item string, r *report, isLive bool) error {
	switch {
	case r.generation != 0 && s.store == nil:
		return needsStore(item)
	case isLive && r.held > 0:
		return fmt.Errorf("%w: %d units of item %q are held; close the sale, and let them be settled or lapse", ErrConflict, r.held, item)
	case isLive && r.pending > 0:
		return fmt.Errorf("%w: a refund of item %q is under way; try again soon", ErrConflict, item)
	case r.hasEvents():
		return fmt.Errorf("%w: item %q has events to deliver; remove it through a shelf with Config.Events", ErrConflict, item)
	}
	return nil
}
