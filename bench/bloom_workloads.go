package main

import (
	"context"
	"sync/atomic"
)

const bloomGoroutines, falsePositives = 256, "False positives"

func bloomWorkloads() []workload {
	return []workload{
		{name: "Bloom look-up, half present, 256 goroutines", length: fullRound, target: "3×", contenders: enter(bloomSetups(), lookUps)},
		{name: "Bloom add, 256 goroutines", length: shortRound, contenders: enter(bloomSetups(), adds)},
	}
}

func (f filter) mustContain(ctx context.Context, key string) error {
	maybe, err := f.mayContain(ctx, key)
	if err == nil && !maybe {
		return wrong("%s was added, and is reported absent", key)
	}
	return err
}

func lookUps(ctx context.Context, on stage, who setup[filter]) (trial, error) {
	const each = bloomCapacity / bloomGoroutines
	f, mistaken := who.connect(on.harness, on.addr), new(atomic.Int64)
	return trial{
		goroutines: bloomGoroutines,
		operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				if (goroutine+i)%2 == 0 {
					return f.mustContain(ctx, keyOf(goroutine*each+i/2%each))
				}
				maybe, err := f.mayContain(ctx, keyOf(newID(goroutine, pass, i)))
				if maybe && err == nil {
					mistaken.Add(1)
				}
				return err
			}
		},
		events: map[string]*atomic.Int64{falsePositives: mistaken},
		// A filter that is not ready says "maybe" to everything, and has less to do.
		verify: func(_ context.Context, s sample) error {
			if s.perCall(s.events[falsePositives]) > 0.1 {
				return wrong("%d false positives in %d calls", s.events[falsePositives], s.calls)
			}
			return nil
		},
	}, f.fill(ctx)
}

func adds(ctx context.Context, on stage, who setup[filter]) (trial, error) {
	f, lastAdded := who.connect(on.harness, on.addr), make([]string, bloomGoroutines)
	return trial{
		goroutines: bloomGoroutines,
		operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				key := keyOf(newID(goroutine, pass, i))
				err := f.add(ctx, key)
				if err == nil {
					lastAdded[goroutine] = key
				}
				return err
			}
		},
		// A filter that is not ready drops what is added, and then says "maybe" to everything.
		verify: func(ctx context.Context, _ sample) error {
			const sampled = 16
			absent := false
			for goroutine, key := range lastAdded[:sampled] {
				if err := f.mustContain(ctx, key); err != nil {
					return err
				}
				maybe, err := f.mayContain(ctx, keyOf(-1-goroutine))
				absent = absent || err == nil && !maybe
			}
			if !absent {
				return wrong("the filter reports nothing absent")
			}
			return nil
		},
	}, f.fill(ctx)
}
