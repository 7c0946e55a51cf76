package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Do runs work in a transaction, commits, and delivers what work recorded with stale. Once it has returned nil, no
// process serves the old values. options may be nil.
//
// Do rolls back if work returns an error or panics, or if any call of stale has failed. If it has committed but cannot
// deliver, it returns [ErrUndelivered], and a relay will deliver. If the commit itself fails, as when the connection
// breaks, the write may or may not stand, but the recorded invalidations share its fate.
func (o *Outbox) Do(ctx context.Context, options *sql.TxOptions, work func(tx *sql.Tx, stale *Recorder) error) error {
	var recorded map[string][]row
	if err := pkg.Transact(ctx, o.table.db, options, func(tx *sql.Tx) (err error) {
		stale := &Recorder{outbox: o, tx: tx, recorded: map[string][]row{}}
		if err := work(tx, stale); err != nil {
			return err
		}
		recorded, err = stale.outcome()
		return err
	}); err != nil {
		return err
	}

	var delivered []row
	var failures []error
	for name, rows := range recorded {
		if err := deliver(ctx, o.caches[name], rows); err != nil {
			failures = append(failures, err)
		} else {
			delivered = append(delivered, rows...)
		}
	}
	// A relay may be deleting the same rows, and takes them in this order.
	slices.SortFunc(delivered, func(a, b row) int { return strings.Compare(a.id, b.id) })
	if err := o.table.remove(ctx, delivered); err != nil {
		o.logger.Debug("outbox: delivered rows stay in the table, so a relay will deliver them again", "error", err)
	}
	if len(failures) > 0 {
		return fmt.Errorf("%w: %w", ErrUndelivered, errors.Join(failures...))
	}
	return nil
}
