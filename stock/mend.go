package stock

import (
	"context"
	"fmt"
)

// stoppedError is an ErrStopped with what Redis still has of the item.
type stoppedError struct {
	item   string
	report *report
}

func (e *stoppedError) Unwrap() error { return ErrStopped }

func (e *stoppedError) Error() string {
	if e.report.generation != 0 {
		return fmt.Sprintf("%v: %q is rebuilt when a shelf with its store uses it", ErrStopped, e.item)
	}
	return fmt.Sprintf(`%v: count the units of %q that were sold, and give the number to Shelf.Resume or "redlatch stock resume"`, ErrStopped, e.item)
}

func stoppedItem(id string, r *report) error { return &stoppedError{id, r} }

func noItem(id string) error {
	return fmt.Errorf("%w: %q was never created, was removed, or was lost with Redis's data", ErrNoItem, id)
}

func foreignItem(id string) error {
	return fmt.Errorf("stock: the key of item %q holds something else, or was written by a newer release", id)
}

// mend returns nil when a step on an item is worth another try, or else why the item cannot be used.
func (s *Shelf) mend(ctx context.Context, id string, r *report) error {
	switch {
	case r.status == live:
		return nil
	case r.status == stopped && s.store == nil:
		return stoppedItem(id, r)
	}
	return s.await(ctx, s.fly(s.mending, id, s.revive))
}

// revive waits for another's claim on an item, or rebuilds it.
func (s *Shelf) revive(ctx context.Context, id string) error {
	return s.persist(ctx, id, func() error {
		reports, err := s.vouch(ctx, id)
		if err != nil {
			return err
		}
		switch r := reports[0]; {
		case r.status == live:
			return nil
		case r.status == foreign:
			return foreignItem(id)
		case r.status == claimed:
			return errClaimed
		case r.retired():
			return fmt.Errorf("%w: %q has closed, and its retention is over", ErrNoItem, id)
		case s.store == nil && r.status == absent:
			return noItem(id)
		case s.store == nil:
			return stoppedItem(id, r)
		}
		if err := s.rebuild(ctx, id, reports[0]); err != nil {
			return err
		}
		_, err = s.vouch(ctx, id) // lists it
		return err
	})
}

// rebuild makes an item that is not live agree with the store.
func (s *Shelf) rebuild(ctx context.Context, id string, r *report) error {
	// Asked first, so that an id which the store does not know leaves nothing in Redis.
	if item, err := s.storedItem(ctx, id, r); err != nil {
		return err
	} else if item.Removed && r.status == absent {
		return noItem(id)
	}
	return s.withClaim(ctx, id, true, func(ctx context.Context, c *claim) error {
		if c.wasLive {
			return nil // another client was quicker
		}
		p, err := c.repair(ctx)
		if err == nil {
			s.client.Settings().Logger.Warn("stock: rebuilt an item from the store", "item", id, "sales", p.sales, "differences", p.count)
		}
		return err
	})
}
