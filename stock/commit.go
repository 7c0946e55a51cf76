package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch"
)

const (
	// commitGroups is the most orders in one transaction.
	commitGroups = 2000
	// mostReads keeps a crowd of refused callers from taking a connection each, from a pool that may have no limit.
	mostReads = 4
	// storeTimeout bounds a call of the store that no single caller owns. A fence has more to do: it adds up an item's sales.
	storeTimeout, fenceTimeout = 30 * time.Second, 3 * time.Minute
)

// commit is an order on its way to the store.
type commit struct {
	ctx   context.Context
	sales []Sale
	// then is the verb that tells Redis of the commit, on these lines.
	then  *verb
	lines []line

	accepted bool
	done     chan error
}

// commit records the lines that are in the given state. If the store refuses, their items are stopped, and so rebuilt by the
// next step.
func (s *Shelf) commit(ctx context.Context, lines []line, order string, state State) (accepted bool, err error) {
	if s.store == nil {
		return false, needsStore(lines[0].item)
	}
	c := &commit{ctx: ctx, then: verbSold, done: make(chan error, 1)}
	if state == Refunding {
		c.then = verbRefunded
	}
	for _, l := range lines {
		if r, _ := l.record(); r.state() == state {
			c.sales = append(c.sales, Sale{r.reservation(l.item, order), state == Refunding, l.report.announces(), l.report.generation})
			c.lines = append(c.lines, line{item: l.item, field: l.field, report: l.report})
		}
	}
	for queue := s.commits; ; {
		select {
		case queue <- c:
			queue = nil
		case err := <-c.done:
			return c.accepted, s.afterCommit(c, err)
		case <-ctx.Done():
			return false, ctx.Err()
		case <-s.client.Done():
			return false, redlatch.ErrClosed
		}
	}
}

func (s *Shelf) afterCommit(c *commit, err error) error {
	if err != nil {
		return cmp.Or(s.refusal(c.ctx), err)
	}
	if c.accepted {
		_, _ = s.do(c.ctx, c.then, c.lines...) // the sale stands anyway, and followUp tells Redis later
		return nil
	}
	for _, l := range c.lines {
		if _, err := s.storedItem(c.ctx, l.item, l.report); err != nil { // so that the wrong database stops nothing
			return err
		}
		if err := s.void(c.ctx, l.item, l.report); err != nil {
			return err
		}
	}
	return nil
}

// current reports whether the store goes by the copies that gave these answers. Any other is stopped, and so rebuilt.
func (s *Shelf) current(ctx context.Context, lines []line) (bool, error) {
	for i := 0; s.store != nil && i < len(lines); i++ {
		item, err := s.storedItem(ctx, lines[i].item, lines[i].report)
		if err != nil {
			return false, err
		}
		if item.Generation != lines[i].report.generation {
			return false, s.void(ctx, lines[i].item, lines[i].report)
		}
	}
	return true, nil
}

// void stops an item, unless it has been rebuilt since the report.
func (s *Shelf) void(ctx context.Context, item string, r *report) error {
	_, err := s.do(ctx, verbVoid, line{item: item, text: strconv.FormatInt(r.generation, 10)})
	return err
}

// commitAll sends the commits that queue up during one transaction as the next.
func (s *Shelf) commitAll(ctx context.Context) {
	for commits := gather(ctx, s.commits); commits != nil; commits = gather(ctx, s.commits) {
		groups := make([][]Sale, len(commits))
		for i, c := range commits {
			groups[i] = c.sales
		}
		accepted, err := fromStore(ctx, func(ctx context.Context) ([]bool, error) { return s.store.Record(ctx, groups) })
		for i, c := range commits {
			c.accepted = err == nil && accepted[i]
			if c.accepted && c.ctx.Err() != nil {
				s.queue(ctx, c.then, c.lines) // for a caller who has left
			}
			c.done <- err
		}
	}
}

// gather waits for one thing, and returns it with those that are queued behind it. It returns nil if ctx ends.
func gather[T any](ctx context.Context, queue <-chan T) []T {
	select {
	case <-ctx.Done():
		return nil
	case first := <-queue:
		things := append(make([]T, 0, 1+len(queue)), first)
		for len(things) < cap(things) {
			things = append(things, <-queue)
		}
		return things
	}
}

// unsettled is an order that has waited too long for the store: its caller has died or given up.
type unsettled struct{ item, order string }

func (s *Shelf) followUp(ctx context.Context) {
	for orders := gather(ctx, s.unsettled); orders != nil; orders = gather(ctx, s.unsettled) {
		// An item that is being rebuilt must not hold up the others for long. Redis names them again if this fails.
		limited, cancel := context.WithTimeout(ctx, s.claimLength())
		_ = s.finish(limited, orders)
		cancel()
	}
}

// finish sees orders through the store. It returns the first error, having tried all.
func (s *Shelf) finish(ctx context.Context, orders []unsettled) error {
	errs := make([]error, len(orders))
	_ = each(ctx, orders, func(ctx context.Context, i int, u unsettled) error {
		_, errs[i] = s.settle(ctx, verbLook, u.item, u.order)
		return nil
	})
	return cmp.Or(append(errs, ctx.Err())...)
}

// fromStore calls the store with a time limit, and tells its failures from its refusals and from the end of ctx.
func fromStore[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	value, err := call(limited)
	return value, storeError(ctx, err)
}

func storeError(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrNoItem), errors.Is(err, ErrConflict), errors.Is(err, ErrInvalid), errors.Is(err, ErrStoreMismatch):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled): // which must not pass for the caller's own
		return fmt.Errorf("%w: it took too long: %s", ErrStoreFailed, err.Error())
	}
	return fmt.Errorf("%w: %w", ErrStoreFailed, err)
}
