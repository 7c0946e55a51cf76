package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const queueGoroutines = 256

func queueWorkloads() []workload {
	return []workload{
		{name: "Enqueue, 256 goroutines", length: shortRound, contenders: enter(queueSetups(), enqueues)},
		{name: "Enqueue and work, 256 goroutines", length: fullRound, contenders: enter(queueSetups(), jobTrips)},
	}
}

func (q workQueue) send(ctx context.Context, goroutine, pass, i int) error {
	return q.enqueue(ctx, keyOf(newID(goroutine, pass, i)), errand{goroutine, "ada@example.com", "Your order is on its way"})
}

func enqueues(_ context.Context, on stage, who setup[workQueue]) (trial, error) {
	q, sent := who.connect(on.harness, on.addr), new(atomic.Int64)
	return trial{
		goroutines: queueGoroutines,
		operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				err := q.send(ctx, goroutine, pass, i)
				if err == nil {
					sent.Add(1)
				}
				return err
			}
		},
		verify: func(ctx context.Context, _ sample) error {
			stored, err := q.unfinished(ctx)
			if err == nil && stored < sent.Load() {
				return wrong("%d jobs were enqueued, and %d are there", sent.Load(), stored)
			}
			return err
		},
	}, nil
}

// jobTrips has each goroutine enqueue a job and wait until a handler has had it.
func jobTrips(_ context.Context, on stage, who setup[workQueue]) (trial, error) {
	q, handled := who.connect(on.harness, on.addr), make([]chan struct{}, queueGoroutines)
	for i := range handled {
		handled[i] = make(chan struct{}, 1)
	}
	working, stop := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() {
		q.work(working, func(e errand) {
			select {
			case handled[e.Sender] <- struct{}{}:
			case <-working.Done():
			}
		})
	})
	on.Cleanup(func() {
		stop()
		worker.Wait()
	})
	return trial{
		goroutines: queueGoroutines,
		operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				if err := q.send(ctx, goroutine, pass, i); err != nil {
					return err
				}
				select {
				case <-handled[goroutine]:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		},
		verify: func(ctx context.Context, _ sample) error {
			for ; ; time.Sleep(time.Millisecond) { // the last acknowledgements may be on their way
				if left, err := q.unfinished(ctx); err != nil {
					return wrong("jobs were left unfinished: %v", err)
				} else if left == 0 {
					return nil
				}
			}
		},
	}, nil
}
