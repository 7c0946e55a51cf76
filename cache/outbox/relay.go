package outbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// Run is the relay: it delivers the committed rows of this outbox's caches, and then deletes them, until ctx ends. Any
// number of instances may run it at once. Rows of other caches are left for the processes that have them.
//
// While Redis or the database is down it logs a warning and tries again. It returns nil when ctx ends, or
// [ErrNewerSchema] if a later release migrates the table.
func (o *Outbox) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// One query looks for all caches, but each has its own courier, so that one whose Redis hangs holds up no other.
	names := slices.Sorted(maps.Keys(o.caches))
	couriers := make([]*courier, len(names))
	for i, name := range names {
		couriers[i] = newCourier(o, o.caches[name])
		running.Go(func() { couriers[i].run(ctx) })
	}

	pause, trouble := newPause(o.pollInterval), troubleLog{logger: o.logger}
	for {
		waiting, err := o.table.waiting(ctx, names)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrNewerSchema):
			return err
		case err == nil:
			pause.Reset()
		}
		trouble.note(err)
		for i, hasRows := range waiting {
			if hasRows {
				couriers[i].wake()
			}
		}
		if !pause.Wait(ctx) {
			return nil
		}
	}
}
