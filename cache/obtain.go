package cache

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// obtain gives the wants that have no item the result of a flight. One that may have read its value before the caller came,
// and has not shown since that it is fresh, will not do; the next one will.
func (c *Cache[V]) obtain(ctx context.Context, from source[V], wants []want[V], came lease.Instant) error {
	for again := true; again; {
		again = false
		own := c.board(ctx, from, wants, false)
		for i := range wants {
			if w := &wants[i]; w.item == nil {
				if err := c.awaitFlight(ctx, w, came, w.flight.fill == own); err != nil {
					return err
				}
				again = again || w.item == nil
			}
		}
	}
	return nil
}

// awaitFlight returns nil with or without an item for the want.
func (c *Cache[V]) awaitFlight(ctx context.Context, w *want[V], came lease.Instant, own bool) error {
	var impatience <-chan time.Time
	if w.stale != nil && c.config.SoftTimeout > 0 {
		impatience = time.After(came.Add(c.config.SoftTimeout).Sub(lease.Now()))
	}
	for f := w.flight; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.outdated:
			if w.outdated = nil; f.loadBegan > came {
				continue
			}
			return nil
		case <-impatience:
		case <-f.landed:
			if f.item != nil && (own || f.item.asOf > came) {
				w.item = f.item
				c.counts.tally(f.loaded)
			}
			if f.err == nil || w.stale == nil || c.life.closed() {
				return f.err
			}
		}
		w.item = w.stale
		c.counts.stale.Add(1)
		return nil
	}
}
