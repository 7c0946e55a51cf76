package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

// workload is goroutines that lock and unlock as fast as they can.
type workload struct {
	name                string
	clients, goroutines int // goroutines for each client
	names               int // that all goroutines share; 0 gives each goroutine names of its own
	padding             int // bytes added to each name
	held                time.Duration
	target              string
}

var workloads = []workload{
	{name: "Distinct names, 256 goroutines", clients: 1, goroutines: 256, target: "2×"},
	{name: "Distinct names, 16 goroutines", clients: 1, goroutines: 16, target: "1×"},
	{name: "Distinct names, 1 goroutine", clients: 1, goroutines: 1, target: "0.9×"},
	{name: "One hot lock, 4 clients × 16 goroutines, 50 µs held", clients: 4, goroutines: 16, names: 1, held: 50 * time.Microsecond, target: "2×, 0.1× p99"},
	{name: "Distinct 300-byte names, 2,048 goroutines", clients: 1, goroutines: 2048, padding: 300},
	{name: "100 shared names, 8 clients × 8 goroutines", clients: 8, goroutines: 8, names: 100},
}

const (
	namesEach = 64 // that a goroutine takes in turn
	// overtime is how long after a round a waiter may still get in, before its deadline ends the wait.
	overtime = 3 * time.Second
)

// sample is what one round measured.
type sample struct {
	perSecond, p50, p99, allocations, serverCPU float64 // times in µs
	calls, failures                             int64
}

type result struct {
	contender
	samples []sample
}

// race runs the rounds, with the contenders taking turns so that a slow spell of the machine hits them all.
func race(h *harness, server *redistest.Server, addr string, w workload, entrants []contender) []result {
	results := make([]result, len(entrants))
	for round := range *rounds {
		for i, c := range entrants {
			server.Do("FLUSHALL")
			clients := &harness{}
			var locks []withLock
			for range w.clients {
				locks = append(locks, c.connect(clients, addr))
			}
			w.run(h, server, locks, *duration/10, 2*round) // warms up connections and scripts
			results[i] = result{c, append(results[i].samples, w.run(h, server, locks, *duration, 2*round+1))}
			clients.close()
		}
	}
	return results
}

func (w workload) run(h *harness, server *redistest.Server, locks []withLock, length time.Duration, round int) sample {
	workers := make([]*worker, w.clients*w.goroutines)
	shared := make([]atomic.Int32, w.names)
	for i := range workers {
		workers[i] = w.newWorker(i, round, locks[i%w.clients], shared)
	}
	runtime.GC()
	cpu, mallocs, end := serverCPU(server), mallocCount(), time.Now().Add(length)
	var wg sync.WaitGroup
	for _, worker := range workers {
		wg.Go(func() { worker.run(end) })
	}
	wg.Wait()
	mallocs, cpu = mallocCount()-mallocs, serverCPU(server)-cpu

	var s sample
	var times []time.Duration
	for _, worker := range workers {
		times = append(times, worker.times...)
		s.perSecond += float64(worker.inTime) / length.Seconds()
		s.failures += worker.failures
		if worker.overlaps > 0 {
			h.Fatalf("two goroutines held one lock at once")
		}
	}
	slices.Sort(times)
	s.calls = int64(len(times))
	calls := float64(max(s.calls, 1))
	if len(times) > 0 {
		s.p50, s.p99 = times[len(times)/2].Seconds()*1e6, times[len(times)*99/100].Seconds()*1e6
	}
	s.allocations, s.serverCPU = mallocs/calls, cpu/calls*1e6
	return s
}

type worker struct {
	withLock withLock
	held     time.Duration
	names    []string
	inside   []*atomic.Int32 // for each name, how many are in its critical section

	times                      []time.Duration
	inTime, failures, overlaps int64
}

func (w workload) newWorker(index, round int, lock withLock, shared []atomic.Int32) *worker {
	worker := &worker{withLock: lock, held: w.held, times: make([]time.Duration, 0, 1<<20/(w.clients*w.goroutines))}
	for i := range namesEach {
		number, inside := index*namesEach+i, new(atomic.Int32)
		if w.names > 0 {
			number = int(uint32(number+1) * 2654435761 >> 8 % uint32(w.names)) // scattered, but the same for all contenders
			inside = &shared[number]
		}
		worker.names = append(worker.names, fmt.Sprintf("order:%s%d:%d", strings.Repeat("x", w.padding), round, number))
		worker.inside = append(worker.inside, inside)
	}
	return worker
}

func (w *worker) run(end time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), end.Add(overtime))
	defer cancel()
	var inside *atomic.Int32
	work := func() {
		if inside.Add(1) > 1 {
			w.overlaps++
		}
		if w.held > 0 {
			for start := time.Now(); time.Since(start) < w.held; { //nolint:revive // A sleep this short is not to be had.
			}
		}
		inside.Add(-1)
	}
	for i, start := 0, time.Now(); start.Before(end); i++ {
		inside = w.inside[i%namesEach]
		err := w.withLock(ctx, w.names[i%namesEach], work)
		now := time.Now()
		w.times = append(w.times, now.Sub(start))
		if start = now; err != nil {
			w.failures++
		} else if now.Before(end) {
			w.inTime++
		}
	}
}

func serverCPU(server *redistest.Server) (seconds float64) {
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		used, _ := strconv.ParseFloat(server.Info(field), 64)
		seconds += used
	}
	return seconds
}

func mallocCount() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Mallocs)
}
