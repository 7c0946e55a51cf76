package ratelimit_test

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

// clock is the time that the script sees, in microseconds. It lies in the future, so no key expires by itself.
type clock struct {
	server *redistest.Server
	now    int64
}

func newClock(server *redistest.Server, limiters ...*peer) *clock {
	for _, p := range limiters {
		p.UseClock()
	}
	c := &clock{server, 4_000_000_000_000_000}
	c.pass(0)
	return c
}

func (c *clock) pass(d time.Duration) {
	c.now += d.Microseconds()
	c.server.Do("SET", "clock", strconv.FormatInt(c.now, 10))
}

// model is one key. It is asked without charging, and then charged.
type model interface {
	free(now int64) int
	until(now int64, wanted int) time.Duration
	charge(now int64, permits int)
}

// bucket is a token bucket in exact fractions, which GCRA must equal.
type bucket struct {
	burst, perMicro, tokens *big.Rat
	at                      int64
}

func whole(n int64) *big.Rat { return big.NewRat(n, 1) }

func floor(r *big.Rat) int64 { return new(big.Int).Div(r.Num(), r.Denom()).Int64() }

func (b *bucket) free(now int64) int {
	b.tokens, b.at = new(big.Rat).Add(b.tokens, new(big.Rat).Mul(b.perMicro, whole(now-b.at))), now
	if b.tokens.Cmp(b.burst) > 0 {
		b.tokens = b.burst
	}
	return int(floor(b.tokens))
}

func (b *bucket) until(_ int64, wanted int) time.Duration {
	surplus := new(big.Rat).Sub(b.tokens, whole(int64(wanted)))
	return time.Duration(max(-floor(surplus.Quo(surplus, b.perMicro)), 0)) * time.Microsecond
}

func (b *bucket) charge(_ int64, permits int) {
	b.tokens = new(big.Rat).Sub(b.tokens, whole(int64(permits)))
}

// ledger keeps every grant of a strict window, with the time when it comes back.
type ledger struct {
	rate         int
	length, slot int64
	backs        []int64
	permits      []int
}

func (l *ledger) free(now int64) int {
	free := l.rate
	for i, back := range l.backs {
		if back > now {
			free -= l.permits[i]
		}
	}
	return free
}

func (l *ledger) until(now int64, wanted int) time.Duration {
	at := now
	for i := 0; l.free(at) < wanted; i++ {
		at = max(l.backs[i], now)
	}
	return time.Duration(at-now) * time.Microsecond
}

func (l *ledger) charge(now int64, permits int) {
	l.backs, l.permits = append(l.backs, now+l.length), append(l.permits, permits)
	for i, back := range l.backs {
		if (back-l.length)/l.slot == now/l.slot {
			l.backs[i] = now + l.length
		}
	}
}

func newModel(c ratelimit.Config) model {
	if c.Algorithm == ratelimit.GCRA {
		return &bucket{burst: whole(int64(c.Burst)), tokens: whole(int64(c.Burst)), perMicro: big.NewRat(int64(c.Rate)*1000, int64(c.Per))}
	}
	l := &ledger{rate: c.Rate, length: (int64(c.Per) + 999) / 1000, slot: 1}
	if c.Rate > 128 {
		l.slot = l.length / 128
	}
	return l
}

func predict(m model, now int64, permits, burst int) ratelimit.Decision {
	d := ratelimit.Decision{Allowed: m.free(now) >= max(permits, 1), RetryAfter: m.until(now, max(permits, 1))}
	if d.Allowed && permits > 0 {
		m.charge(now, permits)
	}
	d.Remaining, d.ResetAfter = m.free(now), m.until(now, burst)
	return d
}

func drawConfig(rt *rapid.T, algorithm ratelimit.Algorithm) ratelimit.Config {
	c := daily(rapid.SampledFrom([]int{1, 3, 7, 100, 129, 1001, 999_999_937}).Draw(rt, "rate"), algorithm)
	c.Per = rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second / 3, time.Second, time.Hour, 8784*time.Hour - 1}).Draw(rt, "per")
	if c.Burst = c.Rate; algorithm == ratelimit.GCRA {
		c.Burst = rapid.SampledFrom([]int{1, 2, 9, c.Rate}).Draw(rt, "burst")
	}
	return c
}

