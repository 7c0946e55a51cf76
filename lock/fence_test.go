package lock_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// The tests that pause a real process are in examples/fencing.

func (p *peer) fence() *lock.Fence { return expect.Must(lock.NewFence(p.client, lock.FenceConfig{})) }

func fenceKey(key string) string { return keyspace.Space("test").Fence(key) }

// fenceRefusesOlderTokens uses the tokens from old to old+3.
func fenceRefusesOlderTokens(t *testing.T, p *peer, key string, old int64) {
	t.Helper()
	ctx, f := expect.Patient(t), p.fence()
	wantRefused := func(token int64) {
		t.Helper()
		_, _, read := f.Get(ctx, token, key)
		for _, err := range []error{read, f.Set(ctx, token, key, "stale", 0), f.Delete(ctx, token, key), errorOf(f.Do(ctx, token, key, "APPEND", "x"))} {
			expect.Is(t, err, lock.ErrStaleToken)
			stale, _ := errors.AsType[*lock.StaleTokenError](err)
			expect.Equal(t, "error", *stale, lock.StaleTokenError{Key: key, Token: token, Highest: token + 1})
		}
	}
	wantValue := func(token int64, want string, exists bool) {
		t.Helper()
		value, found, err := f.Get(ctx, token, key)
		expect.Nil(t, err)
		expect.Equal(t, "value", value, want)
		expect.Equal(t, "found", found, exists)
	}

	wantValue(old, "", false)
	expect.Nil(t, f.Set(ctx, old, key, "", 0))
	wantValue(old+1, "", true)
	wantRefused(old)
	expect.Nil(t, f.Set(ctx, old+2, key, "\x00new", 0))
	wantRefused(old + 1)
	wantValue(old+2, "\x00new", true)
	expect.Equal(t, "a plain GET", p.client.Redis().Get(ctx, key).Val(), "\x00new")
	expect.Nil(t, f.Delete(ctx, old+3, key))
	wantRefused(old + 2)
	wantValue(old+3, "", false)
}

func TestFenceComparesTokensExactly(t *testing.T) {
	t.Parallel()
	p := newPeer(t, redistest.Start(t).Addr, long)
	for _, old := range []int64{1, 8, 1<<53 - 1, 1 << 60, 1e18 - 2, math.MaxInt64 - 3} {
		fenceRefusesOlderTokens(t, p, fmt.Sprint("key", old), old)
	}
}

func TestFenceOfAnyKeyOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	p := clusterPeer(t, cluster, long)
	for _, key := range append(expect.Numbered("{same}", 2), awkwardNames...) {
		fenceRefusesOlderTokens(t, p, key, 1)
	}

	ctx, f, to := expect.Patient(t), p.fence(), cluster[0]
	expect.Nil(t, f.Set(ctx, 2, "moving", "before", 0))
	if cluster.Owner("moving") == to {
		to = cluster[1]
	}
	done, from := make(chan error, 1), cluster.Owner("moving")
	cluster.Move("moving", to, func() {
		go func() { done <- f.Set(ctx, 3, "moving", "during", 0) }()
		redistest.Eventually(t, "the write has been put off many times", func() bool {
			var count int
			_, _ = fmt.Sscanf(from.Info("errorstat_TRYAGAIN"), "count=%d", &count)
			return count > 5 || len(done) > 0
		})
	})
	expect.Nil(t, expect.Event(t, done))
	expect.Is(t, f.Set(ctx, 2, "moving", "stale", 0), lock.ErrStaleToken)
	expect.Equal(t, "value", to.Do("GET", "moving"), "during")
}

func TestFenceRunsAnyCommandOnItsKey(t *testing.T) {
	t.Parallel()
	ctx, f := expect.Patient(t), newPeer(t, redistest.Start(t).Addr, long).fence()
	for _, c := range [][2]string{
		{"hash HSET a 1 b 2", `["2"]`},
		{"hash HMGET a none b", `["1" "" "2"]`},
		{"hash HGET none", `[]`},
		{"hash HINCRBY a 9007199254740990", `["9007199254740991"]`},
		{"stream XADD 1-1 f v", `["1-1"]`},
		{"stream XRANGE - +", `["1-1" "f" "v"]`},
		{"text SET v", `["OK"]`},
		{"list RPUSH" + strings.Repeat(" x", lock.MaxFenceArgs), `["4000"]`},
	} {
		words := strings.Fields(c[0])
		expect.Equal(t, words[1], fmt.Sprintf("%q", expect.Must(f.Do(ctx, 1, words[0], words[1], words[2:]...))), c[1])
	}
	expect.Text(t, errorOf(f.Do(ctx, 1, "hash", "HINCRBY", "a", "2")), "has run, but")

	expect.Text(t, errorOf(f.Do(ctx, 9, "hash", "RPUSH", "x")), "WRONGTYPE")
	expect.Text(t, errorOf(f.Do(ctx, 9, "hash", "NOSUCH")), "nknown")
	expect.Nil(t, f.Delete(ctx, 1, "hash")) // the failures left the fence alone
}

