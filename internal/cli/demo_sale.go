package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch/stock"
)

const (
	maxRounds = 10
	// saleTime is about what a sale that goes one round trip after another, as under the lock, may take.
	saleTime = time.Second
)

// saleSize is the number of orders that each goroutine places. There is a unit for every second order.
type saleSize int

func (rounds saleSize) orders() int { return int(rounds) * demoSellers * sellerSize }
func (rounds saleSize) units() int  { return rounds.orders() / 2 }

// sizeSale makes the sale smaller for a server that is far away.
func (d *demo) sizeSale(ctx context.Context) (saleSize, error) {
	trips := make([]time.Duration, 5)
	for i := range trips {
		began := time.Now()
		if err := d.client.Redis().Ping(ctx).Err(); err != nil {
			return 0, err
		}
		trips[i] = time.Since(began)
	}
	round := max(slices.Min(trips), time.Microsecond) * time.Duration(saleSize(1).orders()+saleSize(1).units())
	return saleSize(min(max(saleTime/round, 1), maxRounds)), nil
}

// sellEveryWay holds the same sale in each way.
func (d *demo) sellEveryWay(ctx context.Context, rounds saleSize) (map[string]outcome, error) {
	// A shelf tends its items until its client closes, and would undo the clean-up.
	client, err := d.server.open(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	shelf, err := stock.New(client, stock.Config{})
	if err != nil {
		return nil, err
	}
	outcomes := map[string]outcome{}
	for _, way := range ways {
		var counter counter = plainCounter{d}
		if way == wayStock {
			counter = shelfCounter{shelf}
		}
		if outcomes[way], err = d.sell(ctx, way, rounds, counter); err != nil {
			return nil, fmt.Errorf("sell with %s: %w", way, err)
		}
		sold := len(outcomes[way].Sales)
		fmt.Printf("   %-12s sold %4d %s\n", way, sold, strings.Repeat("#", 20*sold/rounds.units()))
	}
	return outcomes, nil
}

// sell lets the sellers loose together, and gathers what they report.
func (d *demo) sell(ctx context.Context, way string, rounds saleSize, c counter) (o outcome, err error) {
	if err := c.empty(ctx); err != nil {
		return o, err
	}
	sellers, err := d.cast(ctx, demoSellers, way, strconv.Itoa(int(rounds)))
	defer sellers.dismiss()
	if err != nil {
		return o, err
	}
	if err := c.fill(ctx, rounds.units()); err != nil {
		return o, err
	}
	began, parts := time.Now(), make([]takings, demoSellers)
	sellers.cue()
	for i, seller := range sellers {
		if err := seller.report(&parts[i]); err != nil {
			return o, err
		}
	}
	o.takings = sumTakings(parts)
	o.took = o.Done.Sub(began)
	return o, c.settle(ctx, o.Sales)
}

// counter is where a sale's units are kept.
type counter interface {
	empty(ctx context.Context) error
	fill(ctx context.Context, units int) error
	settle(ctx context.Context, sales []sale) error
}

type plainCounter struct{ *demo }

func (c plainCounter) empty(ctx context.Context) error    { return c.fill(ctx, 0) }
func (plainCounter) settle(context.Context, []sale) error { return nil }

func (c plainCounter) fill(ctx context.Context, units int) error {
	return c.client.Redis().Set(ctx, c.server.stockKey(), units, 0).Err()
}

type shelfCounter struct{ *stock.Shelf }

func (c shelfCounter) empty(ctx context.Context) error {
	return c.Create(ctx, stock.Item{ID: demoItem})
}

func (c shelfCounter) fill(ctx context.Context, units int) error {
	return c.Restock(ctx, demoItem, "demo", int64(units))
}

// settle confirms the orders, as a shop does after payment. No way is timed over that step, which the others leave out.
func (c shelfCounter) settle(ctx context.Context, sales []sale) error {
	var group errgroup.Group
	for _, s := range sales {
		group.Go(func() error { return c.Confirm(ctx, demoItem, s.Order) })
	}
	return group.Wait()
}

// shelfKeys returns the keys that the demo's shelf may have, as docs/stock.md gives them: its catalog and its item lie beside
// one of the lock tables.
func shelfKeys(lockTables []string) (keys []string) {
	for _, table := range lockTables {
		catalog := strings.TrimSuffix(table, "locks") + "stock"
		keys = append(keys, catalog, catalog+":"+demoItem)
	}
	return keys
}