func TestDecisionsEqualTheModel(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server := redistest.Start(t)
		client := newPeer(t, server.Addr, daily(1, algorithm))
		rapid.Check(t, func(rt *rapid.T) {
			server.Do("FLUSHALL")
			config := drawConfig(rt, algorithm)
			p := client.with("api", config)
			clock, models := newClock(server, p), map[string]model{"a": newModel(config), "b": newModel(config)}
			keys, last := rapid.SampledFrom([]string{"a", "a", "a", "b"}), ratelimit.Decision{}
			ask := func(rt *rapid.T) {
				// Equal requests in one batch share a key's entry in the script call.
				key, permits := keys.Draw(rt, "key"), rapid.OneOf(rapid.IntRange(0, 1), rapid.IntRange(1, config.Burst)).Draw(rt, "permits")
				asks := slices.Repeat([]ratelimit.Ask{{Limiter: p.Limiter, Key: key, Permits: permits}}, rapid.IntRange(1, 3).Draw(rt, "times"))
				other := ratelimit.Ask{Limiter: p.Limiter, Key: keys.Draw(rt, "another key"), Permits: rapid.IntRange(0, 1).Draw(rt, "its permits")}
				asks = append(asks, other)
				decisions, errs := ratelimit.Together(asks...)
				for i, a := range asks {
					if last = predict(models[a.Key], clock.now, a.Permits, config.Burst); decisions[i] != last || errs[i] != nil {
						rt.Fatalf("request %d: got %+v, %v, want %+v", i, decisions[i], errs[i], last)
					}
				}
				// A key must outlive its permits, by little more than a second.
				expiry := expect.Must(server.Admin.Do(t.Context(), "PEXPIRETIME", p.RedisKey(asks[len(asks)-1].Key)).Int64()) * 1000
				if spare := expiry - clock.now - last.ResetAfter.Microseconds(); last.ResetAfter > 0 && (spare < 0 || spare > 1_000_001) {
					rt.Fatalf("the key expires %d µs after it is idle", spare)
				}
			}
			rt.Repeat(map[string]func(*rapid.T){
				"ask": ask, "ask again": ask,
				"pass": func(rt *rapid.T) {
					steps := []time.Duration{0, last.RetryAfter, last.ResetAfter, config.Per / 300, config.Per / 7, config.Per}
					step := rapid.SampledFrom(steps).Draw(rt, "step") + time.Duration(rapid.IntRange(-1, 1).Draw(rt, "µs"))*time.Microsecond
					clock.pass(max(step, 0))
				},
				"reset": func(rt *rapid.T) {
					key := rapid.SampledFrom([]string{"b", "b", "b", "a"}).Draw(rt, "key")
					expect.Nil(t, p.Reset(t.Context(), key))
					models[key] = newModel(config)
				},
			})
		})
	})
}

// wantStrict checks the promise itself: no span of that length has more than limit of the grants, whose times are in order.
func wantStrict(t *testing.T, grants []int64, limit int, length int64) {
	t.Helper()
	for i := limit; i < len(grants); i++ {
		if span := grants[i] - grants[i-limit]; span < length {
			t.Fatalf("%d grants within %d", limit+1, span)
		}
	}
}

func TestBusyWindowIsStrictAndStaysSmall(t *testing.T) {
	t.Parallel()
	server, config := redistest.Start(t), daily(400, ratelimit.StrictWindow)
	config.Per = time.Second
	p := newPeer(t, server.Addr, config)
	clock := newClock(server, p)
	// The running total is about to wrap.
	server.Do("SET", p.RedisKey("k"), fmt.Sprintf("1 9999999900 %d 9999999899", clock.now))
	grants, longest := []int64{clock.now}, int64(0)
	for range 1400 {
		if clock.pass(2222 * time.Microsecond); p.take("k", 1).Allowed {
			grants = append(grants, clock.now)
		}
		longest = max(longest, server.Admin.StrLen(t.Context(), p.RedisKey("k")).Val())
	}
	wantStrict(t, grants, 400, 1_000_000)
	if len(grants) < 1200 || longest > 4096 {
		t.Fatalf("%d grants in three windows, and a log of %d bytes", len(grants), longest)
	}
}

func TestWindowStaysStrictWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, daily(2, ratelimit.StrictWindow))
	clock := newClock(server, p)
	p.want("k", 1, true, 1)
	clock.pass(-time.Hour)
	p.want("k", 1, true, 0)
	clock.pass(24 * time.Hour)
	p.want("k", 1, false, 0)
}

func TestLocalShareKeepsToItsRate(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		for rate, want := range map[int]struct{ burst, seconds int }{100: {10, 1}, 5: {1, 2}} {
			take, start := ratelimit.LocalMeter(ratelimit.Config{Rate: rate, Algorithm: algorithm}), time.Now()
			var grants []int64
			for at := time.Duration(0); at < 100*time.Second; at += 7 * time.Millisecond {
				if allowed, wait := take(start.Add(at), 1); !allowed {
					early, _ := take(start.Add(at+wait-1), 1)
					at += wait
					onTime, _ := take(start.Add(at), 1)
					expect.Equal(t, "allowed exactly after the wait", !early && onTime, true)
				}
				grants = append(grants, int64(at))
			}
			if got := len(grants); got < 9*rate || got > 10*rate+want.burst {
				t.Fatalf("a tenth of %d a second gave %d in 100 s", rate, got)
			}
			if algorithm == ratelimit.StrictWindow {
				wantStrict(t, grants, want.burst, int64(want.seconds)*int64(time.Second))
			}
		}
	})
}
