package stock

import (
	"context"
	"iter"
	"time"
)

// Store keeps items and their sales durably, and is the truth about both. Package sqlstore has one; anybody may read
// it, but only a Shelf changes it. One store serves one prefix.
//
// Every method is atomic, safe for concurrent use by many processes, and safe to repeat. Arguments have been validated.
// Ids are any bytes and are compared exactly. Times are kept to the microsecond, and a zero time stays zero. A method that
// takes one item returns ErrNoItem if it is absent or removed.
type Store interface {
	// Create adds the items that are absent, with the given prefix and generation and revision 1, and returns only those.
	// A removed one with no sales is replaced, with its restocks forgotten and its generation and revision raised by 1. Any
	// other is left alone; if it has another first quantity or PerBuyer, the error is an *ItemError with ErrConflict. For one of
	// another prefix it is an *ItemError with ErrStoreMismatch.
	Create(ctx context.Context, items []Item, prefix string, generation int64) ([]StoredItem, error)

	// Item returns an item, even a removed one.
	Item(ctx context.Context, id string) (StoredItem, error)

	// IDs yields the items that are not removed.
	IDs(ctx context.Context) iter.Seq2[string, error]

	// Restock adds to the quantity, once for each restock id of the item. It fails with ErrConflict if that id came with
	// another quantity, and with ErrInvalid if the sum would pass MaxQuantity.
	Restock(ctx context.Context, id, restock string, quantity int64) (StoredItem, error)

	// Reschedule sets the opening and closing times.
	Reschedule(ctx context.Context, id string, opens, closes time.Time) (StoredItem, error)

	// Remove marks an item as removed and raises its generation. Its sales are kept. A repeat returns nil.
	Remove(ctx context.Context, id string) error

	// Fence raises the generation, so that Sales from then on misses no sale of an earlier one. It also sets the count of
	// sold units to the sum of the sales that are not refunded.
	Fence(ctx context.Context, id string) (StoredItem, error)

	// Sales yields an item's sales, refunded ones included, with no Generation. Each sale that was recorded before the call
	// comes exactly once.
	Sales(ctx context.Context, id string) iter.Seq2[Sale, error]

	// Record commits the groups that it accepts in one transaction, and says which those are. A group is one order's sales,
	// of different items, or one refund; it is accepted whole or not at all. The same group may come twice.
	//
	// A group is refused if, for any of its sales, the item is absent, removed or has another generation; or the sold units
	// would pass the quantity, or the buyer's would pass PerBuyer; or the order is recorded with another buyer or quantity.
	// A sale that is already recorded changes nothing, even if it has been refunded since. The refund of a sale that is not
	// recorded is recorded as a refunded sale. After an error, the transaction may or may not have committed.
	Record(ctx context.Context, groups [][]Sale) (accepted []bool, err error)
}

// StoredItem is an item in a Store. Its Quantity includes restocks.
type StoredItem struct {
	Item
	// Prefix is that of the clients that sell it.
	Prefix string
	// FirstQuantity is the quantity that it was created with.
	FirstQuantity int64
	// Sold is the count of units that the store's guard holds against Quantity.
	Sold int64
	// Revision rises with each restock and change of times.
	Revision int64
	// Generation names the copy in Redis whose sales the store accepts.
	Generation int64
	Removed    bool
}

// Sale is a confirmed reservation in a Store.
type Sale struct {
	Reservation
	Refunded bool
	// Events says that the item had events when it was sold, so that a rebuild by any shelf announces the sale again.
	Events     bool
	Generation int64
}
