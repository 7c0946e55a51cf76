package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
)

const (
	demoHerds, herdSize        = 4, 50 // processes, and goroutines in each
	demoCache, hotKey, hotPage = "page", "home", "<h1>Sale!</h1>"
	// queryTime is how long the database takes over the hot key.
	queryTime = 200 * time.Millisecond
)

func (f *serverFlags) pageKey() string { return f.prefix + ":" + hotKey }

// herd is what some goroutines that read the hot key have counted.
type herd struct {
	Reads int64 // that got the right value
	Loads int64
}

// stampede lets the herds loose together, and adds up what they report.
func (d *demo) stampede(ctx context.Context, role string) (total herd, err error) {
	actors, err := d.cast(ctx, demoHerds, role)
	defer actors.dismiss()
	if err != nil {
		return total, err
	}
	actors.cue(cue{})
	for _, actor := range actors {
		var h herd
		if err := actor.report(&h); err != nil {
			return total, err
		}
		fmt.Printf("   process %-7d read %2d, loaded %2d %s\n", actor.pid(), h.Reads, h.Loads, strings.Repeat("#", int(h.Loads)))
		total.Reads, total.Loads = total.Reads+h.Reads, total.Loads+h.Loads
	}
	return total, nil
}

// reader gets a key from Redis or from load.
type reader func(ctx context.Context, key string, load cache.Loader[string]) (string, error)

func (f *serverFlags) herdPart(client *redlatch.Client, cached bool) (part, error) {
	read := f.bareReader(client.Redis())
	if cached {
		// A slow Redis would be taken for a dead one, and each process would rightly load for itself.
		pages, err := cache.New(client, demoCache, cache.Config[string]{RedisTimeout: demoLimit})
		if err != nil {
			return nil, err
		}
		read = pages.Get
	}
	return func(ctx context.Context, _ cue) (any, error) { return runHerd(ctx, read) }, nil
}

// bareReader is the usual cache-aside, in which everyone who misses loads.
func (f *serverFlags) bareReader(rdb redis.UniversalClient) reader {
	return func(ctx context.Context, key string, load cache.Loader[string]) (string, error) {
		page, err := rdb.Get(ctx, f.pageKey()).Result()
		if !errors.Is(err, redis.Nil) {
			return page, err
		}
		if page, err = load(ctx, key); err != nil {
			return "", err
		}
		return page, rdb.Set(ctx, f.pageKey(), page, time.Minute).Err()
	}
}

func runHerd(ctx context.Context, read reader) (herd, error) {
	var reads, loads atomic.Int64
	database := func(ctx context.Context, _ string) (string, error) {
		loads.Add(1)
		time.Sleep(queryTime)
		return hotPage, ctx.Err()
	}
	errs := make([]error, herdSize)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			var page string
			if page, errs[i] = read(ctx, hotKey, database); page == hotPage {
				reads.Add(1)
			}
		})
	}
	wg.Wait()
	return herd{reads.Load(), loads.Load()}, cmp.Or(errs...)
}
