package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

const manyHoldsTitle = "100,000 holds in one client"

// manyHolds keeps 100,000 locks for two leases, and reports what that costs.
func manyHolds(h *harness, server *redistest.Server) {
	const count, takers, keep = 100_000, 250, 2 * lock.DefaultLease
	server.Do("FLUSHALL")
	locks, holds := newLocker(h, server.Addr), make([]*lock.Hold, count)
	usedMemory := func() float64 {
		used, _ := strconv.ParseFloat(server.Info("used_memory"), 64)
		return used
	}
	heap, goroutines, memory := heapInUse(), runtime.NumGoroutine(), usedMemory()

	var wg sync.WaitGroup
	for taker := range takers {
		wg.Go(func() {
			for i := taker; i < count; i += takers {
				hold, err := locks.Lock(context.Background(), "order:"+strconv.Itoa(i))
				h.check(err)
				hold.Context().Done() // as for a holder that watches it
				holds[i] = hold
			}
		})
	}
	wg.Wait()
	cpu := serverCPU(server)
	time.Sleep(keep)
	cpu = serverCPU(server) - cpu

	lost, leastLeft := 0, lock.DefaultLease
	for _, hold := range holds {
		if hold.Context().Err() != nil {
			lost++
		}
		leastLeft = min(leastLeft, time.Until(hold.Expiry()))
	}
	fmt.Printf("\n### %s\n\nHeld for %v: %d lost, and the least lease left is %.1f s of %v. ", manyHoldsTitle, keep, lost, leastLeft.Seconds(), lock.DefaultLease)
	fmt.Printf("Each takes %.0f bytes in the client and %.0f in Redis. ", (heapInUse()-heap)/count, (usedMemory()-memory)/count)
	fmt.Printf("They add %d goroutines, and renewing them takes %.0f%% of a server core.\n", runtime.NumGoroutine()-goroutines, 100*cpu/keep.Seconds())
	runtime.KeepAlive(holds)
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
