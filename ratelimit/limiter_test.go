package ratelimit_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	p := newPeer(t, "127.0.0.1:"+redistest.ReservePort(t), daily(5, ratelimit.GCRA))
	for field, configs := range map[string][]ratelimit.Config{
		"Rate":         {{}, {Rate: -1}, {Rate: math.MaxInt}},
		"Per":          {{Rate: 1, Per: -1}, {Rate: 1, Per: 60}, {Rate: 1, Per: math.MaxInt64}},
		"Burst":        {{Rate: 1, Burst: -1}, {Rate: 1e9, Burst: 1e9 + 1}, {Rate: 1, Burst: 1e9}, {Rate: 2, Burst: 1, Algorithm: ratelimit.StrictWindow}},
		"Algorithm":    {{Rate: 1, Algorithm: 2}},
		"LocalShare":   {{Rate: 1, LocalShare: -1}, {Rate: 1, LocalShare: 10}, {Rate: 1, LocalShare: math.NaN()}},
		"RedisTimeout": {{Rate: 1, RedisTimeout: -1}, {Rate: 1, RedisTimeout: 2 * time.Hour}},
	} {
		for _, config := range configs {
			_, err := ratelimit.New(p.client, "api", config)
			expect.Text(t, err, "Config."+field+" ")
		}
	}
	_, err := ratelimit.New(nil, "api", ratelimit.Config{Rate: 1})
	expect.Text(t, err, "client is nil")
	for _, text := range []string{"", strings.Repeat("x", ratelimit.MaxKeyLength+1)} {
		_, err = ratelimit.New(p.client, text, ratelimit.Config{Rate: 1})
		expect.Text(t, err, "the name has")
		for _, call := range calls {
			expect.Text(t, call(t.Context(), p, text), "the key has")
		}
	}
	for _, permits := range []int{0, -1} {
		_, err = p.AllowN(t.Context(), "k", permits)
		expect.Text(t, err, "at least 1")
	}
	for _, permits := range []int{6, math.MaxInt} {
		_, err = p.AllowN(t.Context(), "k", permits)
		expect.Is(t, err, ratelimit.ErrExceedsBurst)
		expect.Is(t, p.WaitN(expect.Patient(t), "k", permits), ratelimit.ErrExceedsBurst)
	}
}

func TestCrowdsGetExactlyTheBurst(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server := redistest.Start(t)
		a, b := newPeer(t, server.Addr, daily(700, algorithm)), newPeer(t, server.Addr, daily(700, algorithm))
		expect.Equal(t, "allowed", rush([]string{"hot"}, 1000, a, b), 700)
	})
}

func TestEmbeddedServer(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server := expect.Must(embedded.Start())
		t.Cleanup(server.Close)
		p := peerOn(t, redis.NewClient(expect.Must(redis.ParseURL(server.URL()))), daily(5, algorithm))
		lifeCycle(t, p, p)
		p.with("api", daily(7, algorithm)).want("user0", 2, true, 0)
	})
}

func TestDifferentNamesAndKeysShareNothing(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		p := clusterPeer(t, redistest.StartCluster(t, 1), daily(1, algorithm))
		texts := []string{"a", "b", "a:b", "b:a", "a%3Ab", ":", "a{b}c", "{}x", "}x", "{{x}}", "订单:7", "\x00\xff \r\n", strings.Repeat("{", 256)}
		for _, name := range texts {
			expect.Equal(t, "allowed", rush(texts, 2, p.with(name, daily(1, algorithm))), len(texts))
		}
	})
}

func TestStoredFormat(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, daily(7, ratelimit.GCRA))
	window, clock := p.with("a:b", daily(7, ratelimit.StrictWindow)), newClock(server, p)
	p.take("a", 1)
	window.take("a", 2)
	clock.pass(time.Second)
	window.take("a", 1)
	expect.Equal(t, "bucket", server.Do("GET", "test:{arx}:limit:gcra:api:a"), "1 86400000000 7 4000012342857142 6")
	expect.Equal(t, "window", server.Do("GET", "test:{arx}:limit:window:86400000000:a%3Ab:a"),
		"1          3 4000000000000000          0 4000000001000000          2")
}

