package main

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/redlatch/redlatch/stock"
)

const minSecret, maxOrderID = 16, 64

// buyerOf stands for a real shop's sign-in: a buyer is whoever knows a secret of their own choice. Only its hash is stored.
func buyerOf(r *http.Request) (string, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || len(secret) < minSecret {
		return "", errNoBuyer
	}
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:16]), nil
}

// orderOf returns the order that a request names. The client chooses the id, which makes each request safe to repeat. On the
// shelf the buyer's id comes before it, so nobody can see, pay, cancel or pre-empt another's order.
func (s *shop) orderOf(r *http.Request) (stock.Request, error) {
	buyer, err := buyerOf(r)
	if err != nil {
		return stock.Request{}, err
	}
	item, id := r.PathValue("product"), r.PathValue("order")
	if len(id) > maxOrderID {
		return stock.Request{}, invalid("an order's id may have up to %d bytes", maxOrderID)
	}
	_, err = s.catalog.get(r.Context(), item) // the shelf would ask the database about every unknown item
	return stock.Request{Item: item, Order: buyer + ":" + id, Buyer: buyer}, err
}

type purchase struct {
	Quantity int64 `json:"quantity"`
}

type order struct {
	Quantity int64       `json:"quantity,omitzero"`
	Expires  time.Time   `json:"expires,omitzero"`
	State    stock.State `json:"state,omitzero"`
}

// buy holds units until they are paid for. Its answer has no state, since a repeat may come after the payment.
func (s *shop) buy(r *http.Request) (order, error) {
	request, err := s.orderOf(r)
	if err != nil {
		return order{}, err
	}
	body, err := decode[purchase](r)
	if err != nil {
		return order{}, err
	}
	request.Quantity = body.Quantity
	held, err := s.shelf.Reserve(r.Context(), request)
	return order{Quantity: held.Quantity, Expires: held.Expires}, err
}

// pay succeeds once the sale is committed to the database. A real shop authorizes the card before Confirm, captures the money
// after nil, and releases it after ErrExpired, ErrCancelled or ErrNoOrder. After any other error it must ask again.
func (s *shop) pay(r *http.Request) (order, error) {
	request, err := s.orderOf(r)
	if err != nil {
		return order{}, err
	}
	return order{State: stock.Sold}, s.shelf.Confirm(r.Context(), request.Item, request.Order)
}

// cancel also succeeds for an order that is not known yet, and then stops the buy that it has overtaken.
func (s *shop) cancel(r *http.Request) (order, error) {
	request, err := s.orderOf(r)
	if err != nil {
		return order{}, err
	}
	return order{State: stock.Cancelled}, s.shelf.Cancel(r.Context(), request.Item, request.Order)
}

func (s *shop) showOrder(r *http.Request) (order, error) {
	request, err := s.orderOf(r)
	if err != nil {
		return order{}, err
	}
	found, err := s.shelf.Order(r.Context(), request.Item, request.Order)
	return order{found.Quantity, found.Expires, found.State}, err
}
