package stock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/micros"
)

// Reserve holds units for an order, until Confirm, Cancel, or the end of Config.HoldFor.
//
// It fails with ErrSoldOut, ErrBuyerLimit, ErrNotOpen or ErrEnded, and then nothing is recorded. Repeating an accepted order
// gives the same reservation, also after the item has sold out; if it has since lapsed or been cancelled, the error is
// ErrExpired or ErrCancelled. The same order with another buyer or quantity is an ErrConflict.
func (s *Shelf) Reserve(ctx context.Context, request Request) (Reservation, error) {
	if err := request.validate(); err != nil {
		return Reservation{}, err
	}
	lines, err := s.do(ctx, verbReserve, request.line(""))
	if err != nil {
		return Reservation{}, err
	}
	return request.outcome(lines[0], "")
}

// ReserveCart is Reserve for several items, all or nothing. It returns a reservation for each line, in the cart's order, and
// a refusal names the item. Confirm and Cancel, given any of the items, act on the whole cart.
func (s *Shelf) ReserveCart(ctx context.Context, cart Cart) ([]Reservation, error) {
	requests, items, err := cart.requests()
	if err != nil {
		return nil, err
	}
	lines := make([]line, len(requests))
	for i, request := range requests {
		lines[i] = request.line(items)
	}
	if lines, err = s.do(ctx, verbReserve, lines...); err != nil {
		return nil, err
	}
	reservations := make([]Reservation, len(lines))
	for i, l := range lines {
		if l.answer == "" {
			continue // another line says why
		}
		if reservations[i], err = requests[i].outcome(l, items); err != nil {
			return nil, fmt.Errorf("%w (item %q)", err, l.item)
		}
	}
	if i := slices.IndexFunc(lines, func(l line) bool { return l.answer == "" }); i >= 0 {
		return nil, s.partialCart(ctx, lines, items, fmt.Sprintf("order %q has no line of item %q", cart.Order, lines[i].item))
	}
	return reservations, nil
}

// partialCart explains an order that exists for only some of a cart's items. If it is this very cart, Redis has lost the other
// lines, and the rest is given back.
func (s *Shelf) partialCart(ctx context.Context, lines []line, items, lack string) error {
	if !slices.ContainsFunc(lines, func(l line) bool { r, _ := l.record(); return r.cart == items }) {
		return fmt.Errorf("%w: %s, and exists with other items", ErrConflict, lack)
	}
	for i := range lines {
		lines[i].text = items
	}
	_, err := s.do(ctx, verbLapse, lines...)
	return cmp.Or(err, fmt.Errorf("%w: %s, which Redis has lost", ErrExpired, lack))
}

// requests returns a request for each line, and the cart's items as its records name them. A single line is a plain order.
func (c Cart) requests() (requests []Request, items string, err error) {
	if len(c.Lines) == 0 || len(c.Lines) > MaxCartLines {
		return nil, "", fmt.Errorf("%w: Cart.Lines has %d lines; use 1 to %d", ErrInvalid, len(c.Lines), MaxCartLines)
	}
	var escaped []string
	for _, l := range c.Lines {
		request := Request{Item: l.Item, Order: c.Order, Buyer: c.Buyer, Quantity: l.Quantity}
		if err := request.validate(); err != nil {
			return nil, "", err
		}
		if slices.Contains(escaped, escape(l.Item)) {
			return nil, "", fmt.Errorf("%w: Cart.Lines has item %q twice; add up its quantities", ErrInvalid, l.Item)
		}
		requests, escaped = append(requests, request), append(escaped, escape(l.Item))
	}
	if len(escaped) > 1 {
		slices.Sort(escaped)
		items = strings.Join(escaped, " ")
	}
	return requests, items, nil
}

func (r Request) validate() error {
	return cmp.Or(checkID("Item", r.Item), checkID("Order", r.Order), checkID("Buyer", cmp.Or(r.Buyer, "nobody")),
		checkQuantity("Quantity", r.Quantity, 1))
}

func (r Request) line(cart string) line {
	return line{item: r.Item, field: orderField + escape(r.Order), text: recordEnd(r.Quantity, escape(r.Buyer), cart)}
}

// outcome reads an answer of lua/reserve.lua.
func (r Request) outcome(l line, cart string) (Reservation, error) {
	switch l.answer {
	case "!soldout":
		return Reservation{}, ErrSoldOut
	case "!limit":
		return Reservation{}, ErrBuyerLimit
	case "!early":
		return Reservation{}, ErrNotOpen
	case "!late":
		return Reservation{}, ErrEnded
	case "!mixed":
		return Reservation{}, fmt.Errorf("%w: only some of the cart's items record their sales in a store", ErrStoreMismatch)
	case "!anonymous":
		return Reservation{}, fmt.Errorf("%w: Buyer is empty, and item %q has a limit per buyer", ErrInvalid, r.Item)
	}
	var deadline int64
	if len(l.answer) == recordStart && numbers(l.answer[1:], &deadline) {
		return Reservation{r, micros.Time(deadline)}, nil
	}

	earlier, err := l.record()
	if err != nil {
		return Reservation{}, err
	}
	reservation := earlier.reservation(r.Item, r.Order)
	otherCart := earlier.cart != cart && earlier.state() == Reserved // a settled line has no cart
	if earlier.quantity != 0 && (reservation.Request != r || otherCart) {
		return Reservation{}, fmt.Errorf("%w: order %q exists with another buyer, quantity or cart", ErrConflict, r.Order)
	}
	if err := earlier.ended(); err != nil {
		return Reservation{}, err
	}
	return reservation, nil
}
