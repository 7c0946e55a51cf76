package stock

import "time"

// Request asks for units of one item.
type Request struct {
	Item string
	// Order is the caller's id for this purchase. It makes every call safe to repeat, so choose it before the first try.
	Order string
	// Buyer counts towards Item.PerBuyer. It may be empty if the item has no such limit.
	Buyer string
	// Quantity is at least 1.
	Quantity int64
}

// Reservation is an accepted Request. It never changes.
type Reservation struct {
	Request
	// Expires is when the hold lapses unless it has been confirmed, on the server's clock.
	Expires time.Time
}

// Cart asks for units of several items, all or nothing.
type Cart struct {
	Order, Buyer string
	// Lines name each item once.
	Lines []Line
}

// Line is one item of a Cart.
type Line struct {
	Item     string
	Quantity int64
}

// State is where an order stands.
type State string

// With a Store, an order is Confirming or Refunding until the store has committed. Its units count as held and as sold
// meanwhile, and it neither lapses nor can be cancelled.
const (
	Reserved   State = "reserved"
	Confirming State = "confirming"
	Sold       State = "sold"
	Cancelled  State = "cancelled"
	Lapsed     State = "lapsed"
	Refunding  State = "refunding"
	Refunded   State = "refunded"
)

// Order is a reservation and what has become of it. One that was cancelled before it was reserved has no buyer, quantity
// or expiry.
type Order struct {
	Reservation
	State State
}
