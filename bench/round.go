package main

import (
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

// stallMargin makes a stall, which starts before its round, end after it.
const stallMargin = 50 * time.Millisecond

// sample is what one round measured.
type sample struct {
	perSecond, p50, p99, allocations, serverCPU float64 // times in µs
	calls, failures                             int64
	events                                      map[string]int64
	// keysRead and keysAdded are the server's own counts, which show where the work was done.
	keysRead, keysAdded int64
	compiling           time.Duration // spent by a JIT compiler
}

func (s sample) perCall(count int64) float64 { return float64(count) / float64(max(s.calls, 1)) }

type result struct {
	contender
	warmUp  warmUp
	samples []sample
}

// race runs the rounds, with the contenders taking turns so that a slow spell of the machine hits them all.
func (w workload) race(servers []*redistest.Server, addr string, rounds int) ([]result, error) {
	results := make([]result, len(w.contenders))
	for i, c := range w.contenders {
		results[i].contender = c
		if c.jit {
			var err error
			if results[i].warmUp, err = warm(*warmCap, w.length, func(round int) (sample, error) { return w.turn(servers, addr, c, round) }); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	for round := range rounds {
		for i, c := range w.contenders {
			s, err := w.turn(servers, addr, c, results[i].warmUp.rounds+round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			results[i].samples = append(results[i].samples, s)
		}
	}
	return results, nil
}

func (w workload) turn(servers []*redistest.Server, addr string, c contender, round int) (sample, error) {
	on := stage{&harness{}, servers[0], addr}
	defer on.close()
	for _, server := range servers {
		server.Do("FLUSHALL")
	}
	t, err := c.prepare(on)
	if err == nil && !c.jit { // the JVM keeps its connections from turn to turn
		_, err = w.pass(servers, 0, t, w.length/10, 2*round) // warms up connections and scripts
	}
	if err != nil {
		return sample{}, err
	}
	s, err := w.pass(servers, w.stalled, t, w.length, 2*round+1)
	if err != nil || t.verify == nil {
		return s, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), redistest.Patience)
	defer cancel()
	return s, t.verify(ctx, s)
}

// ready does what comes before a pass, and returns the part that is timed.
func (w workload) ready(t trial, pass int) (timed, error) {
	if t.elsewhere != nil {
		return t.elsewhere(pass)
	}
	workers, tallies := make([]*worker, t.goroutines), make([]*tally, t.goroutines)
	for i := range workers {
		workers[i] = &worker{operation: t.operation(i, pass), batch: w.batch(), times: make([]time.Duration, 0, 1<<20/len(workers))}
		tallies[i] = &workers[i].tally
	}
	return func(length time.Duration) (outcome, error) {
		mallocs, end := mallocCount(), time.Now().Add(length)
		var wg sync.WaitGroup
		for _, worker := range workers {
			wg.Go(func() { worker.run(end) })
		}
		wg.Wait()
		o := outcome{tallies: tallies, mallocs: mallocCount() - mallocs}
		for _, worker := range workers {
			if worker.wrong != nil {
				return o, worker.wrong
			}
		}
		return o, nil
	}, nil
}

// pass times t once. So many of the servers answer nothing until its length is over.
func (w workload) pass(servers []*redistest.Server, stalled int, t trial, length time.Duration, number int) (sample, error) {
	run, err := w.ready(t, number)
	if err != nil {
		return sample{}, err
	}
	read, stored := keyCounts(servers[0])
	runtime.GC()
	cpu := serverCPU(servers...)
	for _, server := range servers[:stalled] {
		server.Do("CLIENT", "PAUSE", strconv.FormatInt((length+stallMargin).Milliseconds(), 10), "ALL")
	}
	o, err := run(length)
	if err != nil {
		return sample{}, err
	}
	cpu = serverCPU(servers...) - cpu
	readAfter, storedAfter := keyCounts(servers[0])

	s := sample{keysRead: readAfter - read, keysAdded: storedAfter - stored, compiling: o.compiling, events: map[string]int64{}}
	for name, count := range t.events {
		s.events[name] = count.Swap(0)
	}
	var times []time.Duration
	for _, caller := range o.tallies {
		times = append(times, caller.times...)
		s.perSecond += float64(caller.inTime) / length.Seconds()
		if w.prorated {
			s.perSecond += caller.partly / length.Seconds()
		}
		s.failures += caller.failures
	}
	slices.Sort(times)
	s.calls = int64(len(times) * w.batch())
	percentile := func(p int) float64 { return times[len(times)*p/100].Seconds() * 1e6 / float64(w.batch()) }
	s.p50, s.p99 = percentile(50), percentile(99)
	s.allocations, s.serverCPU = o.mallocs/float64(s.calls), cpu/float64(s.calls)*1e6
	return s, nil
}

// timed runs the callers of a pass.
type timed func(length time.Duration) (outcome, error)

type outcome struct {
	tallies   []*tally
	mallocs   float64 // NaN if unknown
	compiling time.Duration
}

// tally is what one caller did.
type tally struct {
	times            []time.Duration // one for each batch
	inTime, failures int64
	partly           float64 // how much of the last call, which succeeded too late, lay within the round
}

type worker struct {
	operation operation
	batch     int

	tally
	wrong error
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
		if now.Before(end) {
			w.inTime += int64(w.batch - failed)
		} else if failed == 0 && start.Before(end) {
			w.partly = float64(end.Sub(start)) / float64(now.Sub(start))
		}
		start = now
	}
}

func serverCPU(servers ...*redistest.Server) (seconds float64) {
	for _, server := range servers {
		for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
			used, _ := strconv.ParseFloat(server.Info(field), 64)
			seconds += used
		}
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
