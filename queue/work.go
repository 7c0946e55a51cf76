package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
)

// windDown is how long a stopping worker waits, beyond the grace, for cancelled handlers and for Redis.
const windDown = 2 * time.Second

// Job is one attempt at a job.
type Job[T any] struct {
	ID      string
	Payload T
	// Attempt counts from 1. An attempt whose worker died counts too.
	Attempt int
}

// Work runs handler on the queue's jobs, up to Config.Concurrency at a time. A job is finished when its handler returns
// nil. After an error, a panic or a runtime.Goexit it is tried again, unless the error is [Permanent] or that was its last
// attempt.
//
// A handler's context has the values of ctx, but does not end with it. It ends with the cause [ErrLost] before the job can
// be given to another worker, and with [ErrStopped] once a stop has used up Config.Grace.
//
// Work outlasts any outage of Redis. It stops when ctx ends, when the client closes, or on an error that will not pass by
// itself, such as a missing permission, and returns ctx.Err(), redlatch.ErrClosed or that error. Before it returns,
// running jobs get the grace to finish, and then 2 s to heed their context.
func (q *Queue[T]) Work(ctx context.Context, handler func(ctx context.Context, job Job[T]) error) error {
	if handler == nil {
		return errors.New("queue: the handler is nil")
	}
	return q.store.work(ctx, func(ctx context.Context, d *delivery) error {
		payload, err := decodePayload[T](d.payload)
		if err != nil {
			return Permanent(err)
		}
		return handler(ctx, Job[T]{ID: d.id, Payload: payload, Attempt: d.attempt()})
	})
}

// worker is one call of Work, and one consumer in Redis. A single lease covers all its jobs.
type worker struct {
	*store
	consumer string
	handle   func(context.Context, *delivery) error
	values   context.Context // for handlers; it never ends
	quit     <-chan struct{} // the caller's context has ended
	life     context.Context // ends when the worker gives up on Redis
	failed   chan error      // takes the first error that ends the work

	hint    signal // for the poller: there may be jobs
	freed   signal // for the poller: there may be room
	changed signal // for stop

	mu       sync.Mutex // guards the rest
	held     map[claim]*delivery
	running  int  // of held, those whose handlers have not returned
	suspects int  // of those, the ones that may have killed a worker
	unsure   bool // Redis may have given the worker jobs that are not in held
	stopping bool
}

func (s *store) work(ctx context.Context, handle func(context.Context, *delivery) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	life, end := context.WithCancel(context.Background())
	defer end()
	w := &worker{
		store: s, consumer: rand.Text() + ":" + micros(s.config.Lease), handle: handle,
		values: context.WithoutCancel(ctx), quit: ctx.Done(), life: life,
		failed: make(chan error, 1), hint: newSignal(), freed: newSignal(), changed: newSignal(), held: map[claim]*delivery{},
	}
	if err := s.engine.join(w); err != nil {
		return err
	}
	defer s.engine.leave(w)

	var polling sync.WaitGroup
	polling.Go(newPoller(w).run)
	var err error
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.engine.closing:
		err = redlatch.ErrClosed
	case err = <-w.failed:
	}
	w.stop()
	end()
	polling.Wait()
	return err
}

// stop lets the running jobs finish, while the poller goes on renewing. What is left when it returns waits for a takeover.
func (w *worker) stop() {
	w.update(func() { w.stopping = true })
	grace, cancel := context.WithTimeout(w.life, w.config.Grace)
	defer cancel()
	if !w.await(grace, func() bool { return len(w.held) == 0 }) {
		w.cancelAll(ErrStopped)
	}

	last, cancel := context.WithTimeout(w.life, windDown)
	defer cancel()
	if w.await(last, func() bool { return len(w.held) == 0 && !w.unsure }) {
		_, _ = w.run(last, leaveScript, w.consumer) // failing that, other workers remove the consumer
	}
}

// mayStart reports whether the worker still takes jobs. It needs w.mu.
func (w *worker) mayStart() bool {
	return !w.stopping && !isClosed(w.quit) && !isClosed(w.engine.closing)
}

// update changes what w.mu guards.
func (w *worker) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	if w.stopping {
		w.changed.raise()
	}
}

// await waits until reached, which is called with w.mu held, and returns false if ctx ends first.
func (w *worker) await(ctx context.Context, reached func() bool) bool {
	for {
		w.mu.Lock()
		done := reached()
		w.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (w *worker) cancelAll(cause error) {
	w.update(func() {
		for _, d := range w.held {
			d.cancel(cause)
		}
	})
}

// passing reports whether a failed request is worth repeating. If not, it ends the work.
func (w *worker) passing(err error) bool {
	if errors.Is(err, redlatch.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
		return true
	}
	select {
	case w.failed <- err:
	default:
	}
	return false
}

// patience bounds a request, so that a hung one leaves time for another before the lease is in doubt.
func (w *worker) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(w.life, w.config.Lease/5)
}
