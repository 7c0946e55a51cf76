package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch/stock"
)

const (
	maxRounds = 10
	// saleTime is about what the five ways together may take.
	saleTime = 2 * time.Second
)

// saleSize is the number of orders that each goroutine places. There is a unit for every second order.
type saleSize int

func (rounds saleSize) orders() int { return int(rounds) * demoSellers * sellerSize }
func (rounds saleSize) units() int  { return rounds.orders() / 2 }

// market is the director's side of the sale.
type market struct {
	*demo
	sellers troupe
	shelf   *stock.Shelf
}

// holdSale holds the same sale in each way. A small rehearsal comes first, so that no way is timed while it connects or loads
// its scripts, and a slow server gets a smaller sale.
func (d *demo) holdSale(ctx context.Context) (size saleSize, outcomes map[string]outcome, err error) {
	// A shelf tends its items until its client closes, and would undo the clean-up.
	client, err := d.server.open(ctx)
	if err != nil {
		return 0, nil, err
	}
	defer client.Close()
	m := market{demo: d}
	if m.shelf, err = stock.New(client, stock.Config{}); err != nil {
		return 0, nil, err
	}
	d.shelfKeys = m.shelf.Keys(demoItem)
	if err := m.shelf.Create(ctx, stock.Item{ID: demoItem}); err != nil {
		return 0, nil, err
	}
	m.sellers, err = d.cast(ctx, demoSellers, roleSeller)
	defer m.sellers.dismiss()
	if err != nil {
		return 0, nil, err
	}

	began := time.Now()
	if _, err := m.sellEveryWay(ctx, 1); err != nil {
		return 0, nil, err
	}
	size = saleSize(min(max(saleTime/time.Since(began), 1), maxRounds))
	fmt.Printf("\n1. %d processes of %d goroutines take %d orders for %d units, in five ways.\n", demoSellers, sellerSize, size.orders(), size.units())
	if outcomes, err = m.sellEveryWay(ctx, size); err != nil {
		return 0, nil, err
	}
	for _, way := range ways {
		sold := len(outcomes[way].Sales)
		fmt.Printf("   %-12s sold %4d %s\n", way, sold, strings.Repeat("#", 20*sold/size.units()))
	}
	return size, outcomes, nil
}

func (m market) sellEveryWay(ctx context.Context, size saleSize) (outcomes map[string]outcome, err error) {
	outcomes = map[string]outcome{}
	for _, way := range ways {
		if outcomes[way], err = m.sell(ctx, cue{way, size}); err != nil {
			return nil, fmt.Errorf("sell with %s: %w", way, err)
		}
	}
	return outcomes, nil
}

// sell stocks up, lets the sellers loose together, and gathers what they report.
func (m market) sell(ctx context.Context, c cue) (o outcome, err error) {
	if c.Way == wayStock {
		err = m.shelf.Restock(ctx, demoItem, rand.Text(), int64(c.Size.units()))
	} else {
		err = m.client.Redis().Set(ctx, m.server.stockKey(), c.Size.units(), 0).Err()
	}
	if err != nil {
		return o, err
	}
	began, parts := time.Now(), make([]takings, len(m.sellers))
	m.sellers.cue(c)
	for i, seller := range m.sellers {
		if err := seller.report(&parts[i]); err != nil {
			return o, err
		}
	}
	o.takings = sumTakings(parts)
	o.took = o.Done.Sub(began)
	if c.Way == wayStock {
		err = m.confirm(ctx, o.Sales)
	}
	return o, err
}

// confirm does what a shop does after payment. It is not timed, as the other ways have no such step.
func (m market) confirm(ctx context.Context, sales []sale) error {
	var group errgroup.Group
	for _, s := range sales {
		group.Go(func() error { return m.shelf.Confirm(ctx, demoItem, s.Order) })
	}
	return group.Wait()
}
