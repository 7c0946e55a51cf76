package batch

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// MaxWeight caps a batch, so that no script holds Redis for much over a millisecond, and its count fits a byte.
	MaxWeight = 250
	// inFlight requests keep the server busy while the client works on the last reply.
	inFlight = 2
	// A request older than stallAfter may be hung, and stops counting against inFlight.
	stallAfter = 25 * time.Millisecond
	// Counting hung ones, bulk work may fill bulkSlots requests; the rest are kept for urgent work.
	bulkSlots, allSlots = 4, 8
)

type entry[T any] struct {
	item          T
	shard, weight int32
}

// lane is the queue for one server, and the workers that empty it. Workers start on demand and live until the client
// closes, because a new goroutine would have to grow its stack for go-redis each time.
type lane[T any] struct {
	batcher *Batcher[T]

	mu           sync.Mutex // guards the rest, and the workers' busySince
	urgent, bulk fifo[entry[T]]
	workers      []*worker[T]
	waking       bool        // a worker is on its way to the queues
	stallTimer   *time.Timer // looks again while every request is in flight
	timerSet     bool
}

type worker[T any] struct {
	wake      chan struct{}
	busySince lease.Instant // zero while idle
	items     [keyspace.Shards][]T
	groups    []Group[T]
}

func (l *lane[T]) add(e entry[T], priority Priority) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if priority == Urgent {
		l.urgent.push(e)
	} else {
		l.bulk.push(e)
	}
	if !l.waking {
		l.dispatch(false)
	}
}

// mayStart reports whether there is work, and room for a request beside those of the busy workers.
func (l *lane[T]) mayStart(lookForStalls bool) bool {
	busy, stalled := 0, 0
	for _, w := range l.workers {
		if w.busySince != 0 {
			busy++
			if lookForStalls && lease.Now().Sub(w.busySince) >= stallAfter {
				stalled++
			}
		}
	}
	return busy-stalled < inFlight && (l.urgent.len() > 0 && busy < allSlots || l.bulk.len() > 0 && busy < bulkSlots)
}

// dispatch wakes a worker if one may start, or else sees to it that the queues are looked at again.
func (l *lane[T]) dispatch(lookForStalls bool) {
	switch {
	case l.urgent.len()+l.bulk.len() == 0:
	case l.mayStart(lookForStalls):
		w := l.idleWorker()
		l.waking, w.busySince = true, lease.Now()
		w.wake <- struct{}{}
	case l.stallTimer == nil:
		l.timerSet, l.stallTimer = true, time.AfterFunc(stallAfter, l.onStallTimer)
	case !l.timerSet:
		l.timerSet = true
		l.stallTimer.Reset(stallAfter)
	}
}

func (l *lane[T]) onStallTimer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timerSet = false
	if !l.waking {
		l.dispatch(true)
	}
}

func (l *lane[T]) idleWorker() *worker[T] {
	for _, w := range l.workers {
		if w.busySince == 0 {
			return w
		}
	}
	w := &worker[T]{wake: make(chan struct{}, 1)}
	l.workers = append(l.workers, w)
	l.batcher.client.Go(func(ctx context.Context) { l.work(ctx, w) })
	return w
}

func (l *lane[T]) work(ctx context.Context, w *worker[T]) {
	defer l.stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		}
		for woken := true; ctx.Err() == nil; woken = false {
			count := l.take(w, woken)
			if count == 0 {
				break
			}
			l.batcher.send(ctx, w.groups)
			l.batcher.reroute(ctx)
			if count > 1 {
				// Let the callers that were just answered queue their next items, rather than leave with the first.
				runtime.Gosched()
			}
		}
	}
}

// take moves the next batch into w.groups and returns its size. With none to take, the worker becomes idle.
func (l *lane[T]) take(w *worker[T], woken bool) (count int) {
	for _, g := range w.groups {
		clear(g.Items)
		w.items[g.Shard] = g.Items[:0]
	}
	w.groups = w.groups[:0]

	l.mu.Lock()
	defer l.mu.Unlock()
	w.busySince = 0
	if woken {
		l.waking = false
	}
	if l.mayStart(true) {
		w.busySince = lease.Now()
		weight := int32(0)
		for _, queue := range []*fifo[entry[T]]{&l.urgent, &l.bulk} {
			for ; queue.len() > 0 && weight < MaxWeight; count++ {
				e := queue.pop()
				w.items[e.shard] = append(w.items[e.shard], e.item)
				weight += e.weight
			}
		}
		for shard, items := range w.items {
			if len(items) > 0 {
				w.groups = append(w.groups, Group[T]{shard, items})
			}
		}
	}
	if !l.waking {
		l.dispatch(false)
	}
	return count
}

// stop makes the lane start nothing more.
func (l *lane[T]) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waking = true
	if l.stallTimer != nil {
		l.stallTimer.Stop()
	}
}
