package stock_test

import (
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/stock"
)

func TestGreedyBuyerGetsOneUnitAndNineOthersTheRest(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		a, server := fresh(t, long, config)
		peers := []*peer{a, newPeer(t, server.Addr, long, config)}
		a.create("sku", 10, 1)
		var winners atomic.Int64
		crowd := func(orders []string, buyer func(order string) string, refusal error) {
			together(t, orders, func(order string) error {
				p := peers[int(order[len(order)-1])%2]
				if err := p.try(order, buyer(order), 1); errors.Is(err, refusal) {
					return nil
				} else if err != nil {
					return err
				}
				winners.Add(1)
				return p.Confirm(p.ctx, "sku", order)
			})
		}
		crowd(expect.Numbered("greedy", 100), func(string) string { return "greedy" }, stock.ErrBuyerLimit)
		expect.Equal(t, "winners", winners.Load(), 1)
		crowd(expect.Numbered("other", 200), func(order string) string { return order }, stock.ErrSoldOut)
		expect.Equal(t, "winners", winners.Load(), 10)
		a.wantLevels("sku", 0, 0, 10)
	})
}

func TestLapsedHoldGoesToTheNextBuyerAndStaysLapsed(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		p.create("sku", 2, 1)
		p.reserve("slow") // a longer hold that was taken first must not hide the short one
		p.awaitLapse(p.holdingFor(moment).reserve("a"))
		expect.Nil(t, p.try("again", "a", 1)) // the unit and the allowance are both back

		expect.Is(t, p.Confirm(p.ctx, "sku", "a"), stock.ErrExpired)
		expect.Nil(t, p.Cancel(p.ctx, "sku", "a"))
		expect.Nil(t, p.Cancel(p.ctx, "sku", "a"))
		expect.Is(t, p.try("a", "a", 1), stock.ErrExpired)
		p.wantState("a", stock.Lapsed)
		p.wantLevels("sku", 0, 2, 0)
	})
}

func TestBacklogOfLapsedHoldsIsNeverSoldOut(t *testing.T) {
	t.Parallel()
	const units = 3000 // far more than one script reclaims
	for name, probe := range map[string]func(p *peer, last string){
		"stock":   func(p *peer, _ string) { expect.Nil(t, p.try("big", "big", units)) },
		"levels":  func(p *peer, _ string) { p.wantLevels("sku", units, 0, 0) },
		"confirm": func(p *peer, last string) { expect.Is(t, p.Confirm(p.ctx, "sku", last), stock.ErrExpired) },
		"limit": func(p *peer, _ string) {
			expect.Nil(t, p.Restock(p.ctx, "sku", "more", units))
			expect.Nil(t, p.try("more", "one", units))
		},
	} {
		p, _ := fresh(t, long, stock.Config{})
		p.create("sku", units, units)
		brief := p.holdingFor(700 * time.Millisecond)
		together(t, expect.Numbered(name, units-1), func(order string) error { return brief.try(order, "one", 1) })
		p.awaitLapse(expect.Must(brief.Reserve(p.ctx, stock.Request{Item: "sku", Order: "last", Buyer: "one", Quantity: 1})))
		probe(p, "last")
	}
}

func TestCancelOrRefundThatOvertakesLeavesNothingToTake(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		p.create("sku", 5, 1)
		expect.Nil(t, p.Cancel(p.ctx, "sku", "a"))
		expect.Is(t, p.try("a", "a", 1), stock.ErrCancelled)
		expect.Nil(t, p.Refund(p.ctx, "sku", "b"))
		expect.Is(t, p.try("b", "b", 1), stock.ErrCancelled)

		p.reserve("c")
		expect.Nil(t, p.Refund(p.ctx, "sku", "c"))
		expect.Is(t, p.Confirm(p.ctx, "sku", "c"), stock.ErrCancelled)

		expect.Is(t, p.Confirm(p.ctx, "sku", "d"), stock.ErrNoOrder)
		p.wantLevels("sku", 5, 0, 0)
	})
}

func TestRepeatedOrderGetsTheSameAnswerAfterSellOut(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		a, server := fresh(t, long, config)
		b := newPeer(t, server.Addr, long, config).holdingFor(time.Hour)
		a.create("sku", 1, 0)
		first := a.reserve("o")
		expect.Is(t, b.try("late", "late", 1), stock.ErrSoldOut)
		expect.Equal(t, "the repeat", b.reserve("o"), first)
		b.sell("o", "o")
		expect.Equal(t, "the repeat after the sale", b.reserve("o"), first)
		expect.Equal(t, "the order", expect.Must(b.Order(b.ctx, "sku", "o")), stock.Order{Reservation: first, State: stock.Sold})
		expect.Is(t, b.try("o", "o", 2), stock.ErrConflict)
		expect.Is(t, b.try("o", "thief", 1), stock.ErrConflict)
		a.wantLevels("sku", 0, 0, 1)
	})
}

