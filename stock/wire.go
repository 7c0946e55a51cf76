package stock

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/micros"
)

// The first letters of an item's fields.
const orderField, buyerField, restockField = "o", "b", "r"

// recordStart is the length of a record's state and deadline.
const recordStart = 17

var errReply = errors.New("stock: Redis sent a reply that this release cannot read")

var states = map[byte]State{'h': Reserved, 'p': Confirming, 's': Sold, 'c': Cancelled, 'x': Lapsed, 'u': Refunding, 'r': Refunded}

// escape leaves no space, tab or newline in an id, so that those can separate.
func escape(id string) string { return url.QueryEscape(id) }

func unescape(text string) string {
	id, _ := url.QueryUnescape(text) // what escape wrote
	return id
}

// numbers parses words into the given places, and reports whether there was just one for each.
func numbers(text string, into ...*int64) bool {
	for _, n := range into {
		var word string
		var err error
		word, text, _ = strings.Cut(text, " ")
		if *n, err = strconv.ParseInt(word, 10, 64); err != nil {
			return false
		}
	}
	return text == ""
}

// record is an order as lua/orders.lua stores it. The zero value is an absent one.
type record struct {
	letter             byte
	deadline, quantity int64
	buyer              string // its field
	cart               string // the escaped items, in order, or empty
}

func parseRecord(text string) (r record, ok bool) {
	if text == "" {
		return r, true
	}
	head, rest, found := strings.Cut(text[1:], " "+buyerField)
	r.letter = text[0]
	r.buyer, r.cart, _ = strings.Cut(text[len(text)-len(rest)-1:], " ")
	return r, found && r.state() != "" && numbers(head, &r.deadline, &r.quantity)
}

func recordOf(sale Sale) record {
	r := record{letter: 's', deadline: micros.Of(sale.Expires), quantity: sale.Quantity, buyer: buyerField + escape(sale.Buyer)}
	if sale.Refunded {
		r.letter = 'r'
	}
	return r
}

func (r record) state() State { return states[r.letter] }

func (r record) String() string {
	return fmt.Sprintf("%c%016d%s", r.letter, r.deadline, recordEnd(r.quantity, r.buyer[1:], r.cart))
}

// recordEnd is what follows a record's deadline.
func recordEnd(quantity int64, escapedBuyer, cart string) string {
	text := " " + strconv.FormatInt(quantity, 10) + " " + buyerField + escapedBuyer
	if cart != "" {
		text += " " + cart
	}
	return text
}

func (r record) reservation(item, order string) Reservation {
	return Reservation{Request{item, order, unescape(r.buyer[1:]), r.quantity}, micros.Time(r.deadline)}
}

// terms is the part of an item that only its owner changes.
type terms struct{ revision, quantity, perBuyer, opens, closes, retention, first int64 }

func termsOf(item StoredItem) terms {
	return terms{item.Revision, item.Quantity, item.PerBuyer, micros.Of(item.Opens), micros.Of(item.Closes), item.Retention.Microseconds(), item.FirstQuantity}
}

func (t terms) String() string {
	return fmt.Sprintf("%d %d %d %d %d %d %d", t.revision, t.quantity, t.perBuyer, t.opens, t.closes, t.retention, t.first)
}

func (t terms) levels(held, sold int64) Levels {
	return Levels{Free: max(t.quantity-held-sold, 0), Held: held, Sold: sold}
}

// The statuses of lua/item.lua.
const (
	absent, foreign, stopped = "absent", "foreign", "stopped"
	claimed, unstored, live  = "claimed", "unstored", "live"
)

// report is an item as a script left it; lua/item.lua explains the parts.
type report struct {
	status, flags                                    string
	clock, now, due, held, sold, pending, generation int64
	terms
	unsettled string
}

func parseReport(text string) (*report, bool) {
	r := &report{}
	text, r.unsettled, _ = strings.Cut(text, "\n")
	r.status, text, _ = strings.Cut(text, " ")
	r.flags, text, _ = strings.Cut(text, " ")
	return r, numbers(text, &r.clock, &r.now, &r.due, &r.held, &r.sold, &r.pending, &r.generation,
		&r.revision, &r.quantity, &r.perBuyer, &r.opens, &r.closes, &r.retention, &r.first)
}

func (r *report) blind() bool       { return strings.Contains(r.flags, "b") }
func (r *report) overdue() bool     { return strings.Contains(r.flags, "o") }
func (r *report) announces() bool   { return strings.Contains(r.flags, "q") }
func (r *report) hasEvents() bool   { return strings.Contains(r.flags, "e") }
func (r *report) deliverable() bool { return strings.Contains(r.flags, "d") }

func (r *report) levels() Levels { return r.terms.levels(r.held, r.sold) }

// retired reports whether the item went with its retention. The report then has its terms.
func (r *report) retired() bool { return r.status == absent && r.revision != 0 }

// finished reports whether the item's retention is over.
func (r *report) finished() bool { return r.closes != 0 && r.now >= r.closes+r.retention }
