package stock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/micros"
)

// Levels returns where an item's units are, after reclaiming lapsed holds.
func (s *Shelf) Levels(ctx context.Context, item string) (Levels, error) {
	r, err := s.look(ctx, item)
	if err != nil {
		return Levels{}, err
	}
	return r.levels(), nil
}

// Status returns an item with its levels. Unlike Levels, it takes a stopped item for no error.
func (s *Shelf) Status(ctx context.Context, item string) (Status, error) {
	r, err := orStopped(s.look(ctx, item))
	if err != nil {
		return Status{}, err
	}
	status := Status{
		ID: item, Quantity: r.quantity, PerBuyer: r.perBuyer,
		Opens: micros.Time(r.opens), Closes: micros.Time(r.closes), Retention: time.Duration(r.retention) * time.Microsecond,
		Levels: r.levels(), Phase: Open, Stored: r.generation != 0,
	}
	switch {
	case r.status != live:
		status.Phase = Stopped
	case r.now < r.opens:
		status.Phase = Upcoming
	case r.closes != 0 && r.now >= r.closes:
		status.Phase = Closed
	}
	return status, nil
}

// List returns the status of every item, in the order of their ids. With a Store, the items are the store's.
func (s *Shelf) List(ctx context.Context) ([]Status, error) {
	ids, err := s.ids(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	list := make([]Status, len(ids))
	if err := each(ctx, ids, func(ctx context.Context, i int, id string) (err error) {
		if list[i], err = s.Status(ctx, id); errors.Is(err, ErrNoItem) {
			return nil // removed meanwhile
		}
		return err
	}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list, func(status Status) bool { return status.ID == "" }), nil
}

func (s *Shelf) ids(ctx context.Context) (ids []string, err error) {
	if s.store != nil {
		for id, err := range s.store.IDs(ctx) {
			if err != nil {
				return nil, storeError(ctx, err)
			}
			ids = append(ids, id)
		}
		return ids, nil
	}
	for cursor := "0"; ; {
		var page []string
		if _, page, cursor, err = s.survey(ctx, cursor); err != nil || cursor == "0" {
			return append(ids, page...), err
		}
		ids = append(ids, page...)
	}
}

// look returns the report on a live item that has no lapsed hold left.
func (s *Shelf) look(ctx context.Context, item string) (*report, error) {
	if err := checkID("the item", item); err != nil {
		return nil, err
	}
	for {
		lines, err := s.do(ctx, verbLook, line{item: item})
		if err != nil {
			return nil, err
		}
		if r := lines[0].report; !r.overdue() {
			return r, nil
		}
	}
}

// orStopped takes a stopped item for no error.
func orStopped(r *report, err error) (*report, error) {
	if halted, ok := errors.AsType[*stoppedError](err); ok {
		return halted.report, nil
	}
	return r, err
}

// Keys returns the Redis keys of the catalog and of the given items.
func (s *Shelf) Keys(items ...string) []string {
	keys, _ := s.locate(items)
	return append([]string{s.keys.Catalog}, keys...)
}
