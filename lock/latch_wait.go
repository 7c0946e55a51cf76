package lock

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

// Wait returns nil once the count is zero, or [ErrNoLatch] if the latch is absent, or is deleted, expires or is lost first.
//
// If Redis cannot be reached at first, Wait returns [redlatch.ErrUnavailable]. After that it waits through any outage; if
// ctx ends during one, the error matches both. Silence counts as an outage after 5 s.
func (l *Latch) Wait(ctx context.Context) error {
	present, err := l.present(ctx)
	if err != nil || present.count == 0 {
		return err
	}
	all, err := core.Shared(l.changes.client, newLatchWaits)
	if err != nil {
		return err
	}
	w := all.join(l, present.id)
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	return all.leave(w, ctx.Err())
}

// latchWaits lets the goroutines of a client that wait for the same round share their reads.
type latchWaits struct {
	mu      sync.Mutex
	byRound map[string]*latchWait
}

func newLatchWaits(*core.Client) *latchWaits { return &latchWaits{byRound: map[string]*latchWait{}} }

// latchWait follows one round for as long as somebody waits for it.
type latchWait struct {
	roundID string
	cancel  context.CancelFunc
	done    chan struct{}

	// Guarded by the mutex of latchWaits.
	waiters int
	err     error // the result once done is closed, and until then an outage
}

// Drain has nothing to give back.
func (*latchWaits) Drain() error { return nil }

func (all *latchWaits) join(l *Latch, roundID string) *latchWait {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byRound[roundID]
	if w == nil {
		ctx, cancel := context.WithCancel(context.Background())
		w = &latchWait{roundID: roundID, cancel: cancel, done: make(chan struct{})}
		all.byRound[roundID] = w
		if !l.changes.client.Go(func(context.Context) { all.follow(ctx, l, w) }) {
			w.err = redlatch.ErrClosed
			close(w.done)
		}
	}
	w.waiters++
	return w
}

// leave returns the round's result if it has one, and otherwise why the waiter gave up.
func (all *latchWaits) leave(w *latchWait, gaveUp error) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if w.waiters--; w.waiters == 0 {
		w.cancel()
		delete(all.byRound, w.roundID)
	}
	select {
	case <-w.done:
		return w.err
	default:
	}
	if script.Transient(w.err) {
		return fmt.Errorf("%w (%w)", gaveUp, w.err)
	}
	return gaveUp
}

func (all *latchWaits) follow(ctx context.Context, l *Latch, w *latchWait) {
	hints := l.changes.follow(l.topic)
	defer hints.stop()
	for over := false; !over; {
		var r latchRound
		err := readWithin(ctx, patience, func(ctx context.Context) (err error) {
			r, err = l.read(ctx, w.roundID)
			return cmp.Or(err, r.err())
		})
		over = err == nil && r.count == 0 || err != nil && !script.Transient(err)
		all.mu.Lock()
		if w.err = err; over {
			close(w.done)
		}
		all.mu.Unlock()
		if !over {
			hints.await(ctx, l.changes.interval()) // if ctx ends or the client closes, the next read says so
		}
	}
}
