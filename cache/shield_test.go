package cache_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestLoadsAreCapped(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]func(t *testing.T) string{
		"Redis is cold": func(t *testing.T) string { return startFresh(t).Addr },
		"Redis is down": func(t *testing.T) string { return "127.0.0.1:" + redistest.ReservePort(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPeer(t, address(t), config{DisableLocal: true, LoadWait: redistest.Patience})
			var started atomic.Int32
			gate := make(chan struct{})
			var gets []<-chan result
			for _, key := range expect.Numbered("k", 1000) {
				gets = append(gets, p.getLater(expect.Patient(t), key, func(context.Context, string) (string, error) {
					started.Add(1)
					<-gate
					return "1", nil
				}))
			}
			redistest.Eventually(t, "the cap is reached", func() bool { return started.Load() >= 128 })
			time.Sleep(300 * time.Millisecond)
			running := started.Load()
			close(gate)
			expect.Equal(t, "loads at once", running, 128)
			for _, got := range gets {
				wantResult(t, expect.Event(t, got), "1")
			}
		})
	}
}

func TestWaitForALoadSlotIsBoundedAndIsNoFailureElsewhere(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{MaxLoads: 1, LoadWait: 50 * time.Millisecond})
	db := newDatabase("k", "1")
	a.startPaused("busy", db.load)
	_, err := a.Get(expect.Patient(t), "k", db.load)
	expect.Is(t, err, cache.ErrOverloaded)
	expect.Equal(t, "overloads", a.Stats().Overloads, 1)
	b.want(db, "k", "1")
	expect.Equal(t, "loads", db.readsOf("k"), 1)
}

func TestSilentRedisCostsOneTimeoutAndIsUsedAgainLater(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, startFresh(t).Addr)
	a := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: time.Hour}), config{DisableLocal: true, RedisTimeout: time.Second})
	a.want(newDatabase(), "warm-up", "")
	keys := expect.Numbered("k", 200) // one time-out for each would outlast the test's patience
	db, ctx := filled(keys, "1"), expect.Patient(t)
	proxy.BlackHole()
	for _, key := range keys {
		expect.Equal(t, "value", expect.Must(a.Get(ctx, key, db.load)), "1")
	}
	_, err := a.Peek(ctx, "k0")
	expect.Is(t, err, redlatch.ErrUnavailable)
	redistest.Eventually(t, "it is logged", func() bool { return a.log.Count("Redis does not answer") == 1 })

	proxy.Heal()
	redistest.Eventually(t, "values are cached again", func() bool {
		a.want(db, "k0", "1")
		_, err := a.Peek(ctx, "k0")
		return err == nil
	})
	expect.Equal(t, "recoveries logged", a.log.Count("Redis answers again"), 1)
}

func TestWithRedisDownCallersShareLoadsButNotOneThatBeganBeforeThem(t *testing.T) {
	t.Parallel()
	p := newPeer(t, "127.0.0.1:"+redistest.ReservePort(t), config{DisableLocal: true})
	db := newDatabase("k", "1")
	first, resume := p.startPaused("k", db.load)
	db.set("k", "2") // and another process, which can reach Redis, invalidates
	second := p.getLater(expect.Patient(t), "k", db.load)
	p.awaitJoiner("k")
	resume()
	wantResult(t, expect.Event(t, first), "1")
	wantResult(t, expect.Event(t, second), "2")

	var loads atomic.Int32
	var gets []<-chan result
	for range 500 {
		gets = append(gets, p.getLater(expect.Patient(t), "k", func(context.Context, string) (string, error) {
			loads.Add(1)
			time.Sleep(200 * time.Millisecond)
			return "2", nil
		}))
	}
	for _, got := range gets {
		wantResult(t, expect.Event(t, got), "2")
	}
	if loads.Load() > 50 {
		t.Fatalf("%d loads for 500 callers", loads.Load())
	}
}

func TestEveryCallReturnsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, contractConfig(true))
	db := newDatabase()
	proxy.BlackHole()
	for name, call := range map[string]func(ctx context.Context) error{
		"Get":            func(ctx context.Context) error { _, err := a.Get(ctx, "k", db.load); return err },
		"GetMany":        func(ctx context.Context) error { _, err := a.GetMany(ctx, []string{"k", "l"}, db.loadMany); return err },
		"Peek":           func(ctx context.Context) error { _, err := a.Peek(ctx, "k"); return err },
		"Pin":            func(ctx context.Context) error { _, err := a.Pin(ctx, "k", time.Second, db.load); return err },
		"Set":            func(ctx context.Context) error { return a.Set(ctx, "k", "1", cache.Expiry{}) },
		"Invalidate":     func(ctx context.Context) error { return a.Invalidate(ctx, "k") },
		"InvalidateTags": func(ctx context.Context) error { return a.InvalidateTags(ctx, "k") },
		"Clear":          a.Clear,
		"Warm": func(ctx context.Context) error {
			_, err := a.Warm(ctx, listing([]string{"k"}), db.loadMany, cache.WarmConfig{})
			return err
		},
	} {
		if err := call(expect.Within(t, 20*time.Millisecond)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBloomFilterKeepsAbsentKeysFromTheDatabaseAndRedis(t *testing.T) {
	t.Parallel()
	server, keys := startFresh(t), expect.Numbered("user", 100)
	client, _ := newClient(t, dial(server.Addr))
	filter := expect.Must(bloom.New(client, "user", bloom.Config{Capacity: 1000, FalsePositiveRate: 0.001}))
	users, db := newCache(t, client, "user", config{Guard: filter}), filled(keys, "1")
	expect.Equal(t, "before the filter is built", expect.Must(users.Get(expect.Patient(t), keys[0], db.load)), "1")
	expect.Nil(t, filter.Rebuild(expect.Patient(t), listing(keys)))

	stored := server.Number("cmdstat_set")
	for _, key := range expect.Numbered("nobody", 500) {
		_, err := users.Get(expect.Patient(t), key, db.load)
		expect.Is(t, err, cache.ErrNotFound)
	}
	if stats := users.Stats(); stats.Guarded < 490 || stats.Loads > 11 || server.Number("cmdstat_set")-stored > 10 {
		t.Fatalf("%+v", stats)
	}
	got := expect.Must(users.GetMany(expect.Patient(t), slices.Concat(keys, expect.Numbered("none", 100)), db.loadMany))
	expect.Equal(t, "values", len(got), len(keys))

	db.set("nobody1", "1")
	expect.Nil(t, filter.Add(expect.Patient(t), "nobody1"))
	expect.Nil(t, users.Invalidate(expect.Patient(t), "nobody1"))
	expect.Equal(t, "a new row", expect.Must(users.Get(expect.Patient(t), "nobody1", db.load)), "1")
}

type brokenGuard struct{}

func (brokenGuard) MayContainMany(_ context.Context, keys []string) ([]bool, error) {
	return make([]bool, len(keys)), errors.New("broken")
}

func TestBrokenGuardHidesNothing(t *testing.T) {
	t.Parallel()
	newPeer(t, startFresh(t).Addr, config{Guard: brokenGuard{}}).want(newDatabase("k", "1"), "k", "1")
}

func TestManyKeysLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	const limit = 1 << 20
	p, keys := newPeer(t, server.Addr, config{TTL: 3 * time.Second, LocalBytes: limit}), expect.Numbered("k", 20_000)
	db := filled(keys, strings.Repeat("x", 200))
	for batch := range slices.Chunk(keys, 2000) {
		expect.Equal(t, "values", len(expect.Must(p.GetMany(expect.Patient(t), batch, db.loadMany))), len(batch))
	}
	cache.Sweep(p.Cache)
	if bytes := p.Stats().LocalBytes; bytes > limit {
		t.Fatalf("%d bytes in memory", bytes)
	}
	redistest.Eventually(t, "every value has expired", func() bool {
		cache.Sweep(p.Cache)
		return server.Do("KEYS", "*:user:*") == "[]" && p.Stats().LocalEntries == 0
	})
	for _, hash := range expect.Must(server.Admin.Keys(expect.Patient(t), "*:cache:user").Result()) {
		expect.Equal(t, "fields of "+hash, expect.Must(strconv.Atoi(server.Do("HLEN", hash))), 3)
	}
}

func TestBreakerClosesOnASlowLinkAndLogsRepeatedTrips(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, config{DisableLocal: true, RedisTimeout: time.Second})
	db := newDatabase("k", "1")
	a.want(db, "k", "1")
	proxy.Delay(400 * time.Millisecond) // three requests take longer than the time-out
	for range 2 {
		slow := proxy.Once(redistest.HoldReply, ":user:k\r")
		a.want(db, "k", "1")
		slow.Release()
		redistest.Eventually(t, "the breaker has closed", func() bool { return errorOf(a.Peek(t.Context(), "k")) == nil })
	}
	expect.Equal(t, "it is logged", a.log.Count("WARN") > 0, true)
}

func TestInvalidationsThatWereGivenUpAreNotSentLater(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	proxy := redistest.NewProxy(t, server.Addr)
	p := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: time.Hour}), config{DisableLocal: true})
	keys := expect.Numbered("k", 200)
	expect.Nil(t, p.Invalidate(expect.Patient(t), keys...))
	proxy.BlackHole()
	var calls []<-chan error
	for range 100 {
		calls = append(calls, later(func() error { return p.Invalidate(t.Context(), keys...) }))
	}
	for _, call := range calls {
		expect.Is(t, expect.Event(t, call), redlatch.ErrUnavailable)
	}
	proxy.Heal()
	redistest.Eventually(t, "all is delivered", func() bool { return p.Stats().Undelivered == 0 })
	if deletes := server.Number("cmdstat_unlink"); deletes > 20*len(keys) { // eight requests were in flight
		t.Fatalf("%d deletes for %d keys", deletes, len(keys))
	}
}