func TestFenceRetention(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p, ctx := newPeer(t, server.Addr, long), expect.Patient(t)
	wantTTL := func(key string, want time.Duration) {
		t.Helper()
		if ttl := server.Admin.PTTL(ctx, key).Val(); ttl > want || ttl < want-time.Minute {
			t.Fatalf("%s is kept for %v, want %v", key, ttl, want)
		}
	}
	brief := expect.Must(lock.NewFence(p.client, lock.FenceConfig{Retention: time.Hour}))
	expect.Nil(t, brief.Set(ctx, 1, "key", "v", 5*time.Minute))
	wantTTL("key", 5*time.Minute)
	wantTTL(fenceKey("key"), time.Hour)
	expect.Nil(t, p.fence().Set(ctx, 1, "key", "v", time.Nanosecond))
	expect.Nil(t, brief.Delete(ctx, 1, "key"))
	wantTTL(fenceKey("key"), lock.DefaultRetention)
}

func TestFencedWriteIsNotRepeatedWhenItsReplyIsLost(t *testing.T) {
	t.Parallel()
	a, _, proxy, server := pair(t, long)
	ctx, f := expect.Patient(t), a.fence()
	expect.Nil(t, f.Set(ctx, 1, "counter", "0", 0))

	proxy.Once(redistest.DropReply, "INCR")
	_, err := f.Do(ctx, 1, "counter", "INCR")
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Text(t, err, "may or may not")
	expect.Equal(t, "counter", server.Do("GET", "counter"), "1")

	lost := proxy.Once(redistest.DropReply, "counter")
	value, _, err := f.Get(ctx, 1, "counter")
	expect.Event(t, lost.Struck)
	expect.Nil(t, err)
	expect.Equal(t, "value", value, "1")
}

func TestFenceWritesNothingThatItCannotGuard(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user app on >secret ~* +@all -hset")
	ctx, f := expect.Patient(t), newPeer(t, server.Addr, long).fence()
	expect.Nil(t, f.Set(ctx, 1, "full", "v", 0))
	server.Do("SET", fenceKey("string"), "1")
	server.Do("HSET", fenceKey("newer"), "fence", "2 0000000000000000001")
	for want, err := range map[string]error{
		"needs HSET":              restrictedPeer(t, server, long).fence().Set(ctx, 1, "key", "v", 0),
		"holds other data":        f.Set(ctx, 1, "string", "v", 0),
		"a newer format":          f.Set(ctx, 1, "newer", "v", 0),
		"the token is 0":          f.Set(ctx, 0, "key", "v", 0),
		"the key is empty":        f.Set(ctx, 1, "", "v", 0),
		"the key has 4097 bytes":  f.Set(ctx, 1, strings.Repeat("k", lock.MaxNameLength+1), "v", 0),
		"the ttl is -1ns":         f.Set(ctx, 1, "key", "v", -1),
		"must be one word":        errorOf(f.Do(ctx, 1, "key", "SET v")),
		"has 4001 arguments":      errorOf(f.Do(ctx, 1, "key", "RPUSH", make([]string, lock.MaxFenceArgs+1)...)),
		"client is nil":           errorOf(lock.NewFence(nil, lock.FenceConfig{})),
		"FenceConfig.Retention i": errorOf(lock.NewFence(newPeer(t, server.Addr, long).client, lock.FenceConfig{Retention: 60})),
	} {
		expect.Text(t, err, want)
	}
	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
	expect.Is(t, f.Set(ctx, 2, "key", "v", 0), redlatch.ErrUnavailable)
	expect.Nil(t, f.Delete(ctx, 2, "full"))
	expect.Is(t, f.Delete(ctx, 1, "full"), lock.ErrStaleToken)
	expect.Equal(t, "keys written", server.Do("EXISTS", "key", "string", "newer", "full"), "0")
}
