package stock

import (
	"cmp"
	"fmt"
	"time"
)

// Limits on what a caller may bring.
const (
	// MaxIDLength is the most bytes in the id of an item, an order, a buyer or a restock.
	MaxIDLength = 256
	// MaxQuantity is the most units of one item, restocks included. Redis's Lua counts exactly up to there.
	MaxQuantity int64 = 1e15
	// MaxCartLines is the most items in one cart.
	MaxCartLines = 100
)

// DefaultRetention is what a zero Item.Retention stands for.
const DefaultRetention = 30 * 24 * time.Hour

const longestRetention = 10 * 365 * 24 * time.Hour

// Times must be exact in Lua as microseconds, with a retention added.
var earliest, latest = time.Unix(1, 0), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// Item is something for sale.
type Item struct {
	ID string
	// Quantity is the number of units. It may be 0, for an item that waits for a Restock.
	Quantity int64
	// PerBuyer is the most units that one buyer may hold and have bought. 0 means no limit.
	PerBuyer int64
	// Opens and Closes bound the time in which reservations are taken, on the server's clock, to the microsecond. A zero
	// time is no bound. A hold can still be confirmed after Closes.
	Opens, Closes time.Time
	// Retention is how long after Closes the item and its orders stay in Redis. The default is 30 days. An item that never
	// closes stays until Remove.
	Retention time.Duration
}

// Levels is where an item's units are. They add up to its quantity.
type Levels struct{ Free, Held, Sold int64 }

// Phase is whether an item takes reservations.
type Phase string

// An item is Stopped if Redis may have lost writes to it, and the shelf has no Store to rebuild it from.
const (
	Upcoming Phase = "upcoming"
	Open     Phase = "open"
	Closed   Phase = "closed"
	Stopped  Phase = "stopped"
)

// Status is an item as it stands. Its Quantity includes restocks. A stopped item shows what Redis still has of it, which
// may be only its ID.
type Status struct {
	Item
	Levels
	Phase Phase
	// Stored says that the item's sales are recorded in a Store.
	Stored bool
}

// Validate returns the error that Create would give for the item alone. It matches ErrInvalid.
func (i Item) Validate() error {
	err := cmp.Or(checkID("Item.ID", i.ID), checkQuantity("Item.Quantity", i.Quantity, 0),
		checkQuantity("Item.PerBuyer", i.PerBuyer, 0), checkTimes(i.Opens, i.Closes))
	if err == nil && (i.Retention < 0 || i.Retention > longestRetention) {
		return fmt.Errorf("%w: Item.Retention is %v; use 0 to %v", ErrInvalid, i.Retention, longestRetention)
	}
	return err
}

func checkID(field, id string) error {
	if id == "" || len(id) > MaxIDLength {
		return fmt.Errorf("%w: %s has %d bytes; use 1 to %d", ErrInvalid, field, len(id), MaxIDLength)
	}
	return nil
}

func checkQuantity(field string, quantity, least int64) error {
	if quantity < least || quantity > MaxQuantity {
		return fmt.Errorf("%w: %s is %d; use %d to %d", ErrInvalid, field, quantity, least, MaxQuantity)
	}
	return nil
}

func checkTimes(opens, closes time.Time) error {
	for _, t := range []time.Time{opens, closes} {
		if !t.IsZero() && (t.Before(earliest) || t.After(latest)) {
			return fmt.Errorf("%w: Opens or Closes is %v; use a time from 1970 to 2199, or the zero time", ErrInvalid, t)
		}
	}
	if !closes.IsZero() && !closes.After(opens) {
		return fmt.Errorf("%w: Closes (%v) is not after Opens (%v)", ErrInvalid, closes, opens)
	}
	return nil
}
