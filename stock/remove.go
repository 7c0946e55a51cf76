package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Remove deletes an item and its orders from Redis, which frees their memory in the background. A repeat is no error. It fails
// with ErrConflict while units are held, or while the item has events that this shelf cannot deliver.
//
// Without a Store, the id is free for a new item afterwards. A Store keeps the sales, and if there are any, the id stays taken.
func (s *Shelf) Remove(ctx context.Context, item string) error {
	return s.removeIf(ctx, item, func(*report) bool { return true })
}

func (s *Shelf) removeIf(ctx context.Context, item string, wanted func(*report) bool) error {
	// Asked first, so that a refusal hardly ever claims an item that is on sale.
	r, err := s.drain(ctx, item)
	if halted, ok := errors.AsType[*stoppedError](err); ok {
		r, err = halted.report, nil
	}
	if errors.Is(err, ErrNoItem) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := s.checkIdle(item, r, r.status == live); err != nil {
		return err
	}
	return cutShort(s.awaitClaim(ctx, item, func(ctx context.Context, c *claim) error {
		if err := s.checkIdle(item, c.found, c.wasLive); err != nil || !wanted(c.found) {
			return err
		}
		if s.store == nil {
			return c.erase(ctx)
		}
		// From here on the item must not go back on sale as it is, whatever becomes of this call.
		if _, _, err := c.act(ctx, "patch"); err != nil {
			return err
		}
		_, err := fromStore(ctx, func(ctx context.Context) (bool, error) { return true, s.store.Remove(ctx, item) })
		if err != nil {
			return err
		}
		return c.erase(ctx)
	}))
}

// drain looks at an item once its events are delivered, if this shelf can do that.
func (s *Shelf) drain(ctx context.Context, item string) (*report, error) {
	for pause := shortPause(); ; pause.Wait(ctx) {
		r, err := s.look(ctx, item)
		if err != nil || !r.hasEvents() || s.events == nil || r.held > 0 {
			return r, err
		}
		if err := cmp.Or(s.await(ctx, s.startRelay(item)), ctx.Err()); err != nil {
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
	case isLive && r.hasEvents():
		return fmt.Errorf("%w: item %q has events to deliver; remove it through a shelf with Config.Events", ErrConflict, item)
	}
	return nil
}
