package ratelimit_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

// calls has every call that goes to Redis.
var calls = map[string]func(context.Context, *peer, string) error{
	"Allow": func(ctx context.Context, p *peer, key string) error { return errorOf(p.Allow(ctx, key)) },
	"Peek":  func(ctx context.Context, p *peer, key string) error { return errorOf(p.Peek(ctx, key)) },
	"Wait":  func(ctx context.Context, p *peer, key string) error { return p.Wait(ctx, key) },
	"Reset": func(ctx context.Context, p *peer, key string) error { return p.Reset(ctx, key) },
}

func errorOf(_ ratelimit.Decision, err error) error { return err }

// proxied returns a peer behind a proxy, which has its connection and script ready, and one that goes straight to the server.
func proxied(t *testing.T, config ratelimit.Config) (a, b *peer, proxy *redistest.Proxy) {
	t.Helper()
	server, patient := redistest.Start(t), daily(config.Rate, config.Algorithm)
	proxy = redistest.NewProxy(t, server.Addr)
	a = newPeer(t, proxy.Addr, patient)
	a.peek("k")
	return a.with("api", config), newPeer(t, server.Addr, patient), proxy
}

func TestEveryCallEndsWithItsContextOrTheClient(t *testing.T) {
	t.Parallel()
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, _, proxy := proxied(t, daily(5, ratelimit.GCRA))
			hang := func(ctx context.Context) <-chan error {
				held, done := proxy.Once(redistest.HoldRequest, "evalsha"), make(chan error, 1)
				go func() { done <- call(ctx, a, "k") }()
				expect.Event(t, held.Struck)
				return done
			}
			expect.Is(t, expect.Event(t, func() <-chan error {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				return hang(ctx)
			}()), context.Canceled)

			done := hang(t.Context())
			go a.client.Close() // which waits for the hung requests
			expect.Is(t, expect.Event(t, done), redlatch.ErrClosed)
			expect.Is(t, call(t.Context(), a, "k"), redlatch.ErrClosed)
		})
	}
}

func TestLostReplyChargesOnce(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		config := daily(50, algorithm)
		a, b, proxy := proxied(t, config)
		proxy.Once(redistest.DropReply, "take")
		expect.Equal(t, "local", a.take("k", 1).Local, true)
		a.want("k", 1, true, 48) // one broken connection is no outage
		expect.Equal(t, "warnings", a.log.Count(outageLine), 0)

		config.FailClosed = true
		proxy.Once(redistest.DropReply, "api:k\r\n")
		err := errorOf(a.with("api", config).Allow(expect.Patient(t), "k"))
		expect.Is(t, err, redlatch.ErrUnavailable)
		expect.Text(t, err, "may have taken effect")
		b.want("k", 1, true, 46)
	})
}

func TestOutagesAreLimitedToTheShareAndEndByThemselves(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		config := daily(100, algorithm)
		config.LocalShare = 0.29
		a, _, proxy := proxied(t, config)
		// The second outage gives no new burst.
		for outage, share := range []int{29, 0} {
			proxy.Cut()
			expect.Equal(t, "remaining", a.peek("k").Remaining, share)
			redistest.Eventually(t, "the outage is logged", func() bool { return a.log.Count(outageLine) > outage })
			if d := a.take("k", 30); d.Allowed || d.RetryAfter <= 0 {
				t.Fatalf("more than the share: %+v", d)
			}
			for i := range 40 {
				if d := a.take("k", 1); !d.Local || d.Allowed != (i < share) || d.Allowed == (d.RetryAfter > 0) || d.ResetAfter <= 0 {
					t.Fatalf("call %d: %+v", i, d)
				}
			}
			for range 2 {
				expect.Equal(t, "another key is allowed", a.take("other", 29).Allowed, true)
				expect.Is(t, a.Reset(t.Context(), "other"), redlatch.ErrUnavailable)
			}
			proxy.Heal()
			a.awaitRedis("k")
			redistest.Eventually(t, "the recovery is logged", func() bool { return a.log.Count(recoveryLine) > outage })
			a.want("k", 1, true, 99-outage)
			expect.Equal(t, "warnings", a.log.Count(outageLine), outage+1)
		}
	})
}

func TestHungServerIsWaitedForOnlyOnce(t *testing.T) {
	t.Parallel()
	config := daily(100, ratelimit.GCRA)
	config.RedisTimeout = 300 * time.Millisecond
	a, b, proxy := proxied(t, config)
	proxy.BlackHole()
	// Even callers who never wait out the time-out come to local decisions.
	redistest.Eventually(t, "a call is decided locally", func() bool {
		d, _ := a.Allow(expect.Within(t, 20*time.Millisecond), "impatient")
		return d.Local
	})
	ctx := expect.Patient(t) // a time-out for each would take five minutes
	for _, key := range expect.Numbered("k", 1000) {
		expect.Equal(t, "local", expect.Must(a.Allow(ctx, key)).Local, true)
	}
	config.FailClosed = true
	for _, call := range calls {
		expect.Is(t, call(ctx, a.with("api", config), "k1"), redlatch.ErrUnavailable)
	}
	expect.Equal(t, "warnings", a.log.Count(outageLine), 1)

	proxy.Heal()
	a.awaitRedis("k1")
	expect.Equal(t, "remaining of a key that was decided locally", b.peek("k1").Remaining, 100)
}

func TestRequestThatIsGivenUpInTheQueueIsNotSent(t *testing.T) {
	t.Parallel()
	config := daily(100, ratelimit.GCRA)
	a, b, proxy := proxied(t, config)
	var faults []*redistest.Fault
	var hung sync.WaitGroup
	for range 4 { // as many requests as can be in flight
		held := proxy.Once(redistest.HoldRequest, "evalsha")
		hung.Go(func() { _, _ = a.Allow(t.Context(), "hung") })
		expect.Event(t, held.Struck)
		faults = append(faults, held)
	}
	expect.Is(t, errorOf(a.Allow(expect.Within(t, 20*time.Millisecond), "k")), context.DeadlineExceeded)
	config.RedisTimeout = time.Millisecond
	expect.Equal(t, "local", a.with("api", config).take("k", 1).Local, true)
	for _, held := range faults {
		held.Release()
	}
	hung.Wait()
	a.want("behind them", 1, true, 99) // nor has the impatient limiter kept this one from Redis
	b.want("k", 1, true, 99)
}

func TestSlowServerStaysOneOutage(t *testing.T) {
	t.Parallel()
	config := daily(100, ratelimit.GCRA)
	config.RedisTimeout = 10 * time.Millisecond
	a, _, proxy := proxied(t, config)
	proxy.Delay(50 * time.Millisecond)
	expect.Equal(t, "local", a.take("k", 1).Local, true)
	for range 2 {
		probe := proxy.Once(redistest.HoldRequest, "api:\r\n")
		probe.Release()
		expect.Event(t, probe.Struck)
	}
	expect.Equal(t, "recoveries", a.log.Count(recoveryLine), 0)
}

func TestFloodOfKeysInAnOutageTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	p := newPeer(t, "127.0.0.1:"+redistest.ReservePort(t), daily(10, ratelimit.GCRA))
	p.take("busy", 1)
	for i, key := range expect.Numbered("k", ratelimit.LocalKeys+2000) {
		expect.Must(p.Allow(t.Context(), key))
		if i%100 == 0 {
			expect.Equal(t, "the busy key is forgotten", p.take("busy", 1).Allowed, false)
		}
	}
	expect.Equal(t, "within the bound", p.Remembered() <= ratelimit.LocalKeys, true)
}
