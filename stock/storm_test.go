package stock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
)

// flakyStore fails every so many commits, before or after they happen.
type flakyStore struct {
	stock.Store
	calls atomic.Int64
}

func (s *flakyStore) Record(ctx context.Context, groups [][]stock.Sale) ([]bool, error) {
	call := s.calls.Add(1)
	if call%11 == 0 {
		return nil, errDown
	}
	accepted, err := s.Store.Record(ctx, groups)
	if call%7 == 0 {
		return nil, errDown
	}
	return accepted, err
}

// insist repeats a call until it has an outcome.
func insist(call func() error) error {
	for {
		if err := call(); !errors.Is(err, stock.ErrStoreFailed) && !errors.Is(err, redlatch.ErrUnavailable) {
			return err
		}
	}
}

// shopping makes one order, and returns the items that the buyer was told are sold, and those refunded.
func shopping(p *peer, random *rand.Rand, order string, items []string) (sold, refunded []string, err error) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	items = items[:1+random.IntN(len(items))]
	c := cart(order, items...)
	c.Buyer = fmt.Sprint("buyer", random.IntN(300))
	if err := insist(func() error { return p.tryCart(c) }); err != nil {
		return nil, nil, unless(err, stock.ErrSoldOut, stock.ErrBuyerLimit, stock.ErrExpired)
	}
	if random.IntN(5) == 0 {
		return nil, nil, insist(func() error { return p.Cancel(p.ctx, items[0], order) })
	}
	if err := insist(func() error { return p.Confirm(p.ctx, items[0], order) }); err != nil {
		return nil, nil, unless(err, stock.ErrExpired, stock.ErrNoOrder)
	}
	if random.IntN(3) == 0 {
		return items[1:], items[:1], insist(func() error { return p.Refund(p.ctx, items[0], order) })
	}
	return items, nil, nil
}

func unless(err error, expected ...error) error {
	if slices.ContainsFunc(expected, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}

func TestStoreHasJustWhatBuyersWereToldThroughLossesAndFailures(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) {
		const buyers, orders, units = 24, 25, 200
		items, store := []string{"a", "b", "c"}, &flakyStore{Store: newStore(t, d)}
		first, server := fresh(t, long, stock.Config{Store: store})
		peers := []*peer{first, newPeer(t, server.Addr, long, stock.Config{Store: store})}
		for _, item := range items {
			first.create(item, units, 2)
		}

		var told sync.Map // orderKey: refunded
		var count atomic.Int64
		var crowd sync.WaitGroup
		for buyer := range uint64(buyers) {
			crowd.Go(func() {
				p, random := peers[buyer%2], rand.New(rand.NewPCG(1, buyer))
				for range orders {
					n := count.Add(1)
					if item := items[random.IntN(len(items))]; n%40 == 0 {
						server.Admin.Del(p.ctx, keys.Item(item))
					} else if n%100 == 50 {
						_, _ = p.Reconcile(p.ctx, item) // which may meet a failure of the store
					}
					order := fmt.Sprint("o", n)
					sold, refunded, err := shopping(p, random, order, slices.Clone(items))
					if err != nil {
						t.Errorf("%s: %v", order, err)
					}
					for _, item := range slices.Concat(sold, refunded) {
						told.Store(orderKey{item, order}, slices.Contains(refunded, item))
					}
				}
			})
		}
		crowd.Wait()

		for _, item := range items {
			wantAsTold(first, item, &told)
			expect.Equal(t, "a real sale", sales(t, store, item) > units/4, true)
		}
		for key := range told.Range {
			t.Errorf("the store lacks %v", key)
		}
	})
}

// wantAsTold takes each of an item's sales out of told.
func wantAsTold(p *peer, item string, told *sync.Map) {
	t, store := p.t, p.config.Store
	for sale, err := range store.Sales(p.ctx, item) {
		expect.Nil(t, err)
		if refunded, ok := told.LoadAndDelete(orderKey{item, sale.Order}); !ok || refunded != sale.Refunded {
			t.Errorf("the store has %+v, and the buyer was told otherwise", sale)
		}
		// A line is left to tending, which is off here, if its cart was found sold through an item that was rebuilt.
		if p.state(item, sale.Order) == stock.Confirming {
			expect.Nil(t, insist(func() error { return p.Confirm(p.ctx, item, sale.Order) }))
		}
	}
	expect.Equal(t, "sold in Redis", expect.Must(p.Levels(p.ctx, item)).Sold, sales(t, store, item))
	p.wantAgreement(item)
}
