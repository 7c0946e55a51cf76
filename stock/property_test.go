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
	"github.com/redlatch/redlatch/internal/redistest"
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

// machine has an action of rapid's in each exported method.
type machine struct {
	*model
	p, brief *peer
	server   *redistest.Server
	ids      []string
}

func (m *machine) key(t *rapid.T) orderKey {
	return orderKey{rapid.SampledFrom(m.ids).Draw(t, "item"), rapid.SampledFrom(expect.Numbered("o", 8)).Draw(t, "order")}
}

func (m *machine) order(t *rapid.T, p *peer, state stock.State) {
	c := stock.Cart{Order: m.key(t).order, Buyer: rapid.SampledFrom([]string{"x", "y"}).Draw(t, "buyer")}
	for _, item := range rapid.SliceOfNDistinct(rapid.SampledFrom(m.ids), 1, 2, rapid.ID).Draw(t, "items") {
		c.Lines = append(c.Lines, stock.Line{Item: item, Quantity: rapid.Int64Range(1, 2).Draw(t, "quantity")})
	}
	isNew := m.orders[orderKey{c.Lines[0].Item, c.Order}] == nil
	reservations, err := p.ReserveCart(p.ctx, c)
	wantOneOf(t, err, m.reserve(c, state)...)
	if err == nil && isNew && state == stock.Lapsed {
		p.awaitLapse(reservations[0])
	}
}

func (m *machine) Reserve(t *rapid.T)         { m.order(t, m.p, stock.Reserved) }
func (m *machine) ReserveMore(t *rapid.T)     { m.Reserve(t) }
func (m *machine) ReserveAndLapse(t *rapid.T) { m.order(t, m.brief, stock.Lapsed) }
func (m *machine) ConfirmMore(t *rapid.T)     { m.Confirm(t) }

func (m *machine) Confirm(t *rapid.T) {
	k := m.key(t)
	wantOneOf(t, m.p.Confirm(m.p.ctx, k.item, k.order), m.confirm(k))
}

func (m *machine) Cancel(t *rapid.T) {
	k := m.key(t)
	wantOneOf(t, m.p.Cancel(m.p.ctx, k.item, k.order), m.cancel(k))
}

func (m *machine) Refund(t *rapid.T) {
	k := m.key(t)
	wantOneOf(t, m.p.Refund(m.p.ctx, k.item, k.order))
	if m.cancel(k) != nil {
		m.orders[k].state = stock.Refunded
	}
}

func (m *machine) Restock(t *rapid.T) {
	k, quantity := m.key(t), rapid.Int64Range(1, 2).Draw(t, "quantity")
	if m.restocks[k] == 0 {
		m.restocks[k], m.items[k.item].Quantity = quantity, m.items[k.item].Quantity+quantity
	}
	wantOneOf(t, m.p.Restock(m.p.ctx, k.item, k.order, quantity), map[bool]error{true: stock.ErrConflict}[m.restocks[k] != quantity])
}

func (m *machine) LoseOrReconcile(t *rapid.T) {
	switch item := m.key(t).item; {
	case m.p.config.Store == nil:
	case rapid.Bool().Draw(t, "lose"):
		m.server.Do("FLUSHALL")
		m.forget()
	default:
		expect.Must(m.p.Levels(m.p.ctx, item)) // which rebuilds it if need be
		if report, err := m.p.Reconcile(m.p.ctx, item); err != nil || report.Count > 0 {
			t.Fatalf("got %+v, %v", report, err)
		}
	}
}

// Check runs after each action.
func (m *machine) Check(t *rapid.T) {
	k := m.key(t)
	if levels := expect.Must(m.p.Levels(m.p.ctx, k.item)); levels != m.levels(k.item) {
		t.Fatalf("levels of %s: got %+v, want %+v", k.item, levels, m.levels(k.item))
	}
	order, err := m.p.Order(m.p.ctx, k.item, k.order)
	if o := m.orders[k]; o == nil {
		wantOneOf(t, err, stock.ErrNoOrder)
	} else if order.State != o.state || order.Buyer != o.buyer || order.Quantity != o.quantity {
		t.Fatalf("got %+v, %v, want %+v", order, err, o)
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
			m := &machine{
				&model{map[string]*stock.Item{}, map[orderKey]*modelOrder{}, map[orderKey]int64{}},
				p, brief, server, []string{fmt.Sprint("a", runs), fmt.Sprint("b", runs)},
			}
			for _, id := range m.ids {
				m.items[id] = &stock.Item{ID: id, Quantity: rapid.Int64Range(0, 8).Draw(t, "units"), PerBuyer: rapid.Int64Range(0, 3).Draw(t, "limit")}
				wantOneOf(t, p.Create(p.ctx, *m.items[id]))
			}
			t.Repeat(rapid.StateMachineActions(m))
		})
	})
}
