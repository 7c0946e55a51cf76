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
		throng.table("Distinct names, 256 goroutines", "2×"),
		group.table("Distinct names, 16 goroutines", "1×"),
		loner.table("Distinct names, 1 goroutine", "0.9×"),
		rivalry.table("One hot lock, "+rivalry.rivals("goroutine"), "2×, 0.1× p99"),
		locking{clients: 1, goroutines: 2048, padding: 300}.table("Distinct 300-byte names, 2,048 goroutines", ""),
		locking{clients: 8, goroutines: 8, names: 100}.table("100 shared names, 8 clients × 8 goroutines", ""),
	}
}

// The crowds that the features for locks share.
var (
	throng  = locking{clients: 1, goroutines: 256}
	group   = locking{clients: 1, goroutines: 16}
	loner   = locking{clients: 1, goroutines: 1}
	rivalry = locking{clients: 4, goroutines: 16, names: 1, held: 50 * time.Microsecond}
)

// locking is goroutines that lock and unlock.
type locking struct {
	clients, goroutines int // goroutines for each client
	names               int // that all goroutines share; 0 gives each goroutine names of its own
	padding             int // bytes added to each name
	companions          int // further names that each call takes with its first
	sharedTenths        int // of the calls, how many in ten read or take a permit; the others exclude everyone
	sharers             int // how many of those may be inside at once
	held                time.Duration
}

// step is what one call takes.
type step struct {
	names  []string
	shared bool
	number int // of the names
}

// A section takes its lock, runs work, and returns once Redis has released the lock. A binder makes that of a step, untimed.
type (
	section func(ctx context.Context, work func()) error
	binder  func(step) section
)

// stepsEach is how many steps a goroutine takes in turn.
const stepsEach = 64

func (l locking) callers() int { return l.clients * l.goroutines }

// rivals describes a crowd that contends.
func (l locking) rivals(noun string) string {
	return fmt.Sprintf("%d clients × %s, %d µs held", l.clients, counted(l.goroutines, noun), l.held.Microseconds())
}

// room is what a name admits. A shared step takes 1 of it, and any other all.
func (l locking) room() int32 { return int32(max(l.sharers, 1)) }

func (l locking) table(name, target string) workload {
	return workload{name: name, length: fullRound, target: target, contenders: enter(byName(lockSetups()), l.prepare)}
}

// briefTable has short rounds, for the features with many tables.
func (l locking) briefTable(name string, contenders []contender) workload {
	return workload{name: name, length: shortRound, target: "2×", prorated: l.held == 0, contenders: contenders}
}

// byName adapts the set-ups of locks that take one name.
func byName(setups []setup[withLock]) []setup[binder] {
	adapted := make([]setup[binder], len(setups))
	for i, who := range setups {
		adapted[i] = setup[binder]{who.name, who.ours, func(h *harness, addr string) binder {
			lock := who.connect(h, addr)
			return func(s step) section {
				name := s.names[0]
				return func(ctx context.Context, work func()) error { return lock(ctx, name, work) }
			}
		}}
	}
	return adapted
}

func (l locking) prepare(_ context.Context, on stage, who setup[binder]) (trial, error) {
	clients, shared := make([]binder, l.clients), make([]atomic.Int32, l.names)
	for i := range clients {
		clients[i] = who.connect(on.harness, on.addr)
	}
	return trial{goroutines: l.callers(), operation: func(goroutine, pass int) operation {
		return l.operation(clients[goroutine%l.clients], l.steps(goroutine, pass), shared)
	}}, nil
}

// steps are the same for all contenders, in Go or in Java.
func (l locking) steps(goroutine, pass int) (steps [stepsEach]step) {
	for i := range steps {
		number := goroutine*stepsEach + i
		shared := (goroutine+i)%10 < l.sharedTenths
		if l.names > 0 {
			number = int(uint32(number+1) * 2654435761 >> 8 % uint32(l.names)) // scattered
		}
		names := []string{fmt.Sprintf("order:%s%d:%d", strings.Repeat("x", l.padding), pass, number)}
		for companion := range l.companions {
			names = append(names, fmt.Sprintf("%s:%d", names[0], companion))
		}
		steps[i] = step{names, shared, number}
	}
	return steps
}

var errOverlap = wrong("a lock let in more callers at once than it may")

func (l locking) operation(bind binder, steps [stepsEach]step, shared []atomic.Int32) operation {
	type call struct {
		section section
		inside  *atomic.Int32 // how much of the name's room is taken
		weight  int32
	}
	var calls [stepsEach]call
	room := l.room()
	for i, s := range steps {
		calls[i] = call{bind(s), new(atomic.Int32), room}
		if l.names > 0 {
			calls[i].inside = &shared[s.number]
		}
		if s.shared {
			calls[i].weight = 1
		}
	}

	var c *call
	overlapped := false
	work := func() {
		if c.inside.Add(c.weight) > room {
			overlapped = true
		}
		if l.held > 0 {
			for start := time.Now(); time.Since(start) < l.held; { //nolint:revive // A sleep this short is not to be had.
			}
		}
		c.inside.Add(-c.weight)
	}
	return func(ctx context.Context, i int) error {
		c = &calls[i%stepsEach]
		err := c.section(ctx, work)
		if overlapped {
			return errOverlap
		}
		return err
	}
}
