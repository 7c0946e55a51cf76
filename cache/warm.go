package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// WarmConfig configures Warm. The zero value is ready to use.
type WarmConfig struct {
	// Rate is the most keys that are loaded in a second. The default is 1,000.
	Rate int
	// BatchSize is the most keys in one call of the loader. The default is 100, or Rate if that is less.
	BatchSize int
	// OnProgress is called after each batch.
	OnProgress func(Progress)
}

// Progress is how far Warm has come.
type Progress struct {
	// Keys counts those that the iterator has given, and Stored those of them that were not cached and now are.
	Keys, Stored int64
}

// Warm loads those of the keys that are not cached, a batch at a time. It stops at the first error: of the iterator, the
// loader, or Redis. Calling it again goes quickly over what is done.
//
// It takes keys and a loader, not values, because a value that was read before its key was leased could be older than an
// invalidation. So it never overwrites a newer value, and never brings an old one back.
func (c *Cache[V]) Warm(ctx context.Context, keys iter.Seq2[string, error], load BatchLoader[V], config WarmConfig) (Progress, error) {
	w := warmer[V]{Cache: c, from: source[V]{many: load}, rate: cmp.Or(config.Rate, 1000), onProgress: config.OnProgress}
	size := cmp.Or(config.BatchSize, min(100, w.rate))
	switch {
	case keys == nil || load == nil:
		return w.progress, errors.New("cache: Warm needs keys and a loader, and one is nil")
	case w.rate < 0:
		return w.progress, fmt.Errorf("cache: WarmConfig.Rate is %d; use 1 or more", w.rate)
	case size < 0 || size > MaxKeys:
		return w.progress, fmt.Errorf("cache: WarmConfig.BatchSize is %d; use 1 to %d", size, MaxKeys)
	}
	var batch []string
	for key, err := range keys {
		if err != nil {
			return w.progress, fmt.Errorf("cache: list the keys to warm: %w", err)
		}
		if batch = append(batch, key); len(batch) == size {
			if err := w.warm(ctx, batch); err != nil {
				return w.progress, err
			}
			batch = batch[:0]
		}
	}
	var err error
	if len(batch) > 0 {
		err = w.warm(ctx, batch)
	}
	return w.progress, err
}

type warmer[V any] struct {
	*Cache[V]
	from       source[V]
	rate       int
	onProgress func(Progress)

	progress Progress
	nextLoad lease.Instant
}

func (w *warmer[V]) warm(ctx context.Context, keys []string) error {
	var wants []want[V]
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		wants = append(wants, want[V]{key: key})
	}
	if err := w.admit(ctx, wants); err != nil {
		return err
	}
	if err := w.read(ctx, wants); err != nil {
		return err
	}
	if wants = slices.DeleteFunc(wants, func(w want[V]) bool { return w.item != nil }); len(wants) > 0 {
		if !sleep(ctx, w.nextLoad.Sub(lease.Now())) {
			return ctx.Err()
		}
		now := lease.Now()
		w.nextLoad = now.Add(time.Duration(len(wants)) * time.Second / time.Duration(w.rate))
		for i := range wants {
			wants[i].stale = nil
		}
		if err := w.obtain(ctx, w.from, wants, now); err != nil {
			return err
		}
	}
	for i := range wants {
		if wants[i].flight.stored {
			w.progress.Stored++
		}
	}
	if w.progress.Keys += int64(len(keys)); w.onProgress != nil {
		w.onProgress(w.progress)
	}
	return nil
}
