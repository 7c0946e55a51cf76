package httpcache

import (
	"context"
	"time"
)

// turn is the right to fill a key. Package cache runs a loader on a goroutine of its own and shares the result, while a
// handler belongs on its request's. So the loader only offers a turn to that goroutine, and waits to be given an entry.
type turn struct {
	given chan *entry
	// got has the result of Get, which is nil after an error.
	got    chan *entry
	cancel context.CancelFunc
	over   bool
}

// await returns the entry that another request has made for the key, or the turn to make it, or neither if it has waited too
// long or the request has ended.
func (q *read) await() (*entry, *turn) {
	if q.giveUp.IsZero() {
		q.giveUp = time.Now().Add(q.config.MaxWait)
	}
	ctx, cancel := context.WithDeadline(q.r.Context(), q.giveUp)
	t := &turn{given: make(chan *entry, 1), got: make(chan *entry, 1), cancel: cancel}
	offered, store, key := make(chan struct{}), q.store, q.key
	go func() {
		e, _ := store.Get(ctx, key, func(load context.Context, _ string) (*entry, error) {
			select {
			case offered <- struct{}{}:
			case <-ctx.Done():
				return vacant, nil
			}
			select {
			case e := <-t.given:
				return e, nil
			case <-load.Done():
				return nil, load.Err()
			}
		})
		t.got <- e
	}()
	select {
	case <-offered:
		return nil, t
	case e := <-t.got:
		cancel()
		return e, nil
	}
}

// end gives the loader its entry, unless it has one. It waits for a response to be stored, so that the client's next request
// finds it.
func (t *turn) end(e *entry) {
	if t.over {
		return
	}
	t.over = true
	t.given <- e
	if e.kind != kindResponse {
		t.cancel()
	}
	<-t.got
	t.cancel()
}
