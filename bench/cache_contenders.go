package main

import (
	"context"
	"slices"
	"time"
	"unsafe"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/redistest"
)

const (
	// peerTTL is Redlatch's default, and peerLocalEntries about as many users as its default tier in memory holds.
	peerTTL          = 10 * time.Minute
	peerLocalEntries = 100_000
)

// redisTimeout is zero, for the default, except in tests, which a stalled machine must not fail.
var redisTimeout time.Duration

// cacheClient is one process's view of a read-through cache.
type cacheClient[V any] struct {
	get        func(ctx context.Context, key string) (V, error)
	invalidate func(ctx context.Context, key string) error
}

// readThrough puts a connected client in front of a loader.
type readThrough[V any] func(load cache.Loader[V]) cacheClient[V]

type cacheSetup[V any] = setup[readThrough[V]]

// tier says whether a client keeps values in memory too.
type tier bool

const withLocal, noLocal tier = true, false

func (t tier) label(name string) string {
	if t == noLocal {
		return name + ", no local tier"
	}
	return name
}

// cacheSetups returns every library, as it comes and in its faster set-ups.
func cacheSetups[V any](local tier) []cacheSetup[V] {
	return []cacheSetup[V]{
		redlatchCache(local.label("redlatch"), cache.Config[V]{DisableLocal: local == noLocal}),
		goRedisCache[V]("go-redis/cache", plain, local, rediscache.Options{}),
		goRedisCache[V]("go-redis/cache, auto-pipelined", autoPipelined, local, uncompressed),
		goRedisCache[V]("go-redis/cache, full duplex", fullDuplex, local, uncompressed),
		rueidisAside[V]("rueidisaside", local, rueidisaside.ClientOption{}),
	}
}

// fillSetups adds rueidisaside's other way to lock a key, which only a miss takes.
func fillSetups[V any](tiers ...tier) (setups []cacheSetup[V]) {
	for _, local := range tiers {
		setups = slices.Concat(setups, cacheSetups[V](local))
		setups = append(setups, rueidisAside[V]("rueidisaside, Lua lock", local, rueidisaside.ClientOption{UseLuaLock: true}))
	}
	return setups
}

// memorySetups leaves out the ways to reach Redis, which a hit in memory does not take.
func memorySetups[V any]() []cacheSetup[V] {
	return []cacheSetup[V]{
		redlatchCache("redlatch", cache.Config[V]{}),
		goRedisCache[V]("go-redis/cache", plain, withLocal, rediscache.Options{}),
		goRedisCache[V]("go-redis/cache, uncompressed", plain, withLocal, uncompressed),
		rueidisAside[V]("rueidisaside", withLocal, rueidisaside.ClientOption{}),
	}
}

func newCache[V any](h *harness, addr string, config cache.Config[V]) *cache.Cache[V] {
	config.RedisTimeout = redisTimeout
	c, err := cache.New(newRedlatch(h, addr), "user", config)
	h.check(err)
	redistest.Eventually(h, "the cache serves from memory", func() bool { return config.DisableLocal || c.Stats().LocalServing })
	return c
}

func redlatchCache[V any](name string, config cache.Config[V]) cacheSetup[V] {
	return cacheSetup[V]{name, true, func(h *harness, addr string) readThrough[V] {
		c := newCache(h, addr, config)
		return func(load cache.Loader[V]) cacheClient[V] {
			return cacheClient[V]{
				get:        func(ctx context.Context, key string) (V, error) { return c.Get(ctx, key, load) },
				invalidate: func(ctx context.Context, key string) error { return c.Invalidate(ctx, key) },
			}
		}
	}}
}

// uncompressed spares go-redis/cache the S2 that it puts on every value of 64 bytes or more.
var uncompressed = rediscache.Options{Marshal: msgpack.Marshal, Unmarshal: msgpack.Unmarshal}

func goRedisCache[V any](name string, dial dialer, local tier, options rediscache.Options) cacheSetup[V] {
	return cacheSetup[V]{local.label(name), false, func(h *harness, addr string) readThrough[V] {
		options := options // the library keeps a pointer to them
		if options.Redis = dial(h, addr); local == withLocal {
			options.LocalCache = rediscache.NewTinyLFU(peerLocalEntries, peerTTL)
		}
		c := rediscache.New(&options)
		return func(load cache.Loader[V]) cacheClient[V] {
			do := func(item *rediscache.Item) (any, error) { return load(item.Context(), item.Key) }
			return cacheClient[V]{invalidate: c.Delete, get: func(ctx context.Context, key string) (value V, err error) {
				err = c.Once(&rediscache.Item{Ctx: ctx, Key: key, Value: &value, TTL: peerTTL, Do: do})
				return value, err
			}}
		}
	}}
}

// rueidisAside without a local tier cannot wake a caller who waits for another's load, so its callers must not share a miss.
func rueidisAside[V any](name string, local tier, options rueidisaside.ClientOption) cacheSetup[V] {
	return cacheSetup[V]{local.label(name), false, func(h *harness, addr string) readThrough[V] {
		options.ClientOption = rueidis.ClientOption{InitAddress: []string{addr}, DisableCache: local == noLocal}
		client, err := rueidisaside.NewClient(options)
		h.check(err)
		h.Cleanup(client.Close)
		c := rueidisaside.NewTypedCacheAsideClient(client, pack[V], unpack[V])
		return func(load cache.Loader[V]) cacheClient[V] {
			loadPointer := func(ctx context.Context, key string) (*V, error) {
				value, err := load(ctx, key)
				return &value, err
			}
			return cacheClient[V]{invalidate: c.Del, get: func(ctx context.Context, key string) (V, error) {
				value, err := c.Get(ctx, peerTTL, key, loadPointer)
				if err != nil {
					return *new(V), err
				}
				return *value, nil
			}}
		}
	}}
}

// pack and unpack are msgpack for clients that deal in strings, without the copy of a conversion.
func pack[V any](value *V) (string, error) {
	data, err := msgpack.Marshal(value)
	return rueidis.BinaryString(data), err
}

func unpack[V any](text string) (*V, error) {
	value := new(V)
	return value, msgpack.Unmarshal(unsafe.Slice(unsafe.StringData(text), len(text)), value)
}
