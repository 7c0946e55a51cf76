package main

import (
	"context"
	"errors"
	"sync"

	zerobloom "github.com/zeromicro/go-zero/core/bloom"
	zerohash "github.com/zeromicro/go-zero/core/hash"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"

	"github.com/redlatch/redlatch/bloom"
)

const (
	bloomCapacity = bloom.DefaultCapacity
	// go-zero always takes 14 hashes, and its docs advise 20 bits a key, for this rate.
	zeroHashes, zeroBits, zeroRate = 14, 20 * bloomCapacity, 0.000067
)

// filter is a Bloom filter that can be filled to its capacity, with the ids below that.
type filter struct {
	fill       func(ctx context.Context) error
	add        func(ctx context.Context, key string) error
	mayContain func(ctx context.Context, key string) (bool, error)
}

func bloomSetups() []setup[filter] {
	return []setup[filter]{
		{"redlatch, at go-zero's rate", true, redlatchFilter(bloom.Config{FalsePositiveRate: zeroRate})},
		{"redlatch, at its default of 1%", true, redlatchFilter(bloom.Config{})},
		{"go-zero", false, zeroFilter},
	}
}

func redlatchFilter(config bloom.Config) func(*harness, string) filter {
	return func(h *harness, addr string) filter {
		f, err := bloom.New(newRedlatch(h, addr), "user", config)
		h.check(err)
		keys := func(yield func(string, error) bool) {
			for id := range bloomCapacity {
				if !yield(keyOf(id), nil) {
					return
				}
			}
		}
		return filter{
			fill:       func(ctx context.Context) error { return f.Rebuild(ctx, keys) },
			add:        func(ctx context.Context, key string) error { return f.Add(ctx, key) },
			mayContain: f.MayContain,
		}
	}
}

// zeroFilter has one set-up only: go-zero makes its own go-redis client, one for each address, and never closes it.
func zeroFilter(h *harness, addr string) filter {
	const name = "users"
	store, err := zeroredis.NewRedis(zeroredis.RedisConf{Host: addr, Type: zeroredis.NodeType, NonBlock: true})
	h.check(err)
	f := zerobloom.New(store, name, zeroBits)
	return filter{
		fill: func(ctx context.Context) error {
			// One call loads each script. Its breaker would take a NOSCRIPT for every goroutine as an outage.
			_, err := f.ExistsCtx(ctx, nil)
			return errors.Join(err, f.AddCtx(ctx, nil), store.SetCtx(ctx, name, zeroBitmap()))
		},
		add:        func(ctx context.Context, key string) error { return f.AddCtx(ctx, []byte(key)) },
		mayContain: func(ctx context.Context, key string) (bool, error) { return f.ExistsCtx(ctx, []byte(key)) },
	}
}

// zeroBitmap is what a million calls of Add would leave, which would take most of a minute in every round. Were it wrong,
// the look-ups of present keys would fail.
var zeroBitmap = sync.OnceValue(func() string {
	bitmap := make([]byte, zeroBits/8)
	for id := range bloomCapacity {
		salted := append([]byte(keyOf(id)), 0)
		for salt := range byte(zeroHashes) {
			salted[len(salted)-1] = salt
			bit := zerohash.Hash(salted) % zeroBits
			bitmap[bit/8] |= 0x80 >> (bit % 8)
		}
	}
	return string(bitmap)
})
