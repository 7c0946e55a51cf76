package stock

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// plan works out what an item's hash should hold, from its records and never from its counts. So a plan that was half carried
// out does no harm to the next.
type plan struct {
	terms  terms
	orders map[string]string // those in Redis that no sale has accounted for yet

	held, sold int64
	bought     map[string]int64 // by the buyer's field
	sales      int
	events     bool     // a sale was made with them
	patch      []string // fields and values
	pending    []string // the fields of the orders that wait for the store
	inFlight   bool     // Redis had such orders already

	differences []Difference // the first ones
	count       int
}

func newPlan(t terms, orders map[string]string) *plan {
	return &plan{terms: t, orders: orders, bought: map[string]int64{}}
}

func (p *plan) differ(subject, redis, store string) {
	if p.count++; p.count <= MaxDifferences {
		p.differences = append(p.differences, Difference{subject, redis, store})
	}
}

func (p *plan) compare(subject string, redis, store int64) {
	if redis != store {
		p.differ(subject, strconv.FormatInt(redis, 10), strconv.FormatInt(store, 10))
	}
}

// addSale takes the store's word for an order, except that a refund under way goes on.
func (p *plan) addSale(sale Sale) {
	field, want := orderField+escape(sale.Order), recordOf(sale)
	have, ok := parseRecord(p.orders[field])
	delete(p.orders, field)
	p.sales++
	p.events = p.events || sale.Events
	same := ok && have.quantity == want.quantity && have.buyer == want.buyer
	if same {
		want.deadline = have.deadline
	}
	switch change := string([]byte{have.letter, want.letter}); {
	case same && change == "us":
		want = have
	case same && (have == want || change == "ps" || change == "ur"):
	default:
		p.differ(orderSubject(field), describe(have, ok), describe(want, true))
	}
	p.place(field, have, want)
}

// addRest gives what stock is left to the orders that only Redis has: sales first, then holds by age, and lapsed
// ones last. With a store, such a
// sale is committed again.
func (p *plan) addRest(stored bool, now int64) {
	type order struct {
		field string
		record
	}
	var rest []order
	for field, text := range p.orders {
		r, ok := parseRecord(text)
		if !ok {
			p.differ(orderSubject(field), describe(r, ok), describe(record{}, true))
			p.patch = append(p.patch, field, record{letter: 'x', buyer: buyerField}.String())
		} else if r.ended() == nil || r.state() == Refunding {
			rest = append(rest, order{field, r})
		}
	}
	rank := func(o order) int {
		if o.state() == Reserved && o.deadline <= now {
			return -1
		}
		return strings.IndexByte("hpus", o.letter)
	}
	slices.SortFunc(rest, func(a, b order) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.field, b.field))
	})
	for _, o := range rest {
		want := o.record
		switch fits := p.fits(want); {
		case !stored && want.state() == Sold:
		case !fits && want.state() == Refunding:
			want.letter = 'r'
		case !fits:
			want.letter, want.cart = 'x', ""
		case want.state() == Sold:
			want.letter = 'p'
		}
		if want != o.record {
			p.differ(orderSubject(o.field), describe(o.record, true), describe(record{}, true))
		}
		p.place(o.field, o.record, want)
	}
}

func (p *plan) fits(r record) bool {
	return p.held+p.sold+r.quantity <= p.terms.quantity && (p.terms.perBuyer == 0 || p.bought[r.buyer]+r.quantity <= p.terms.perBuyer)
}

// place counts an order's units, and patches its record if that has changed.
func (p *plan) place(field string, have, want record) {
	if want != have {
		p.patch = append(p.patch, field, want.String())
	}
	p.inFlight = p.inFlight || have.state() == Confirming || have.state() == Refunding
	switch want.state() {
	case Reserved, Confirming:
		p.held += want.quantity
	case Sold, Refunding:
		p.sold += want.quantity
	default:
		return
	}
	if want.state() == Confirming || want.state() == Refunding {
		p.pending = append(p.pending, field)
	}
	if p.terms.perBuyer > 0 {
		p.bought[want.buyer] += want.quantity
	}
}

// addBuyers patches the buyers' counts. It returns how many were wrong.
func (p *plan) addBuyers(counts map[string]string) (wrong int) {
	for field := range counts {
		p.bought[field] += 0
	}
	for field, units := range p.bought {
		if text := strconv.FormatInt(units, 10); cmp.Or(counts[field], "0") != text {
			p.patch = append(p.patch, field, text)
			wrong++
		}
	}
	return wrong
}

func orderSubject(field string) string { return fmt.Sprintf("order %q", unescape(field[1:])) }

func describe(r record, ok bool) string {
	switch {
	case !ok:
		return "damaged"
	case r.letter == 0:
		return "absent"
	}
	return fmt.Sprintf("%s, %d for %q", r.state(), r.quantity, unescape(r.buyer[1:]))
}
