package bloom_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// lifeCycle takes a new filter through every call, and must pass on every kind of server.
func lifeCycle(t *testing.T, a, b *peer) {
	t.Helper()
	expect.Equal(t, "status", a.status(), bloom.Status{})
	a.add(later)
	a.wantMaybe(members, strangers)

	a.rebuild(members)
	b.wantWorking(members)
	expect.Equal(t, "keys added before the first rebuild", b.maybes(later), 0)
	b.add(later[:100])
	a.wantWorking(members, later[:100])

	bigger := bloom.Config{Capacity: 20000, FalsePositiveRate: 1e-4}
	expect.Nil(t, a.with("user", bigger).Rebuild(expect.Patient(t), meanwhile(func() {
		b.add(later[100:])
		b.wantWorking(members, later)
		expect.Equal(t, "rebuilding", b.status().Rebuilding, true)
	})))
	b.wantWorking(members, later[100:])
	expect.Equal(t, "keys that the rebuild did not list", b.maybes(later[:100]), 0)
	status := b.status()
	expect.Equal(t, "status", status, bloom.Status{Ready: true, Config: bigger, Built: status.Built, Fill: status.Fill})
	expect.Equal(t, "has a time and a fill", !status.Built.IsZero() && status.Fill > 0, true)
}

func TestLifeCycle(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		options := redis.Options{Addr: redistest.Start(t).Addr, Protocol: protocol}
		lifeCycle(t, peerOn(t, redis.NewClient(new(options)), long), peerOn(t, redis.NewClient(new(options)), long))
	}
}

func TestEmbeddedServer(t *testing.T) {
	t.Parallel()
	server := expect.Must(embedded.Start())
	t.Cleanup(server.Close)
	connect := func() *peer { return peerOn(t, redis.NewClient(expect.Must(redis.ParseURL(server.URL()))), long) }
	lifeCycle(t, connect(), connect())
}

// The hash has no random seed, so these counts are the same on every run.
func TestFalsePositiveRateAtCapacity(t *testing.T) {
	t.Parallel()
	const capacity = 50_000
	keys := expect.Numbered("user:", capacity)
	for rate, tries := range map[float64]int{0.5: 5000, 0.1: 20_000, 0.01: 50_000, 0.001: 150_000} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			t.Parallel()
			p := newPeer(t, redistest.Start(t).Addr, long).with("user", bloom.Config{Capacity: capacity, FalsePositiveRate: rate})
			p.rebuild(keys[5000:])
			p.add(keys[:5000])
			p.wantMaybe(keys[:10_000])
			measured, fill := float64(p.maybes(expect.Numbered("other:", tries)))/float64(tries), p.status().Fill
			t.Logf("rate %.3g, fill %.3f", measured, fill)
			if measured > rate || measured < rate/2 || math.Abs(fill-1) > 0.05 {
				t.Fatalf("the rate is %v and the fill %v", measured, fill)
			}
		})
	}
}

func TestAnswersFollowTheOrderOfTheKeys(t *testing.T) {
	t.Parallel()
	a, _, _, _ := pair(t, long)
	var keys []string
	for i := range 3000 {
		keys = append(keys, [][]string{members, strangers, strangers}[i%3][i%200])
	}
	var callers sync.WaitGroup
	for first := range 8 {
		callers.Go(func() {
			answers, err := a.MayContainMany(t.Context(), keys[first:])
			for i, maybe := range answers {
				if err != nil || maybe != ((first+i)%3 == 0) {
					t.Errorf("%s: got %v, %v", keys[first+i], maybe, err)
					return
				}
			}
		})
	}
	callers.Wait()
	expect.Equal(t, "answers for no keys", len(expect.Must(a.MayContainMany(t.Context(), nil))), 0)
	a.add(nil)
}