func TestIdleKeysGoAwayWithNoFurtherTraffic(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server, config := redistest.Start(t), daily(2, algorithm)
		config.Per = 100 * time.Millisecond
		p := newPeer(t, server.Addr, config)
		expect.Equal(t, "allowed", rush(expect.Numbered("k", 1500), 2, p), 3000)
		expect.Nil(t, p.client.Close())
		redistest.Eventually(t, "no key is left", func() bool { return server.Do("DBSIZE") == "0" })
	})
}

func TestUsedPermitsCarryOverToAnotherRate(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server := redistest.Start(t)
		small, large := newPeer(t, server.Addr, daily(4, algorithm)), newPeer(t, server.Addr, daily(10, algorithm))
		newClock(server, small, large)
		small.want("k", 3, true, 1)
		large.want("k", 2, true, 5)
		for left := 4; left >= 0; left-- {
			small.want("k", 1, false, 0)
			large.want("k", 1, true, left)
		}
		small.want("k", 1, false, 0)
		large.want("k", 1, false, 0)
	})
}

func TestChangeOfRateLocksNobodyOut(t *testing.T) {
	t.Parallel()
	server, config := redistest.Start(t), daily(1000, ratelimit.GCRA)
	config.Per = time.Second
	slow := newPeer(t, server.Addr, daily(1, ratelimit.GCRA))
	fast, clock := slow.with("api", config), newClock(server, slow)

	fast.want("slower", 1000, true, 0)
	expect.Equal(t, "decision", slow.take("slower", 1), ratelimit.Decision{RetryAfter: time.Second, ResetAfter: time.Second})
	clock.pass(time.Second)
	slow.want("slower", 1, true, 0)

	slow.want("faster", 1, true, 0)
	d := fast.take("faster", 1000)
	expect.Equal(t, "retry after", d.RetryAfter.Round(100*time.Microsecond), time.Millisecond)
	clock.pass(d.RetryAfter)
	fast.want("faster", 1000, true, 0)
}

func TestSmallerBurstAtTheSameRateWaitsOutTheDebt(t *testing.T) {
	t.Parallel()
	server, config := redistest.Start(t), daily(24, ratelimit.GCRA)
	large := newPeer(t, server.Addr, config)
	config.Burst = 2
	newClock(server, large)
	large.want("k", 10, true, 14)
	expect.Equal(t, "decision", large.with("api", config).take("k", 1), ratelimit.Decision{RetryAfter: 9 * time.Hour, ResetAfter: 10 * time.Hour})
}

func TestWaitsAreTrueOfAKeyThatAnotherRateWrote(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	slow := newPeer(t, server.Addr, daily(6, ratelimit.GCRA)) // a permit in 4 h
	fast, clock := slow.with("api", daily(24, ratelimit.GCRA)), newClock(server, slow)

	fast.want("k", 2, true, 22)
	expect.Equal(t, "denial", slow.take("k", 6), ratelimit.Decision{Remaining: 4, RetryAfter: 2 * time.Hour, ResetAfter: 2 * time.Hour})
	fast.want("k", 8, true, 14)
	expect.Equal(t, "denial", slow.take("k", 2), ratelimit.Decision{RetryAfter: 6 * time.Hour, ResetAfter: 10 * time.Hour})
	clock.pass(6*time.Hour - time.Microsecond)
	expect.Equal(t, "peek", slow.peek("k"), ratelimit.Decision{Allowed: true, Remaining: 1, ResetAfter: 4*time.Hour + time.Microsecond})
	slow.want("k", 2, false, 1)
	clock.pass(time.Microsecond)
	expect.Equal(t, "grant", slow.take("k", 2), ratelimit.Decision{Allowed: true, ResetAfter: 24 * time.Hour})

	// A peek leaves the key at the slower rate.
	config := daily(24, ratelimit.GCRA)
	config.Burst = 2
	expect.Equal(t, "peek", slow.with("api", config).peek("k"), ratelimit.Decision{RetryAfter: 20 * time.Hour, ResetAfter: 24 * time.Hour})

	// At the slower rate this debt would be millions of years.
	slow.with("api", daily(1e9, ratelimit.GCRA)).want("huge", 1e9, true, 0)
	d := slow.take("huge", 6)
	expect.Equal(t, "denial", d, ratelimit.Decision{RetryAfter: 24 * time.Hour, ResetAfter: 24 * time.Hour})
}
