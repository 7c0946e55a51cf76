package stock

import (
	"cmp"
	"context"
	"fmt"
)

// unknownQuantity stands for a first quantity that Redis has lost. A repeated Create may then give any.
const unknownQuantity = MaxQuantity + 1

// Resume puts a stopped item back on sale, on a shelf with no Store. item is what it should be, with restocks in its Quantity;
// Status has what Redis kept. sold is the number of units that were sold and not refunded, by your own records. Too low a
// number oversells.
//
// Orders that Redis kept stay as they are, and its holds as far as they fit. Those that it lost are unknown from now on, and do
// not count towards PerBuyer; nor are lost restocks known as repeats. An item that is not stopped gives ErrConflict; one that is gone without a trace is made anew.
func (s *Shelf) Resume(ctx context.Context, item Item, sold int64) error {
	if err := cmp.Or(item.Validate(), checkQuantity("the number sold", sold, 0)); err != nil {
		return err
	}
	if sold > item.Quantity {
		return fmt.Errorf("%w: %d sold is more than the quantity of %d", ErrInvalid, sold, item.Quantity)
	}
	if s.store != nil {
		return fmt.Errorf("%w: with a store, an item is rebuilt by itself; to force that, use Reconcile", ErrStoreMismatch)
	}
	item.Retention = cmp.Or(item.Retention, DefaultRetention)
	// Asked first, so that a refusal never claims an item that is on sale.
	reports, err := s.vouch(ctx, item.ID)
	if err != nil {
		return err
	}
	if err := checkStopped(item.ID, reports[0], reports[0].status == live); err != nil {
		return err
	}
	if err := s.awaitClaim(ctx, item.ID, true, func(ctx context.Context, c *claim) error { return c.resume(ctx, item, sold) }); err != nil {
		return cutShort(err)
	}
	_, _ = s.vouch(ctx, item.ID) // lists it; tending does if this fails
	return nil
}

func checkStopped(id string, r *report, isLive bool) error {
	switch {
	case r.generation != 0:
		return needsStore(id)
	case isLive:
		return fmt.Errorf("%w: item %q is not stopped", ErrConflict, id)
	}
	return nil
}

func (c *claim) resume(ctx context.Context, item Item, sold int64) error {
	if err := checkStopped(c.item, c.found, c.wasLive); err != nil {
		return err
	}
	orders, buyers, err := c.read(ctx)
	if err != nil {
		return err
	}
	var recorded int64
	for _, text := range orders {
		if r, ok := parseRecord(text); ok && r.state() == Sold {
			recorded += r.quantity
		}
	}
	if sold < recorded {
		return fmt.Errorf("%w: Redis still has sales of %d units of item %q; give at least that, and repeat any refund that it lost",
			ErrConflict, recorded, c.item)
	}
	first := unknownQuantity
	if c.found.revision != 0 {
		first = c.found.first // so that a repeated Create is still no conflict
	}
	p := newPlan(termsOf(StoredItem{Item: item, FirstQuantity: first, Revision: c.found.revision + 1}), orders)
	p.sold = sold - recorded
	p.addRest(false, c.found.now)
	p.addBuyers(buyers)
	return c.carryOut(ctx, p, 0)
}