func TestAnyBytesAreANameOrAKey(t *testing.T) {
	t.Parallel()
	server := redistest.StartCluster(t, 1)[0]
	p := clusterPeer(t, redistest.Cluster{server}, long)
	odd := []string{"a", "A", "{a}", "}{", "a b", "a+b", "a%20b", "a:b", "用户", "\x00\xff\r\n", "*", "epoch", strings.Repeat("\xfe", bloom.MaxNameLength)}
	for _, name := range odd {
		p.with(name, roomy).rebuild([]string{name})
	}
	var callers sync.WaitGroup
	for i, name := range odd {
		callers.Go(func() { // so that the filters share batches
			want := make([]bool, len(odd))
			want[i] = true
			if got, err := p.with(name, roomy).MayContainMany(t.Context(), odd); err != nil || !slices.Equal(got, want) {
				t.Errorf("filter %q: got %v, %v", name, got, err)
			}
		})
	}
	callers.Wait()

	longest := []string{strings.Repeat("k", bloom.MaxKeyLength)}
	p.with("a", roomy).add(longest)
	p.with("a", roomy).wantWorking(longest)
	for _, key := range expect.Must(server.Admin.Keys(t.Context(), "*").Result()) {
		expect.Equal(t, key+" is under the prefix, with no colon in its name", strings.HasPrefix(key, "test:") && strings.Count(key, ":") == 3, true)
	}
}

func TestInvalidArgumentsAreRefused(t *testing.T) {
	t.Parallel()
	p, _, _, _ := pair(t, long)
	for field, configs := range map[string][]bloom.Config{
		"Config.Capacity": {{Capacity: -1}, {Capacity: 214e6}, {Capacity: math.MaxInt64}, {Capacity: 1e8, FalsePositiveRate: 1e-9}},
		"Config.FalsePositiveRate": {
			{FalsePositiveRate: -0.1}, {FalsePositiveRate: 1e-10}, {FalsePositiveRate: 0.6}, {FalsePositiveRate: math.NaN()},
		},
	} {
		for _, config := range configs {
			_, err := bloom.New(p.client, "user", config)
			expect.Text(t, err, field)
		}
	}
	p.with("user", bloom.Config{Capacity: 213e6})
	for _, name := range []string{"", strings.Repeat("n", bloom.MaxNameLength+1)} {
		_, err := bloom.New(p.client, name, roomy)
		expect.Text(t, err, "the name has")
	}
	_, err := bloom.New(nil, "user", roomy)
	expect.Text(t, err, "the client is nil")

	for _, key := range []string{"", strings.Repeat("k", bloom.MaxKeyLength+1)} {
		maybe, err := p.MayContain(t.Context(), key)
		expect.Text(t, err, "the key has")
		expect.Equal(t, "the answer", maybe, true)
		expect.Text(t, p.Add(t.Context(), key), "the key has")
		expect.Text(t, p.Rebuild(t.Context(), listing([]string{key})), "the key has")
	}
	expect.Text(t, p.Rebuild(t.Context(), nil), "nil iterator")
	p.wantWorking(members)
}

func TestSmallestAndDefaultSizes(t *testing.T) {
	t.Parallel()
	p := newPeer(t, redistest.Start(t).Addr, long)
	p.with("user", bloom.Config{Capacity: 1, FalsePositiveRate: 1e-9}).rebuild()
	p.add(members)
	p.wantWorking(members)
	expect.Equal(t, "overfull", p.status().Fill > 100, true)

	p.with("user", bloom.Config{}).rebuild(members)
	p.wantWorking(members)
	expect.Equal(t, "settings", p.status().Config, bloom.Config{Capacity: 1e6, FalsePositiveRate: 0.01})
}

func TestDroppedFilterIsNoLongerTended(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, time.Second)
	redistest.Eventually(t, "the filter is tended", func() bool { return server.Number("cmdstat_hmget") > 0 })
	p.Filter = nil
	redistest.Eventually(t, "tending stops", func() bool {
		runtime.GC()
		before := server.Number("cmdstat_hmget")
		time.Sleep(time.Second)
		return server.Number("cmdstat_hmget") == before
	})
}
