package stock

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/micros"
)

// MaxDifferences is the most differences that a Report lists.
const MaxDifferences = 1000

// Report compares an item in Redis with the Store.
type Report struct {
	Item string
	// Redis is the levels that Redis had, and Store those that follow from the store's sales and the holds that fit beside them.
	Redis, Store Levels
	// Sales is the number of the store's sales, refunded ones included.
	Sales int
	// Pending is the number of orders whose commit was under way. The two sets of levels may differ by them.
	Pending int
	// Count is the number of differences, and Differences the first MaxDifferences of them.
	Count       int
	Differences []Difference
}

// Difference is one thing on which Redis and the Store disagree, in words.
type Difference struct{ Subject, Redis, Store string }

// Audit compares an item in Redis with the Store, order by order, and changes neither. Calls on the item wait while it runs.
func (s *Shelf) Audit(ctx context.Context, item string) (Report, error) {
	report, _, err := s.examine(ctx, item, (*claim).audit)
	return report, err
}

// Reconcile is Audit that also repairs what it reports. The store's word counts, except that a sale which only Redis has is
// committed again if there is stock for it. Holds are kept as far as they fit.
func (s *Shelf) Reconcile(ctx context.Context, item string) (Report, error) {
	report, p, err := s.examine(ctx, item, (*claim).repair)
	if err != nil {
		return report, err
	}
	orders := make([]unsettled, len(p.pending))
	for i, field := range p.pending {
		orders[i] = unsettled{item, unescape(field[1:])}
	}
	return report, s.finish(ctx, orders)
}

func (s *Shelf) examine(ctx context.Context, item string, method func(*claim, context.Context) (*plan, error)) (report Report, p *plan, err error) {
	if s.store == nil {
		return report, nil, fmt.Errorf("%w: the shelf has no store to compare Redis with", ErrStoreMismatch)
	}
	if err := checkID("the item", item); err != nil {
		return report, nil, err
	}
	reports, err := s.vouch(ctx, item)
	if err != nil {
		return report, nil, err
	}
	if stored, err := s.storedItem(ctx, item, reports[0]); err != nil || stored.Removed {
		return report, nil, cmp.Or(err, noItem(item))
	}
	err = s.awaitClaim(ctx, item, true, func(ctx context.Context, c *claim) (err error) {
		if p, err = method(c, ctx); err == nil {
			report = Report{item, c.found.levels(), p.terms.levels(p.held, p.sold), p.sales, int(c.found.pending), p.count, p.differences}
		}
		return err
	})
	return report, p, err
}

func (c *claim) audit(ctx context.Context) (*plan, error) {
	item, err := c.shelf.storedItem(ctx, c.item, c.found)
	if err != nil {
		return nil, err
	}
	return c.compare(ctx, item, item.Sold)
}

// repair makes the item agree with the store, and opens it in a new generation. Commits that are still on their way from the
// old one are thus either among the sales that it reads, or refused.
func (c *claim) repair(ctx context.Context) (*plan, error) {
	before, err := c.shelf.storedItem(ctx, c.item, c.found)
	if err != nil {
		return nil, err
	}
	if before.Removed { // by a client that got no further
		return nil, cmp.Or(c.erase(ctx, "remove"), noItem(c.item))
	}
	limited, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	item, err := c.shelf.store.Fence(limited, c.item)
	if err != nil {
		return nil, storeError(ctx, err)
	}
	p, err := c.compare(ctx, item, before.Sold)
	if err != nil {
		return nil, err
	}
	return p, c.carryOut(ctx, p, item.Generation)
}

// compare plans from the store's item and sales. counted is the store's own count of sold units.
func (c *claim) compare(ctx context.Context, item StoredItem, counted int64) (*plan, error) {
	orders, buyers, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	p := newPlan(termsOf(item), orders)
	if !c.wasLive {
		p.differ("the item", "stopped or lost", "on sale")
	}
	if err := c.eachSale(ctx, p.addSale); err != nil {
		return nil, err
	}
	summed := p.sold
	p.addRest(true, c.found.now)
	wrongBuyers := p.addBuyers(buyers)

	// A commit that lands during the comparison moves the counts, and so does any difference in the orders.
	if !p.inFlight && p.count == 0 {
		p.compare("orders that wait for the store", c.found.pending, 0)
		p.compare("held units", c.found.held, p.held)
		p.compare("sold units", c.found.sold, p.sold)
		if wrongBuyers > 0 {
			p.differ("the buyers' counts", strconv.Itoa(wrongBuyers)+" wrong", "as in the orders")
		}
	}
	if !p.inFlight && counted != summed && c.wasLive {
		p.differ("the store's count of sold units", "-", fmt.Sprintf("%d, while its sales add up to %d", counted, summed))
	}
	if summed > item.Quantity {
		p.differ("oversold units", "-", strconv.FormatInt(summed-item.Quantity, 10))
	}
	if c.wasLive {
		p.compare("the quantity", c.found.quantity, item.Quantity)
		p.compare("the limit per buyer", c.found.perBuyer, item.PerBuyer)
		if c.found.opens != p.terms.opens || c.found.closes != p.terms.closes {
			p.differ("the opening times", c.found.times(), p.terms.times())
		}
	}
	return p, nil
}

// eachSale reads the store's sales for as long as they keep coming. A dead connection must not keep the claim from others.
func (c *claim) eachSale(ctx context.Context, take func(Sale)) error {
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(storeTimeout, cancel)
	defer stall.Stop()
	for sale, err := range c.shelf.store.Sales(reading, c.item) {
		if err != nil {
			return storeError(ctx, err)
		}
		stall.Reset(storeTimeout)
		take(sale)
	}
	return nil
}

func (t terms) times() string {
	return micros.Time(t.opens).UTC().Format(time.RFC3339) + " to " + micros.Time(t.closes).UTC().Format(time.RFC3339)
}
