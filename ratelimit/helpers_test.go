package ratelimit_test

import (
	"flag"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // before the command line is read, which may name another
	redistest.Main(m)
}

const outageLine, recoveryLine = "Redis is unavailable, so rate limiters", "Redis answers again"

// daily is a limit of which nothing comes back during a test, and whose Redis never times out.
func daily(rate int, algorithm ratelimit.Algorithm) ratelimit.Config {
	return ratelimit.Config{Rate: rate, Per: 24 * time.Hour, Algorithm: algorithm, RedisTimeout: time.Hour}
}

func forBoth(t *testing.T, test func(*testing.T, ratelimit.Algorithm)) {
	t.Parallel()
	for name, algorithm := range map[string]ratelimit.Algorithm{"GCRA": ratelimit.GCRA, "window": ratelimit.StrictWindow} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, algorithm)
		})
	}
}

// peer is one client with the limiter "api", as a separate process would have.
type peer struct {
	*ratelimit.Limiter
	t      *testing.T
	client *redlatch.Client
	log    *expect.Log
}

func newPeer(t *testing.T, addr string, config ratelimit.Config) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Hour}), config)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, config ratelimit.Config) *peer {
	t.Helper()
	log := &expect.Log{}
	client := expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", Logger: slog.New(slog.NewTextHandler(log, nil))}))
	t.Cleanup(func() { _ = client.Close() })
	t.Cleanup(func() { _ = rdb.Close() }) // first, to end any request that the test left hanging
	return peer{t: t, client: client, log: log}.with("api", config)
}

// with returns the same client with another Limiter.
func (p peer) with(name string, config ratelimit.Config) *peer {
	p.Limiter = expect.Must(ratelimit.New(p.client, name, config))
	return &p
}

func (p *peer) take(key string, permits int) ratelimit.Decision {
	p.t.Helper()
	d, err := p.AllowN(expect.Patient(p.t), key, permits)
	expect.Nil(p.t, err)
	return d
}

func (p *peer) peek(key string) ratelimit.Decision {
	p.t.Helper()
	d, err := p.Peek(expect.Patient(p.t), key)
	expect.Nil(p.t, err)
	return d
}

// want takes permits, and checks what Redis has decided.
func (p *peer) want(key string, permits int, allowed bool, remaining int) {
	p.t.Helper()
	if d := p.take(key, permits); d.Allowed != allowed || d.Remaining != remaining || d.Local {
		p.t.Fatalf("%d of %q: got %+v, want %v with %d remaining", permits, key, d, allowed, remaining)
	}
}

func (p *peer) awaitRedis(key string) {
	p.t.Helper()
	redistest.Eventually(p.t, "Redis decides again", func() bool {
		d, err := p.Peek(expect.Patient(p.t), key)
		return err == nil && !d.Local
	})
}

// rush has each peer ask for each key that many times, all at once, and counts what was allowed. Redis must decide it all.
func rush(keys []string, times int, peers ...*peer) int {
	var allowed atomic.Int64
	var group sync.WaitGroup
	for _, p := range peers {
		for i := range len(keys) * times {
			group.Go(func() {
				d, err := p.Allow(p.t.Context(), keys[i%len(keys)])
				if err != nil || d.Local {
					p.t.Errorf("got %+v, %v", d, err)
				}
				if d.Allowed {
					allowed.Add(1)
				}
			})
		}
	}
	group.Wait()
	return int(allowed.Load())
}

// lifeCycle uses every call, on two peers with a daily limit of 5.
func lifeCycle(t *testing.T, a, b *peer) {
	t.Helper()
	keys := expect.Numbered("user", 40)
	expect.Equal(t, "allowed", rush(keys, 4, a, b), 5*len(keys))
	for _, key := range keys[:8] {
		expect.Equal(t, "allowed when used up", a.peek(key).Allowed, false)
		expect.Nil(t, b.Reset(expect.Patient(t), key))
		expect.Equal(t, "remaining after a reset", a.peek(key).Remaining, 5)
		expect.Nil(t, a.WaitN(expect.Patient(t), key, 2))
		b.want(key, 4, false, 3)
		b.want(key, 3, true, 0)
	}
}
