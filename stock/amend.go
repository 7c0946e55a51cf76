package stock

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/micros"
)

// Restock adds units to an item. id is the caller's name for this delivery: a repeat adds nothing, and one with another
// quantity is an ErrConflict.
func (s *Shelf) Restock(ctx context.Context, item, id string, quantity int64) error {
	if err := cmp.Or(checkID("the item", item), checkID("the restock's id", id), checkQuantity("the quantity", quantity, 1)); err != nil {
		return err
	}
	if s.store != nil {
		return s.amendStored(ctx, item, func(ctx context.Context) (StoredItem, error) { return s.store.Restock(ctx, item, id, quantity) })
	}
	added, err := s.amend(ctx, line{item: item, field: restockField + escape(id)}, quantity, func(t *terms) error {
		if t.quantity += quantity; t.quantity > MaxQuantity {
			return fmt.Errorf("%w: item %q would have %d units; the most is %d", ErrInvalid, item, t.quantity, MaxQuantity)
		}
		return nil
	})
	if err == nil && added != strconv.FormatInt(quantity, 10) {
		return fmt.Errorf("%w: restock %q of item %q added %s units, not %d", ErrConflict, id, item, added, quantity)
	}
	return err
}

// Reschedule sets an item's Opens and Closes. To end a sale now, give a closing time that has passed; the item's Retention
// counts from then.
func (s *Shelf) Reschedule(ctx context.Context, item string, opens, closes time.Time) error {
	if err := cmp.Or(checkID("the item", item), checkTimes(opens, closes)); err != nil {
		return err
	}
	if s.store != nil {
		return s.amendStored(ctx, item, func(ctx context.Context) (StoredItem, error) { return s.store.Reschedule(ctx, item, opens, closes) })
	}
	var found *terms
	_, err := s.amend(ctx, line{item: item}, 0, func(t *terms) error {
		if found == nil {
			found = new(*t)
		} else if found.opens != t.opens || found.closes != t.closes {
			return nil // set meanwhile, by a request of this call whose reply was lost or by a later call
		}
		t.opens, t.closes = micros.Of(opens), micros.Of(closes)
		return nil
	})
	return err
}

// amend changes an item's terms in Redis, unless the line's field says that it was done. It returns that field's value.
func (s *Shelf) amend(ctx context.Context, l line, added int64, change func(*terms) error) (string, error) {
	for {
		lines, err := s.do(ctx, verbLook, l)
		if err != nil {
			return "", err
		}
		if lines[0].answer != "" {
			return lines[0].answer, nil
		}
		t := lines[0].report.terms
		if err := change(&t); err != nil {
			return "", err
		}
		t.revision++
		if answer, err := s.setTerms(ctx, l, added, t); answer != "!outdated" { // else another change came first, or this one did
			return answer, err
		}
	}
}

// amendStored changes an item in the store, and copies the result to Redis unless that has a later one.
func (s *Shelf) amendStored(ctx context.Context, item string, change func(context.Context) (StoredItem, error)) error {
	r, err := s.look(ctx, item)
	if err != nil {
		return err
	}
	if _, err := s.storedItem(ctx, item, r); err != nil {
		return err
	}
	stored, err := fromStore(ctx, change)
	if err == nil {
		_, err = s.setTerms(ctx, line{item: item}, 0, termsOf(stored))
	}
	return cutShort(err)
}

func (s *Shelf) setTerms(ctx context.Context, l line, added int64, t terms) (answer string, err error) {
	l.text = strconv.FormatInt(added, 10) + " " + t.String()
	lines, err := s.do(ctx, verbAmend, l)
	switch {
	case err != nil:
		return "", err
	case lines[0].answer == "!mismatch":
		return "", needsStore(l.item)
	}
	return lines[0].answer, nil
}
