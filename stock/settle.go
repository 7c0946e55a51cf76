package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// mostRefusals bounds the rebuilds that one call causes. Each follows a commit that the store refused.
const mostRefusals = 5

// Confirm turns an order's hold into a sale. With a Store, it returns nil only once that has committed.
//
// It fails with ErrExpired, ErrCancelled or ErrNoOrder, which say that the order is not sold: give the buyer's money back.
// After an ErrUnknownOutcome the order may still become sold without another call.
func (s *Shelf) Confirm(ctx context.Context, item, order string) error {
	r, err := s.settle(ctx, verbConfirm, item, order)
	if err == nil && r.letter == 0 {
		return ErrNoOrder
	}
	return cmp.Or(err, r.ended())
}

// Cancel gives back an order's hold, and the buyer's allowance. An order that has already lapsed, or been cancelled or
// refunded, is no error. One that is not known yet is recorded as cancelled, so that a late Reserve takes nothing. A
// confirmed order gives ErrSold.
func (s *Shelf) Cancel(ctx context.Context, item, order string) error {
	r, err := s.settle(ctx, verbCancel, item, order)
	if err == nil && r.state() == Sold {
		return ErrSold
	}
	return err
}

// Refund puts a sale's units back on sale, and gives back the buyer's allowance. Of a cart, it refunds only the given item.
// With a Store, it returns nil only once that has committed. An order that is not sold is cancelled, so that a Confirm which
// was overtaken fails.
func (s *Shelf) Refund(ctx context.Context, item, order string) error {
	for {
		r, err := s.settle(ctx, verbRefund, item, order)
		if err != nil || r.ended() != nil {
			return err
		}
		if err := s.Cancel(ctx, item, order); !errors.Is(err, ErrSold) {
			return err
		}
	}
}

// Order looks up an order, or fails with ErrNoOrder.
func (s *Shelf) Order(ctx context.Context, item, order string) (Order, error) {
	_, r, err := s.apply(ctx, verbLook, item, order)
	switch {
	case err != nil:
		return Order{}, err
	case r.letter == 0:
		return Order{}, ErrNoOrder
	}
	return Order{r.reservation(item, order), r.state()}, nil
}

// settle applies a verb, and sees a sale or refund that is under way through the store, whoever began it.
func (s *Shelf) settle(ctx context.Context, v *verb, item, order string) (record, error) {
	doubt := false
	for range mostRefusals {
		lines, r, err := s.apply(ctx, v, item, order)
		if r.state() == Confirming && v != verbConfirm { // for the rest of its cart
			lines, r, err = s.apply(ctx, verbConfirm, item, order)
		}
		final := true
		switch state := r.state(); {
		case err != nil:
		case state == Confirming || state == Refunding:
			doubt = true
			final, err = s.commit(ctx, lines, order, state)
			r.letter = committed[state]
		case state != Sold && state != Refunded && (v == verbConfirm || v == verbRefund):
			final, err = s.current(ctx, lines) // or the store may have a sale that this copy has never heard of
		}
		switch {
		case err != nil && doubt:
			return record{}, inDoubt(err)
		case err != nil || final:
			return r, err
		}
	}
	return record{}, inDoubt(fmt.Errorf("%w: it keeps refusing order %q of item %q; see that only one Redis and prefix use it", ErrStoreFailed, order, item))
}

var committed = map[State]byte{Confirming: 's', Refunding: 'r'}

// apply does a verb on an order, and on the rest of its cart where that must move with it. It returns the item's own record.
func (s *Shelf) apply(ctx context.Context, v *verb, item, order string) ([]line, record, error) {
	if err := cmp.Or(checkID("the item", item), checkID("the order", order)); err != nil {
		return nil, record{}, err
	}
	field := orderField + escape(order)
	lines, err := s.do(ctx, v, line{item: item, field: field})
	if err != nil {
		return nil, record{}, err
	}
	r, err := lines[0].record()
	held := r.state() == Reserved || r.state() == Confirming
	if err != nil || r.cart == "" || !held || v != verbConfirm && v != verbCancel {
		return lines, r, err
	}

	var cart []line
	for escaped := range strings.FieldsSeq(r.cart) {
		cart = append(cart, line{item: unescape(escaped), field: field, text: r.cart})
	}
	own := slices.IndexFunc(cart, func(l line) bool { return l.item == item })
	if own < 0 {
		return nil, record{}, errReply
	}
	report := lines[0].report
	if lines, err = s.do(ctx, v, cart...); errors.Is(err, ErrNoItem) {
		lines, err = s.abandon(ctx, cart[own], r, report)
		own = 0
	}
	if err != nil {
		return nil, record{}, err
	}
	if r, err = lines[own].record(); err == nil && r.state() == Reserved {
		// Cancel met a line that is further on, so the cart is being sold.
		return s.apply(ctx, verbConfirm, item, order)
	}
	return lines, r, err
}

// abandon ends a line of a cart that has lost another item for good. If the store has the cart, the rebuild finds the line sold.
func (s *Shelf) abandon(ctx context.Context, l line, r record, seen *report) ([]line, error) {
	if r.state() == Confirming {
		if s.store == nil {
			return nil, needsStore(l.item)
		}
		if err := s.void(ctx, l.item, seen); err != nil {
			return nil, err
		}
	}
	return s.do(ctx, verbLapse, l)
}

// record reads an answer that is an order's record.
func (l line) record() (record, error) {
	if l.answer == "!mismatch" {
		return record{}, needsStore(l.item)
	}
	r, ok := parseRecord(l.answer)
	if !ok {
		return record{}, fmt.Errorf("stock: order %q of item %q is damaged in Redis", unescape(l.field[1:]), l.item)
	}
	return r, nil
}

// ended returns the error for an order that has lost its units, or nil.
func (r record) ended() error {
	switch r.state() {
	case Lapsed:
		return ErrExpired
	case Cancelled:
		return ErrCancelled
	case Refunding, Refunded:
		return fmt.Errorf("%w by a refund", ErrCancelled)
	default:
		return nil
	}
}

func needsStore(item string) error {
	return fmt.Errorf("%w: %q records its sales in a store, and the shelf has none", ErrStoreMismatch, item)
}
