package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

const plenty = 1e9

// sale is a workload: goroutines that order from so many items of so many units each.
type sale struct {
	goroutines, items int
	units             int64
	confirm           bool
}

func stockWorkloads() []workload {
	table := func(name string, length time.Duration, target string, s sale) workload {
		return workload{name: name + ", " + counted(s.goroutines, "goroutine"), length: length, target: target, contenders: enter(stockSetups(), s.prepare)}
	}
	return []workload{
		table("Reserve one hot item", fullRound, "2×", sale{goroutines: 256, items: 1, units: plenty}),
		table("Reserve one hot item", shortRound, "", sale{goroutines: 16, items: 1, units: plenty}),
		table("Reserve one hot item", shortRound, "", sale{goroutines: 1, items: 1, units: plenty}),
		table("Reserve and confirm", shortRound, "", sale{goroutines: 256, items: 1, units: plenty, confirm: true}),
		table("Reserve a sold-out item", shortRound, "", sale{goroutines: 256, items: 1}),
		table("Reserve among 10 items", shortRound, "", sale{goroutines: 256, items: 10, units: plenty}),
		table("Reserve among 1,000 items", shortRound, "", sale{goroutines: 256, items: 1000, units: plenty}),
	}
}

func (s sale) prepare(ctx context.Context, on stage, who setup[shop]) (trial, error) {
	shop, items := who.connect(on.harness, on.addr), keysUpTo(s.items)
	wins := make([]struct {
		count int64
		_     [56]byte // a cache line each
	}, s.goroutines)
	return trial{
		goroutines: s.goroutines,
		operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				item, order := items[(goroutine*7919+i*31)%len(items)], keyOf(newID(goroutine, pass, i))
				won, err := shop.reserve(ctx, item, order)
				if err == nil && won != (s.units > 0) {
					return wrong("order %s won: %v", order, won)
				}
				if won {
					wins[goroutine].count++
				}
				if won && s.confirm {
					return shop.confirm(ctx, item, order)
				}
				return err
			}
		},
		verify: func(ctx context.Context, _ sample) error {
			var unaccounted int64
			for _, w := range wins {
				unaccounted += w.count
			}
			for _, item := range items {
				taken, err := shop.taken(ctx, item)
				if err != nil {
					return err
				}
				unaccounted -= taken
			}
			if unaccounted != 0 {
				return wrong("%d more orders won than units were taken", unaccounted)
			}
			return nil
		},
	}, shop.create(ctx, items, s.units)
}

const crowdTitle = "Ten buyers for each unit"

// crowds runs whole sales of growing size, in which each winner confirms.
func crowds(h *harness, server *redistest.Server) {
	const goroutines, item = 256, "lamp"
	fmt.Printf("\n### %s\n\n| Buyers | Units | Sold | Time | Time a buyer | Redis memory an order |\n| ---: | ---: | ---: | ---: | ---: | ---: |\n", crowdTitle)
	for _, units := range []int64{10_000, 100_000, 1_000_000} {
		server.Do("FLUSHALL")
		ctx, shop := context.Background(), redlatchShop(h, server.Addr)
		h.check(shop.create(ctx, []string{item}, units))
		var next, sold atomic.Int64
		var buyers sync.WaitGroup
		memory, start := server.Number("used_memory"), time.Now()
		for range goroutines {
			buyers.Go(func() {
				for n := next.Add(1); n <= 10*units; n = next.Add(1) {
					order := "order-" + strconv.FormatInt(1e8+n, 10)
					won, err := shop.reserve(ctx, item, order)
					if won {
						err = shop.confirm(ctx, item, order)
						sold.Add(1)
					}
					h.check(err)
				}
			})
		}
		buyers.Wait()
		took := time.Since(start)
		taken, err := shop.taken(ctx, item)
		h.check(err)
		if sold.Load() != units || taken != units {
			h.Fatalf("%d orders won and %d units were taken, of %d", sold.Load(), taken, units)
		}
		fmt.Printf("| %d | %d | %d | %.2f s | %.2f µs | %d bytes |\n", 10*units, units, sold.Load(), took.Seconds(),
			took.Seconds()*1e6/float64(10*units), int64(server.Number("used_memory")-memory)/units)
	}
}
