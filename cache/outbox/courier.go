package outbox

import (
	"cmp"
	"context"
	"errors"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
)

// courier is the part of a relay that delivers one cache's rows.
type courier struct {
	table   *table
	cache   Cache
	woken   chan struct{}
	pause   backoff.Pause
	trouble troubleLog

	// after is the id at which the current pass over the table goes on. Every pass starts from the beginning, since a
	// row may commit long after rows with higher ids. An interrupted pass is resumed, so that rows which always fail
	// cannot keep it from those behind them.
	after string
	// failure is the first error of the current pass.
	failure error
}

func newCourier(o *Outbox, c Cache) *courier {
	return &courier{
		table: o.table, cache: c, woken: make(chan struct{}, 1),
		pause: newPause(o.pollInterval), trouble: troubleLog{logger: o.logger.With("cache", c.Name())},
	}
}

func (c *courier) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

func (c *courier) run(ctx context.Context) {
	for {
		select {
		case <-c.woken:
		case <-ctx.Done():
			return
		}
		for err := c.pass(ctx); err != nil; err = c.pass(ctx) {
			if ctx.Err() == nil {
				c.trouble.note(err)
			}
			if !c.pause.Wait(ctx) {
				return
			}
		}
	}
}

// pass delivers batches up to the end of the table. It returns an error if it is interrupted, and should rest.
func (c *courier) pass(ctx context.Context) error {
	for {
		rows, err := c.table.batch(ctx, c.cache.Name(), c.after)
		if err != nil {
			return err
		}
		delivered, cacheErr := c.deliverBatch(ctx, rows)
		sqlErr := c.table.remove(ctx, delivered)
		if len(delivered) > 0 && sqlErr == nil {
			c.pause.Reset()
		}
		if err := errors.Join(cacheErr, sqlErr); err != nil {
			c.failure = cmp.Or(c.failure, err)
			return err
		}
		if len(rows) < batchRows {
			c.trouble.note(c.failure)
			c.after, c.failure = "", nil
			return nil
		}
		if len(delivered) == 0 { // the cache refuses everything, as it does without permission
			return c.failure
		}
	}
}

// deliverBatch tries the rows together, and if that fails, singly. It moves past every row that it has tried, and
// stops with an error only if the cache is out of reach, where each further try would take seconds.
func (c *courier) deliverBatch(ctx context.Context, rows []row) (delivered []row, err error) {
	if len(rows) > 1 && deliver(ctx, c.cache, rows) == nil {
		c.after = rows[len(rows)-1].id
		return rows, nil
	}
	for i, r := range rows {
		c.after = r.id
		switch err := deliver(ctx, c.cache, rows[i:i+1]); {
		case err == nil:
			delivered = append(delivered, r)
		case errors.Is(err, redlatch.ErrUnavailable) || errors.Is(err, redlatch.ErrClosed) || ctx.Err() != nil:
			return delivered, err
		default:
			c.failure = cmp.Or(c.failure, err)
		}
	}
	return delivered, nil
}
