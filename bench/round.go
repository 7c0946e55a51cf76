package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

// overtime is how long after a round a call may still return, before its deadline ends it.
const overtime = 3 * time.Second

// sample is what one round measured.
type sample struct {
	perSecond, p50, p99, allocations, serverCPU float64 // times in µs
	calls, failures                             int64
	events                                      map[string]int64
	// keysRead and keysAdded are the server's own counts, which show where the work was done.
	keysRead, keysAdded int64
}

func (s sample) perCall(count int64) float64 { return float64(count) / float64(max(s.calls, 1)) }

type result struct {
	contender
	samples []sample
}

// race runs the rounds, with the contenders taking turns so that a slow spell of the machine hits them all.
func (w workload) race(server *redistest.Server, addr string, rounds int) ([]result, error) {
	results := make([]result, len(w.contenders))
	for round := range rounds {
		for i, c := range w.contenders {
			s, err := w.turn(stage{&harness{}, server, addr}, c, round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			results[i] = result{c, append(results[i].samples, s)}
		}
	}
	return results, nil
}

func (w workload) turn(on stage, c contender, round int) (sample, error) {
	defer on.close()
	on.server.Do("FLUSHALL")
	t, err := c.prepare(on)
	if err == nil {
		_, err = w.pass(on.server, t, w.length/10, 2*round) // warms up connections and scripts
	}
	if err != nil {
		return sample{}, err
	}
	s, err := w.pass(on.server, t, w.length, 2*round+1)
	if err != nil || t.verify == nil {
		return s, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), redistest.Patience)
	defer cancel()
	return s, t.verify(ctx, s)
}

func (w workload) pass(server *redistest.Server, t trial, length time.Duration, number int) (sample, error) {
	workers := make([]*worker, t.goroutines)
	for i := range workers {
		workers[i] = &worker{operation: t.operation(i, number), batch: w.batch(), times: make([]time.Duration, 0, 1<<20/len(workers))}
	}
	read, stored := keyCounts(server)
	runtime.GC()
	cpu, mallocs, end := serverCPU(server), mallocCount(), time.Now().Add(length)
	var wg sync.WaitGroup
	for _, worker := range workers {
		wg.Go(func() { worker.run(end) })
	}
	wg.Wait()
	mallocs, cpu = mallocCount()-mallocs, serverCPU(server)-cpu
	readAfter, storedAfter := keyCounts(server)

	s := sample{keysRead: readAfter - read, keysAdded: storedAfter - stored, events: map[string]int64{}}
	for name, count := range t.events {
		s.events[name] = count.Swap(0)
	}
	var times []time.Duration
	var err error
	for _, worker := range workers {
		times, err = append(times, worker.times...), cmp.Or(err, worker.wrong)
		s.perSecond += float64(worker.inTime) / length.Seconds()
		s.failures += worker.failures
	}
	if err != nil {
		return s, err
	}
	slices.Sort(times)
	s.calls = int64(len(times) * w.batch())
	percentile := func(p int) float64 { return times[len(times)*p/100].Seconds() * 1e6 / float64(w.batch()) }
	s.p50, s.p99 = percentile(50), percentile(99)
	s.allocations, s.serverCPU = mallocs/float64(s.calls), cpu/float64(s.calls)*1e6
	return s, nil
}

type worker struct {
	operation operation
	batch     int

	times            []time.Duration // one for each batch
	inTime, failures int64
	wrong            error
}

func (w *worker) run(end time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), end.Add(overtime))
	defer cancel()
	for i, start := 0, time.Now(); i == 0 || start.Before(end); {
		failed := 0
		for range w.batch {
			if err := w.operation(ctx, i); err != nil {
				if failed++; errors.Is(err, errWrong) {
					w.wrong = err
					return
				}
			}
			i++
		}
		now := time.Now()
		w.times, w.failures = append(w.times, now.Sub(start)), w.failures+int64(failed)
		if start = now; now.Before(end) {
			w.inTime += int64(w.batch - failed)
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

func keyCounts(server *redistest.Server) (read, stored int64) {
	stored, _ = strconv.ParseInt(server.Do("DBSIZE"), 10, 64)
	return int64(server.Number("keyspace_hits")), stored
}

func mallocCount() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Mallocs)
}
