package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

// Create puts an item on sale. It is safe to call whenever a service starts: an item that exists is never refilled, and keeps
// its times. Nor is one made again for a year after its retention has removed it. If it was created with another Quantity or PerBuyer, the error is ErrConflict.
//
// Without a Store, an item that Redis is known to have lost gives ErrStopped. So that those who know can say so, a new item
// waits for up to MaxLease after Redis may have lost data, as a lock does.
func (s *Shelf) Create(ctx context.Context, item Item) error { return s.CreateAll(ctx, []Item{item}) }

// CreateAll is Create for many items. All are checked before any is made. After an ErrUnknownOutcome some may exist.
func (s *Shelf) CreateAll(ctx context.Context, items []Item) error {
	items, ids, err := checkItems(items)
	if err != nil || len(items) == 0 {
		return err
	}
	reports, err := s.vouch(ctx, ids...)
	if err != nil {
		return err
	}
	if s.store != nil {
		return s.createStored(ctx, items, reports)
	}
	for {
		var missing []Item
		var entries []entry
		for i, r := range reports {
			if err := checkExisting(items[i], r); err != nil {
				return blame(items[i].ID, err)
			}
			if r.status == absent && !r.retired() {
				missing = append(missing, items[i])
				entries = append(entries, newEntry(StoredItem{Item: items[i], FirstQuantity: items[i].Quantity, Revision: 1}))
			}
		}
		if items = missing; len(items) == 0 {
			return nil
		}
		if err := s.awaitCatalog(ctx); err != nil {
			return err
		}
		if reports, err = s.visit(ctx, "create", entries); err != nil {
			return cutShort(err)
		}
	}
}

// checkItems returns the items with their defaults, and their ids.
func checkItems(given []Item) (items []Item, ids []string, err error) {
	seen := make(map[string]bool, len(given))
	for _, item := range given {
		if err := item.Validate(); err != nil {
			return nil, nil, blame(item.ID, fmt.Errorf("%w (item %.40q)", err, item.ID))
		}
		if seen[item.ID] {
			return nil, nil, blame(item.ID, fmt.Errorf("%w: item %q is given twice", ErrInvalid, item.ID))
		}
		item.Retention = cmp.Or(item.Retention, DefaultRetention)
		seen[item.ID], items, ids = true, append(items, item), append(ids, item.ID)
	}
	return items, ids, nil
}

// checkExisting compares an item with what Redis has under its id, on a shelf with no store.
func checkExisting(item Item, r *report) error {
	switch {
	case r.status == absent && !r.retired():
		return nil
	case r.status == foreign:
		return foreignItem(item.ID)
	case r.generation != 0:
		return needsStore(item.ID)
	case r.status != live && !r.retired():
		return stoppedItem(item.ID, r)
	case (r.first == item.Quantity || r.first == unknownQuantity) && r.perBuyer == item.PerBuyer:
		return nil
	case r.retired():
		return fmt.Errorf("%w: item %q is the id of a finished sale of %d units; use another id, or Remove that one", ErrConflict, item.ID, r.first)
	default:
		return fmt.Errorf("%w: item %q was created with quantity %d and a limit per buyer of %d; use Restock to add units",
			ErrConflict, item.ID, r.first, r.perBuyer)
	}
}

// awaitCatalog waits out the pause after Redis may have lost data.
func (s *Shelf) awaitCatalog(ctx context.Context) error {
	r, _, _, err := s.survey(ctx, "0")
	if err != nil || !r.paused() {
		return err
	}
	left := time.Duration(r.opens-r.now) * time.Microsecond
	s.client.Settings().Logger.Warn("stock: Redis has just started, or may have lost data; a new item waits until other clients could report it as lost",
		"wait", left.Round(time.Millisecond), "prefix", s.prefix())
	select {
	case <-time.After(left):
	case <-ctx.Done():
	case <-s.client.Done():
	}
	return s.refusal(ctx)
}

// createStored makes items in the store, and then in Redis. One that gets no further than the store is rebuilt on first use.
func (s *Shelf) createStored(ctx context.Context, items []Item, reports []*report) error {
	// The store would offer again what was sold without it.
	if err := each(ctx, reports, func(ctx context.Context, i int, r *report) error {
		if r.status == absent || r.status == foreign {
			return blame(items[i].ID, checkExisting(items[i], r))
		}
		_, err := s.storedItem(ctx, items[i].ID, r)
		if errors.Is(err, ErrStoreMismatch) {
			return blame(items[i].ID, err)
		}
		return err
	}); err != nil {
		return err
	}
	var wanted []Item
	for i, item := range items {
		if !reports[i].retired() {
			wanted = append(wanted, item)
		}
	}
	added, err := s.store.Create(ctx, wanted, s.prefix(), newLineage())
	if err = storeError(ctx, err); err != nil {
		return cutShort(err)
	}
	entries := make([]entry, len(added))
	for i, item := range added {
		entries[i] = newEntry(item)
	}
	_, err = s.visit(ctx, "create", entries)
	return cutShort(err)
}

// storedItem reads from the store an item that Redis has reported on.
func (s *Shelf) storedItem(ctx context.Context, id string, r *report) (StoredItem, error) {
	item, err := fromStore(ctx, func(ctx context.Context) (StoredItem, error) {
		select {
		case s.reading <- struct{}{}:
			defer func() { <-s.reading }()
			return s.store.Item(ctx, id)
		case <-ctx.Done():
			return StoredItem{}, ctx.Err()
		}
	})
	switch missing := errors.Is(err, ErrNoItem); {
	case missing && r.status == absent, r.retired():
		return item, noItem(id)
	case missing && r.generation != 0, err == nil && !related(r.generation, item.Generation):
		return item, fmt.Errorf("%w: %q is in Redis but not in this store; give the database that it was created with", ErrStoreMismatch, id)
	case missing, r.generation == 0 && r.revision != 0:
		return item, fmt.Errorf("%w: %q was created without a store; use a shelf without one, or another id", ErrStoreMismatch, id)
	case err == nil && item.Prefix != s.prefix():
		return item, fmt.Errorf("%w: the store has %q under the prefix %q, not %q", ErrStoreMismatch, id, item.Prefix, s.prefix())
	}
	return item, err
}

// The high bits of a generation are random, and stay the same for all of an item's life. They tell it from an item with the same
// id in another database.
const lineageShift = 32

func newLineage() int64 { return (1 + rand.Int64N(1<<30)) << lineageShift } //nolint:gosec // no secret

// related reports whether a generation in Redis may be of the item that has another in the store.
func related(inRedis, inStore int64) bool {
	return inRedis>>lineageShift == 0 || inRedis>>lineageShift == inStore>>lineageShift
}

func newEntry(item StoredItem) entry {
	e := entry{id: item.ID, text: termsOf(item).String()}
	if item.Generation != 0 {
		e.generation = strconv.FormatInt(item.Generation, 10)
	}
	return e
}
