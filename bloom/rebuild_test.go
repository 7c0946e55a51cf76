package bloom_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// large has more blocks in a shard than one script uploads or sweeps.
var large = bloom.Config{Capacity: 600_000, FalsePositiveRate: 1e-6}

func TestQueriesAndAddsGoOnWhileAnotherClientRebuildsAtNewSizes(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	before := fields(server)
	for _, config := range []bloom.Config{large, {Capacity: 3000, FalsePositiveRate: 1e-5}, roomy} {
		var stop func() []string
		expect.Nil(t, b.with("user", config).Rebuild(expect.Patient(t), meanwhile(func() {
			stop = keepBusy(a, b)
			a.wantWorking(members)
		})))
		a.wantWorking(members, stop())
	}
	expect.Equal(t, "fields", fields(server), before)
	expect.Equal(t, "log entries", a.log.Count("\n")+b.log.Count("\n"), 0)
}

func TestUploadKeepsTheBitsOfManyAdds(t *testing.T) {
	t.Parallel()
	p := newPeer(t, redistest.Start(t).Addr, long).with("user", bloom.Config{Capacity: 50_000, FalsePositiveRate: 1e-6})
	many := expect.Numbered("many", 5000)
	expect.Nil(t, p.Rebuild(expect.Patient(t), meanwhile(func() { p.add(many) })))
	p.wantWorking(members, many)
}

func TestAddJustBeforeTheNewFilterGoesLive(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	held := proxy.Once(redistest.HoldRequest, "\r\npublish\r\n")
	done := make(chan error, 1)
	go func() { done <- a.Rebuild(t.Context(), listing(members)) }()
	expect.Event(t, held.Struck)
	b.add(later)
	held.Release()
	expect.Nil(t, expect.Event(t, done))
	b.wantWorking(members, later)
}

func TestRebuildThatEndsEarlyLeavesTheOldFilterAndNothingElse(t *testing.T) {
	t.Parallel()
	failure := errors.New("the database is down")
	for name, c := range map[string]struct {
		end  func(cancel func()) error
		want error
	}{
		"failed":    {func(func()) error { return failure }, failure},
		"cancelled": {func(cancel func()) error { cancel(); return nil }, context.Canceled},
		"panicked":  {func(func()) error { panic(failure) }, failure},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, _, server := pair(t, long)
			before := fields(server)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			rebuild := func() (err error) {
				defer func() {
					if panicked, ok := recover().(error); ok {
						err = panicked
					}
				}()
				return a.with("user", large).Rebuild(ctx, func(yield func(string, error) bool) {
					b.add(later)
					for yield("endless", c.end(cancel)) {
						continue
					}
				})
			}
			expect.Is(t, rebuild(), c.want)
			b.wantWorking(members, later)
			redistest.Eventually(t, "nothing is left", func() bool { return fields(server) == before })
		})
	}
}

func TestFirstRebuildThatFailsLeavesNoKey(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, long)
	p.add(later)
	expect.Text(t, p.Rebuild(expect.Patient(t), func(yield func(string, error) bool) {
		p.add(later)
		yield("", errors.New("no such table"))
	}), "no such table")
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")
}

func TestRebuildRightAfterACancelledOneWaitsForItsShards(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	held := proxy.Once(redistest.HoldRequest, "\r\nfinish\r\n")
	ctx, cancel := context.WithCancel(t.Context())
	expect.Is(t, a.Rebuild(ctx, meanwhile(cancel)), context.Canceled)
	expect.Event(t, held.Struck)
	expect.Is(t, a.Rebuild(expect.Within(t, 200*time.Millisecond), listing(members)), context.DeadlineExceeded)
	held.Release()
	a.rebuild(members)
}

func TestRebuildOfASilentClientIsClearedAwayAndCannotFinish(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, redistest.LossLease)
	before := fields(server)
	err := a.with("user", large).Rebuild(expect.Patient(t), meanwhile(func() {
		proxy.Cut()
		b.add(later[:100])
		redistest.Eventually(t, "tending has cleared up", func() bool { return fields(server) == before })
		b.add(later[100:])
		proxy.Heal()
	}))
	expect.Is(t, err, redlatch.ErrUnavailable)
	b.wantWorking(members, later)
}

func TestRebuildThatWasTakenOverCannotTouchItsSuccessor(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	held := proxy.Once(redistest.HoldRequest, "\r\npublish\r\n")
	done := make(chan error, 1)
	go func() { done <- a.Rebuild(t.Context(), listing(members)) }()
	expect.Event(t, held.Struck)
	for _, key := range shardKeys {
		server.Do("HSET", key, "lease", "1") // as if it had run out
	}
	expect.Nil(t, b.Rebuild(expect.Patient(t), meanwhile(func() {
		b.add(later)
		held.Release()
		expect.Text(t, expect.Event(t, done), "call Rebuild again")
		b.wantWorking(members, later)
	})))
	b.wantWorking(members, later)
}

func TestSlowRebuildOutlivesItsLease(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, redistest.LossLease)
	expect.Nil(t, a.Rebuild(expect.Patient(t), meanwhile(func() {
		time.Sleep(redistest.LossLease + time.Second)
		expect.Is(t, b.Rebuild(t.Context(), listing()), bloom.ErrRebuilding)
	})))
	b.wantWorking(members)
}

func TestOfRebuildsAtOnceOneGoesThrough(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	const rivals = 6
	results, proceed := make(chan error, rivals), make(chan struct{})
	release := sync.OnceFunc(func() { close(proceed) })
	defer release()
	for i := range rivals {
		p := []*peer{a, b}[i%2].with("user", bloom.Config{Capacity: int64(5000 * (i + 1)), FalsePositiveRate: 1e-6})
		go func() { results <- p.Rebuild(t.Context(), meanwhile(func() { <-proceed })) }()
	}
	for range rivals - 1 {
		expect.Is(t, expect.Event(t, results), bloom.ErrRebuilding)
	}
	release()
	expect.Nil(t, expect.Event(t, results))
	a.wantWorking(members)
}
