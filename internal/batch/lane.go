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
	// MaxWeight caps a batch, so that no script holds Redis for more than a few milliseconds, and its count fits a byte.
	MaxWeight = 250
	// Once crowd items are in flight, others wait and go together, unless worthSending of them are waiting already.
	crowd, worthSending = 2, 100
	// After a reply, a worker waits for more items for an eighth of the round trip, within these bounds.
	longestLinger, mostYields = 150 * time.Microsecond, 1000
	// After a round trip longer than farAfter, waiting costs more than a small batch does, and an eager batcher is more so.
	farAfter, eagerIfFar = time.Millisecond, 40
	// A request older than stallAfter may be hung, and its items stop counting as in flight.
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

	mu           sync.Mutex // guards the rest, and the workers' busySince and size
	urgent, bulk fifo[entry[T]]
	weight       int // of both queues
	workers      []*worker[T]
	far          bool        // the last round trip was long
	waking       bool        // a worker is on its way to the queues
	stallTimer   *time.Timer // looks again while every request is in flight
	timerSet     bool
}

type worker[T any] struct {
	wake      chan struct{}
	busySince lease.Instant // zero while idle
	size      int           // items in its request
	items     [keyspace.Shards][]T
	groups    []Group[T]
}

func (l *lane[T]) add(e entry[T], priority Priority) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.weight += int(e.weight)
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
	busy, inFlight := 0, 0
	for _, w := range l.workers {
		if w.busySince != 0 {
			busy++
			if !lookForStalls || lease.Now().Sub(w.busySince) < stallAfter {
				inFlight += w.size
			}
		}
	}
	if inFlight >= crowd {
		eager := l.batcher.eagerWeight
		if l.far {
			eager = min(eager, eagerIfFar)
		}
		return (l.queued() >= worthSending || eager > 0 && l.weight >= eager) && busy < bulkSlots
	}
	return l.urgent.len() > 0 && busy < allSlots || l.bulk.len() > 0 && busy < bulkSlots
}

func (l *lane[T]) queued() int { return l.urgent.len() + l.bulk.len() }

// dispatch wakes a worker if one may start, or else sees to it that the queues are looked at again.
func (l *lane[T]) dispatch(lookForStalls bool) {
	switch {
	case l.queued() == 0:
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
		for woken := true; ctx.Err() == nil && l.take(w, woken); woken = false {
			l.batcher.send(ctx, w.groups)
			l.batcher.reroute(ctx)
			if w.size > 1 {
				l.linger(w)
			}
		}
	}
}

// linger lets the callers that were just answered queue their next items, rather than leave with the first of them and
// keep the others waiting for a whole round trip. It yields, because no timer is this precise.
func (l *lane[T]) linger(w *worker[T]) {
	now := lease.Now()
	until := now.Add(min(now.Sub(w.busySince)/8, longestLinger))
	for range mostYields {
		runtime.Gosched()
		l.mu.Lock()
		enough := l.queued() >= w.size
		l.mu.Unlock()
		if enough || lease.Now() >= until {
			return
		}
	}
}

// take moves the next batch into w.groups. With none to take, the worker becomes idle.
func (l *lane[T]) take(w *worker[T], woken bool) (taken bool) {
	for _, g := range w.groups {
		clear(g.Items)
		w.items[g.Shard] = g.Items[:0]
	}
	w.groups = w.groups[:0]

	l.mu.Lock()
	defer l.mu.Unlock()
	if !woken {
		l.far = lease.Now().Sub(w.busySince) > farAfter
	}
	w.busySince, w.size = 0, 0
	if woken {
		l.waking = false
	}
	if l.mayStart(true) {
		w.busySince = lease.Now()
		weight := int32(0)
		for _, queue := range []*fifo[entry[T]]{&l.urgent, &l.bulk} {
			for ; queue.len() > 0 && weight < MaxWeight; w.size++ {
				e := queue.pop()
				w.items[e.shard] = append(w.items[e.shard], e.item)
				weight += e.weight
			}
		}
		l.weight -= int(weight)
		for shard, items := range w.items {
			if len(items) > 0 {
				w.groups = append(w.groups, Group[T]{shard, items})
			}
		}
	}
	if !l.waking {
		l.dispatch(false)
	}
	return w.size > 0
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
