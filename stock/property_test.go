package stock_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/stock"
)

type orderKey struct{ item, order string }

type modelOrder struct {
	buyer    string
	quantity int64
	state    stock.State
	cart     []string // its items, in order
}

// model is stock as the docs describe it.
type model struct {
	items    map[string]*stock.Item
	orders   map[orderKey]*modelOrder
	restocks map[orderKey]int64
}

// units adds up an item's orders in the given states, of one buyer or of all.
func (m *model) units(item, buyer string, states ...stock.State) (sum int64) {
	for key, o := range m.orders {
		if key.item == item && (buyer == "" || o.buyer == buyer) && slices.Contains(states, o.state) {
			sum += o.quantity
		}
	}
	return sum
}

func (m *model) levels(item string) stock.Levels {
	held, sold := m.units(item, "", stock.Reserved), m.units(item, "", stock.Sold)
	return stock.Levels{Free: m.items[item].Quantity - held - sold, Held: held, Sold: sold}
}

var endings = map[stock.State]error{stock.Lapsed: stock.ErrExpired, stock.Cancelled: stock.ErrCancelled, stock.Refunded: stock.ErrCancelled}

// reserve returns the errors that the cart may get, or none.
func (m *model) reserve(c stock.Cart, state stock.State) (refusals []error) {
	var items []string
	for _, l := range c.Lines {
		items = append(items, l.Item)
	}
	slices.Sort(items)
	existing := 0
	for _, l := range c.Lines {
		o, limit := m.orders[orderKey{l.Item, c.Order}], m.items[l.Item].PerBuyer
		switch {
		case o == nil && limit > 0 && m.units(l.Item, c.Buyer, stock.Reserved, stock.Sold)+l.Quantity > limit:
			refusals = append(refusals, stock.ErrBuyerLimit)
		case o == nil && l.Quantity > m.levels(l.Item).Free:
			refusals = append(refusals, stock.ErrSoldOut)
		case o == nil:
			continue
		case o.quantity > 0 && (o.buyer != c.Buyer || o.quantity != l.Quantity):
			refusals = append(refusals, stock.ErrConflict)
		case endings[o.state] != nil:
			refusals = append(refusals, endings[o.state], stock.ErrConflict)
		case !slices.Equal(o.cart, items) && o.state == stock.Reserved:
			refusals = append(refusals, stock.ErrConflict)
		}
		existing++
	}
	if refusals == nil && existing > 0 && existing < len(c.Lines) {
		return []error{stock.ErrConflict}
	}
	if existing == 0 {
		for _, l := range c.Lines {
			m.orders[orderKey{l.Item, c.Order}] = &modelOrder{c.Buyer, l.Quantity, state, items}
		}
	}
	return refusals
}

func (m *model) moveCart(key orderKey, to stock.State) {
	if o := m.orders[key]; o.state == stock.Reserved {
		for _, item := range o.cart {
			m.orders[orderKey{item, key.order}].state = to
		}
	}
}

func (m *model) confirm(key orderKey) error {
	if m.orders[key] == nil {
		return stock.ErrNoOrder
	}
	m.moveCart(key, stock.Sold)
	return endings[m.orders[key].state]
}

func (m *model) cancel(key orderKey) error {
	if m.orders[key] == nil {
		m.orders[key] = &modelOrder{state: stock.Cancelled}
	}
	if m.moveCart(key, stock.Cancelled); m.orders[key].state == stock.Sold {
		return stock.ErrSold
	}
	return nil
}

// forget is the loss of all of Redis, after which the store has the sales.
func (m *model) forget() {
	maps.DeleteFunc(m.orders, func(_ orderKey, o *modelOrder) bool {
		return o.state != stock.Sold && o.state != stock.Refunded
	})
}

func wantOneOf(t *rapid.T, err error, wanted ...error) {
	if len(wanted) == 0 {
		wanted = []error{nil}
	}
	if !slices.ContainsFunc(wanted, func(want error) bool { return errors.Is(err, want) }) {
		t.Fatalf("got %v, want one of %v", err, wanted)
	}
}

func TestAgainstAModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		expect.Nil(t, flag.Set("rapid.seed", "1"))
	}
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		brief, runs := p.holdingFor(moment), 0
		rapid.Check(t, func(t *rapid.T) {
			runs++
			items := []string{fmt.Sprint("a", runs), fmt.Sprint("b", runs)}
			m := &model{map[string]*stock.Item{}, map[orderKey]*modelOrder{}, map[orderKey]int64{}}
			for _, id := range items {
				m.items[id] = &stock.Item{ID: id, Quantity: rapid.Int64Range(0, 8).Draw(t, "units"), PerBuyer: rapid.Int64Range(0, 3).Draw(t, "limit")}
				wantOneOf(t, p.Create(p.ctx, *m.items[id]))
			}
			key := func(t *rapid.T) orderKey {
				return orderKey{rapid.SampledFrom(items).Draw(t, "item"), rapid.SampledFrom(expect.Numbered("o", 8)).Draw(t, "order")}
			}
			reserve := func(p *peer, state stock.State) func(*rapid.T) {
				return func(t *rapid.T) {
					c := stock.Cart{Order: key(t).order, Buyer: rapid.SampledFrom([]string{"x", "y"}).Draw(t, "buyer")}
					for _, item := range rapid.SliceOfNDistinct(rapid.SampledFrom(items), 1, 2, rapid.ID).Draw(t, "items") {
						c.Lines = append(c.Lines, stock.Line{Item: item, Quantity: rapid.Int64Range(1, 2).Draw(t, "quantity")})
					}
					isNew := m.orders[orderKey{c.Lines[0].Item, c.Order}] == nil
					reservations, err := p.ReserveCart(p.ctx, c)
					wantOneOf(t, err, m.reserve(c, state)...)
					if err == nil && isNew && state == stock.Lapsed {
						p.awaitLapse(reservations[0])
					}
				}
			}
			confirm := func(t *rapid.T) { k := key(t); wantOneOf(t, p.Confirm(p.ctx, k.item, k.order), m.confirm(k)) }
			actions := map[string]func(*rapid.T){
				"reserve": reserve(p, stock.Reserved), "reserve more": reserve(p, stock.Reserved), "lapse": reserve(brief, stock.Lapsed),
				"confirm": confirm, "confirm more": confirm,
				"cancel": func(t *rapid.T) { k := key(t); wantOneOf(t, p.Cancel(p.ctx, k.item, k.order), m.cancel(k)) },
				"refund": func(t *rapid.T) {
					k := key(t)
					wantOneOf(t, p.Refund(p.ctx, k.item, k.order))
					if m.cancel(k) != nil {
						m.orders[k].state = stock.Refunded
					}
				},
				"restock": func(t *rapid.T) {
					k, quantity := key(t), rapid.Int64Range(1, 2).Draw(t, "quantity")
					if m.restocks[k] == 0 {
						m.restocks[k], m.items[k.item].Quantity = quantity, m.items[k.item].Quantity+quantity
					}
					wantOneOf(t, p.Restock(p.ctx, k.item, k.order, quantity), map[bool]error{true: stock.ErrConflict}[m.restocks[k] != quantity])
				},
				"": func(t *rapid.T) {
					k := key(t)
					if levels := expect.Must(p.Levels(p.ctx, k.item)); levels != m.levels(k.item) {
						t.Fatalf("levels of %s: got %+v, want %+v", k.item, levels, m.levels(k.item))
					}
					order, err := p.Order(p.ctx, k.item, k.order)
					if o := m.orders[k]; o == nil {
						wantOneOf(t, err, stock.ErrNoOrder)
					} else if order.State != o.state || order.Buyer != o.buyer || order.Quantity != o.quantity {
						t.Fatalf("got %+v, %v, want %+v", order, err, o)
					}
				},
			}
			if config.Store != nil {
				actions["lose or reconcile"] = func(t *rapid.T) {
					if rapid.Bool().Draw(t, "lose") {
						server.Do("FLUSHALL")
						m.forget()
						return
					}
					item := key(t).item
					expect.Must(p.Levels(p.ctx, item)) // which rebuilds it if need be
					if report, err := p.Reconcile(p.ctx, item); err != nil || report.Count > 0 {
						t.Fatalf("got %+v, %v", report, err)
					}
				}
			}
			t.Repeat(actions)
		})
	})
}
