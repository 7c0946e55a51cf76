package stock

import "errors"

var (
	// ErrSoldOut means that the free stock, after reclaiming lapsed holds, is less than was asked for.
	ErrSoldOut = errors.New("stock: sold out")
	// ErrBuyerLimit means that the buyer would pass Item.PerBuyer.
	ErrBuyerLimit = errors.New("stock: the buyer has reached the limit")
	// ErrNotOpen means that it is before Item.Opens.
	ErrNotOpen = errors.New("stock: the sale has not opened")
	// ErrEnded means that it is past Item.Closes.
	ErrEnded = errors.New("stock: the sale has ended")

	// ErrExpired means that the order's hold lapsed. Its units may be somebody else's.
	ErrExpired = errors.New("stock: the hold has expired")
	// ErrCancelled means that the order was cancelled or refunded.
	ErrCancelled = errors.New("stock: the order was cancelled")
	// ErrSold means that the order cannot be cancelled, because it was confirmed.
	ErrSold = errors.New("stock: the order is sold; use Refund")
	// ErrNoOrder means that the item has no such order: it was never accepted, or its hold was lost with Redis's data.
	ErrNoOrder = errors.New("stock: no such order")

	// ErrNoItem means that the item was never created, or was removed, or was lost and no trace of it is left.
	ErrNoItem = errors.New("stock: no such item")
	// ErrStopped means that Redis may have lost writes to the item, and the shelf has no Store to rebuild it from.
	ErrStopped = errors.New("stock: the item is stopped, because Redis may have lost sales of it")
	// ErrConflict means that the id of an item, order or restock is in use with other contents, or that the item's state
	// forbids the change. Nothing was changed.
	ErrConflict = errors.New("stock: conflict")
	// ErrStoreMismatch means that the item and the shelf differ in whether sales go to a Store, or to which.
	ErrStoreMismatch = errors.New("stock: the item does not go with this shelf's Config.Store")
	// ErrStoreFailed comes with an error of the Store. The same call may succeed later.
	ErrStoreFailed = errors.New("stock: the store failed")
	// ErrInvalid means that an argument is empty or out of range.
	ErrInvalid = errors.New("stock: invalid argument")

	// ErrUnknownOutcome comes with the error that cut a call short, if the call may have taken effect, or still may. Repeat
	// the call to learn the outcome.
	ErrUnknownOutcome = errors.New("stock: the outcome is unknown; repeat the call to learn it")
)

// ItemError is an error of CreateAll that concerns one item. Its text names the item.
type ItemError struct {
	Item string
	Err  error
}

func (e *ItemError) Error() string { return e.Err.Error() }

func (e *ItemError) Unwrap() error { return e.Err }

func blame(item string, err error) error {
	if err == nil {
		return nil
	}
	return &ItemError{item, err}
}