func TestRefundGivesBackTheUnitAndTheAllowanceOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		p.create("sku", 2, 1)
		p.sell("a", "b")
		expect.Is(t, p.Cancel(p.ctx, "sku", "a"), stock.ErrSold)
		together(t, []string{"a", "a", "a"}, func(order string) error { return p.Refund(p.ctx, "sku", order) })
		p.wantLevels("sku", 1, 0, 1)
		expect.Is(t, p.Confirm(p.ctx, "sku", "a"), stock.ErrCancelled)
		expect.Nil(t, p.try("a2", "a", 1))
		expect.Nil(t, p.Refund(p.ctx, "sku", "a"))
		p.wantLevels("sku", 0, 1, 1)
	})
}

func TestQuantitiesAreExactOrRefused(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		for _, quantity := range []int64{1<<53 + 1, math.MaxInt64, -1} {
			expect.Is(t, p.Create(p.ctx, stock.Item{ID: "sku", Quantity: quantity}), stock.ErrInvalid)
		}
		const big = 1e14 + 1
		p.create("sku", stock.MaxQuantity-1, 2*big)
		for _, quantity := range []int64{1<<53 + 1, math.MaxInt64, 0, -1} {
			expect.Is(t, p.try("o", "b", quantity), stock.ErrInvalid)
			expect.Is(t, p.Restock(p.ctx, "sku", "r", quantity), stock.ErrInvalid)
		}
		expect.Is(t, p.Restock(p.ctx, "sku", "r", 2), stock.ErrInvalid)
		expect.Nil(t, errors.Join(p.Restock(p.ctx, "sku", "r", 1), p.Restock(p.ctx, "sku", "r", 1)))

		expect.Nil(t, errors.Join(p.try("o1", "b", big), p.try("o2", "b", big), p.Confirm(p.ctx, "sku", "o1")))
		expect.Is(t, p.try("o3", "b", 1), stock.ErrBuyerLimit)
		p.wantLevels("sku", stock.MaxQuantity-2*big, big, big)
		expect.Nil(t, p.Cancel(p.ctx, "sku", "o2"))
		expect.Is(t, p.try("o3", "b", big+1), stock.ErrBuyerLimit)
		expect.Nil(t, p.try("o3", "b", big))
	})
}

var oddIDs = []string{
	"a{b}c", "{}x", "}x", "{{x}}", "订单:7", "a:b", "a", "A", "a ", "a+", "a%20", "a\nb", "a\tb", "\x00", "\xff\xfe", "007", "7",
	"epoch", "!again", strings.Repeat("\xff", stock.MaxIDLength),
}

func TestAnyBytesAreAnID(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		together(t, oddIDs, func(item string) error {
			return p.Create(p.ctx, stock.Item{ID: item, Quantity: int64(len(oddIDs)), PerBuyer: 1})
		})
		together(t, oddIDs, func(id string) error { return errors.Join(p.tryCart(cart(id, oddIDs...)), p.Confirm(p.ctx, id, id)) })
		list := expect.Must(p.List(p.ctx))
		expect.Equal(t, "items", len(list), len(oddIDs))
		for _, status := range list {
			expect.Equal(t, "levels", status.Levels, stock.Levels{Sold: int64(len(oddIDs))})
			order := expect.Must(p.Order(p.ctx, status.ID, status.ID))
			expect.Equal(t, "the order", order.Request, stock.Request{Item: status.ID, Order: status.ID, Buyer: status.ID, Quantity: 1})
		}
	})
}

func TestBadArgumentsNameTheirField(t *testing.T) {
	t.Parallel()
	p, _ := fresh(t, long, stock.Config{})
	p.create("sku", 1, 1)
	tooLong, now := strings.Repeat("x", stock.MaxIDLength+1), time.Now()
	for text, err := range map[string]error{
		"Order has 0 bytes":       p.try("", "b", 1),
		"Buyer has 257 bytes":     p.try("o", tooLong, 1),
		"Buyer is empty":          p.try("o", "", 1),
		"the item has 0":          p.Confirm(p.ctx, "", "o"),
		"the order has 257":       p.Cancel(p.ctx, "sku", tooLong),
		"restock's id has 0":      p.Restock(p.ctx, "sku", "", 1),
		"Item.ID":                 p.Create(p.ctx, stock.Item{}),
		"Item.PerBuyer":           p.Create(p.ctx, stock.Item{ID: "x", PerBuyer: -1}),
		"Item.Retention":          p.Create(p.ctx, stock.Item{ID: "x", Retention: -1}),
		"is not after Opens":      p.Create(p.ctx, stock.Item{ID: "x", Opens: now, Closes: now}),
		"from 1970 to 2199":       p.Reschedule(p.ctx, "sku", time.Time{}, now.AddDate(500, 0, 0)),
		`"x" is given twice`:      p.CreateAll(p.ctx, []stock.Item{{ID: "x"}, {ID: "x"}}),
		"Cart.Lines has 0":        p.tryCart(cart("o")),
		"Cart.Lines has 101":      p.tryCart(cart("o", expect.Numbered("i", 101)...)),
		`has item "sku" twice`:    p.tryCart(cart("o", "sku", "sku")),
		"more than the quantity ": p.Resume(p.ctx, stock.Item{ID: "sku", Quantity: 1}, 2),
	} {
		expect.Is(t, err, stock.ErrInvalid)
		expect.Text(t, err, text)
	}
	p.wantLevels("sku", 1, 0, 0)
	_, err := stock.New(p.client, stock.Config{HoldFor: -1})
	expect.Text(t, err, "Config.HoldFor")
}
