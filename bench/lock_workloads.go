package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

func lockWorkloads() []workload {
	return []workload{
		locking{clients: 1, goroutines: 256}.table("Distinct names, 256 goroutines", "2×"),
		locking{clients: 1, goroutines: 16}.table("Distinct names, 16 goroutines", "1×"),
		locking{clients: 1, goroutines: 1}.table("Distinct names, 1 goroutine", "0.9×"),
		locking{clients: 4, goroutines: 16, names: 1, held: 50 * time.Microsecond}.
			table("One hot lock, 4 clients × 16 goroutines, 50 µs held", "2×, 0.1× p99"),
		locking{clients: 1, goroutines: 2048, padding: 300}.table("Distinct 300-byte names, 2,048 goroutines", ""),
		locking{clients: 8, goroutines: 8, names: 100}.table("100 shared names, 8 clients × 8 goroutines", ""),
	}
}

// locking is goroutines that lock and unlock.
type locking struct {
	clients, goroutines int // goroutines for each client
	names               int // that all goroutines share; 0 gives each goroutine names of its own
	padding             int // bytes added to each name
	held                time.Duration
}

// namesEach is how many names a goroutine takes in turn.
const namesEach = 64

func (l locking) table(name, target string) workload {
	return workload{name: name, length: fullRound, target: target, contenders: enter(lockSetups(), l.prepare)}
}

func (l locking) prepare(_ context.Context, on stage, who setup[withLock]) (trial, error) {
	clients, shared := make([]withLock, l.clients), make([]atomic.Int32, l.names)
	for i := range clients {
		clients[i] = who.connect(on.harness, on.addr)
	}
	return trial{goroutines: l.clients * l.goroutines, operation: func(goroutine, pass int) operation {
		return l.operation(clients[goroutine%l.clients], goroutine, pass, shared)
	}}, nil
}

func (l locking) operation(lock withLock, goroutine, pass int, shared []atomic.Int32) operation {
	var names [namesEach]string
	var insides [namesEach]*atomic.Int32 // for each name, how many are in its critical section
	for i := range namesEach {
		number, inside := goroutine*namesEach+i, new(atomic.Int32)
		if l.names > 0 {
			number = int(uint32(number+1) * 2654435761 >> 8 % uint32(l.names)) // scattered, but the same for all contenders
			inside = &shared[number]
		}
		names[i], insides[i] = fmt.Sprintf("order:%s%d:%d", strings.Repeat("x", l.padding), pass, number), inside
	}

	var inside *atomic.Int32
	overlapped := false
	work := func() {
		if inside.Add(1) > 1 {
			overlapped = true
		}
		if l.held > 0 {
			for start := time.Now(); time.Since(start) < l.held; { //nolint:revive // A sleep this short is not to be had.
			}
		}
		inside.Add(-1)
	}
	return func(ctx context.Context, i int) error {
		inside = insides[i%namesEach]
		err := lock(ctx, names[i%namesEach], work)
		if overlapped {
			return wrong("two goroutines held one lock at once")
		}
		return err
	}
}
