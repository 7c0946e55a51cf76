package cache_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestFirstCallerCancelsAndTheRestGetTheValue(t *testing.T) {
	t.Parallel()
	a, _, _, _ := pair(t, config{})
	type traceKey struct{}
	db := newDatabase("k", "1")
	paused := pausing(t, db.load)
	ctx, cancel := context.WithCancel(context.WithValue(expect.Patient(t), traceKey{}, "trace"))
	first := a.getLater(ctx, "k", func(ctx context.Context, key string) (string, error) {
		value, err := paused.load(ctx, key)
		if ctx.Value(traceKey{}) != "trace" {
			t.Error("the load lacks its caller's values")
		}
		return value, errors.Join(err, ctx.Err())
	})
	expect.Event(t, paused.read)
	var rest []<-chan result
	for range 99 {
		rest = append(rest, a.getLater(expect.Patient(t), "k", db.load))
	}
	cancel()
	expect.Is(t, expect.Event(t, first).err, context.Canceled)
	paused.resume()
	for _, got := range rest {
		wantResult(t, expect.Event(t, got), "1")
	}
	expect.Equal(t, "loads", db.readsOf("k"), 1)
}

func TestLoadKeepsItsLeaseForAsLongAsItRuns(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db := newDatabase("k", "1")
	first, resume := a.startPaused("k", db.load)
	second := b.getLater(expect.Patient(t), "k", db.load)
	time.Sleep(5 * time.Second) // over two leases
	resume()
	wantResult(t, expect.Event(t, first), "1")
	wantResult(t, expect.Event(t, second), "1")
	expect.Equal(t, "loads", db.readsOf("k"), 1)
}

func TestLoadOfADeadProcessIsTakenOverByOne(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, config{})
	db := newDatabase("k", "1")
	a.startPaused("k", db.load)
	proxy.BlackHole()
	c := newPeer(t, server.Addr, config{})
	second, third := b.getLater(expect.Patient(t), "k", db.load), c.getLater(expect.Patient(t), "k", db.load)
	wantResult(t, expect.Event(t, second), "1")
	wantResult(t, expect.Event(t, third), "1")
	expect.Equal(t, "loads", db.readsOf("k"), 2)
}

func TestWaiterIsWokenByPush(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	db := newDatabase("k", "1")
	subscription := server.Admin.Subscribe(expect.Patient(t), "test:cache:user")
	defer subscription.Close()
	expect.Must(subscription.Receive(expect.Patient(t)))
	a.want(db, "nobody waits", "")

	_, resume := a.startPaused("k", db.load)
	second := b.getLater(expect.Patient(t), "k", db.load)
	b.awaitWaiter("k")
	resume()
	wantResult(t, expect.Event(t, second), "1")
	_, redisKey := cache.LeaseOf(a.Cache, "k")
	expect.Equal(t, "first message", expect.Must(subscription.ReceiveMessage(expect.Patient(t))).Payload, "w"+redisKey)
}

func TestGetAfterAnInvalidationDoesNotWaitOutAPausedLoad(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db := newDatabase("k", "1")
	first, resume := a.startPaused("k", db.load)
	b.update(db, "k", "2")
	a.want(db, "k", "2")
	resume()
	wantResult(t, expect.Event(t, first), "1")
	a.want(db, "k", "2")
	b.want(db, "k", "2")
}

func TestLoaderThatDoesNotReturnNormally(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, _, _ := pair(t, config{MaxLoads: 1})
			db := newDatabase("k", "1")
			paused := pausing(t, db.load)
			first := a.getLater(expect.Patient(t), "k", func(ctx context.Context, key string) (string, error) {
				defer end()
				return paused.load(ctx, key)
			})
			expect.Event(t, paused.read)
			near, far := a.getLater(expect.Patient(t), "k", db.load), b.getLater(expect.Patient(t), "k", db.load)
			a.awaitJoiner("k")
			b.awaitWaiter("k")
			paused.resume()
			for _, got := range []<-chan result{first, near, far} {
				expect.Is(t, expect.Event(t, got).err, cache.ErrLoadFailed)
			}
			expect.Equal(t, "stacks logged", a.log.Count("load_test.go") > 0, true)
			a.want(db, "k", "1")
		})
	}
}

func TestLoadTimesOutEvenIfItIgnoresItsContext(t *testing.T) {
	t.Parallel()
	server, db := startFresh(t), newDatabase("k", "1")
	a, b := newPeer(t, server.Addr, config{LoadTimeout: 300 * time.Millisecond}), newPeer(t, server.Addr, config{})
	first, resume := a.startPaused("k", db.load)
	err := expect.Event(t, first).err
	expect.Is(t, err, cache.ErrLoadFailed)
	expect.Equal(t, "it passes for the caller's deadline", errors.Is(err, context.DeadlineExceeded), false)
	db.set("k", "2")
	b.want(db, "k", "2")
	resume()
	expect.Nil(t, a.client.Close())
	b.wantCached("k", "2")
}

func TestOverlappingGetManyLoadsEachKeyOnce(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	keys := expect.Numbered("k", 200)
	db := filled(keys, "1")
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			some := append(append([]string{}, keys[i*10:]...), keys[:i*5]...)
			if got, err := []*peer{a, b}[i%2].GetMany(expect.Patient(t), some, db.loadMany); err != nil || len(got) != len(some) {
				t.Errorf("%d of %d values: %v", len(got), len(some), err)
			}
		})
	}
	callers.Wait()
	for _, key := range keys {
		expect.Equal(t, "reads of "+key, db.readsOf(key), 1)
	}
}

func TestGetManyFailsWholeAndCachesNothing(t *testing.T) {
	t.Parallel()
	a, _, _, _ := pair(t, config{})
	broken := errors.New("broken")
	got, err := a.GetMany(expect.Patient(t), []string{"k", "l"}, func(context.Context, []string) (map[string]string, error) {
		return map[string]string{"k": "partial"}, broken
	})
	expect.Is(t, err, broken)
	expect.Equal(t, "values", len(got), 0)
	a.wantUncached("k")
	a.wantUncached("l")
}

func TestCloseEndsLoadsAndHandsTheirKeysOn(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db, started := newDatabase("k", "1", "in memory", "1"), make(chan struct{})
	a.wantInMemory(db, "in memory", "1")
	var returned atomic.Bool
	first := a.getLater(expect.Patient(t), "k", func(ctx context.Context, _ string) (string, error) {
		defer returned.Store(true)
		close(started)
		<-ctx.Done()
		return "", ctx.Err()
	})
	expect.Event(t, started)
	second := b.getLater(expect.Patient(t), "k", db.load)
	b.awaitWaiter("k")
	expect.Nil(t, a.client.Close())
	expect.Equal(t, "the loader has returned", returned.Load(), true)
	expect.Is(t, expect.Event(t, first).err, redlatch.ErrClosed)
	wantResult(t, expect.Event(t, second), "1")

	ctx := expect.Patient(t)
	_, getErr := a.Get(ctx, "in memory", db.load)
	_, manyErr := a.GetMany(ctx, []string{"in memory"}, db.loadMany)
	_, peekErr := a.Peek(ctx, "in memory")
	_, pinErr := a.Pin(ctx, "k", time.Second, db.load)
	_, newErr := cache.New(a.client, "other", config{})
	for _, err := range []error{getErr, manyErr, peekErr, pinErr, newErr, a.Invalidate(ctx, "k"), a.Clear(ctx), a.Set(ctx, "k", "2", cache.Expiry{})} {
		expect.Is(t, err, redlatch.ErrClosed)
	}
}

func TestCloseDoesNotHangOnALoaderThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	a, _, _, _ := pair(t, config{})
	first, _ := a.startPaused("k", newDatabase().load)
	expect.Text(t, a.client.Close(), "a loader still runs")
	expect.Is(t, expect.Event(t, first).err, redlatch.ErrClosed)
}

func TestLeasesOfDeadProcessesAndOldTagsAreSwept(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	p := newPeer(t, server.Addr, config{})
	p.want(newDatabase(), "k", "")
	hash, field := cache.LeaseOf(p.Cache, "k")
	for _, dead := range []string{field + "dead", "{t}0123456789abcdef", "{v}" + field} {
		server.Do("HSET", hash, dead, "1000000000000000"+"0123456789abcdef01234567")
	}
	redistest.Eventually(t, "only the header is left", func() bool {
		p.update(newDatabase(), "k", "")
		p.want(newDatabase(), "k", "")
		return server.Do("HLEN", hash) == "3"
	})
}

func TestLoaderMayGetAKeyThatItsOwnGetManyWaitsFor(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db := newDatabase("parent", "1", "child", "1")
	_, resume := b.startPaused("parent", db.load)
	got := expect.Must(a.GetMany(expect.Patient(t), []string{"child", "parent"}, func(ctx context.Context, keys []string) (map[string]string, error) {
		resume()
		if _, err := a.Get(ctx, "parent", db.load); err != nil {
			return nil, err
		}
		return db.loadMany(ctx, keys)
	}))
	expect.Equal(t, "values", len(got), 2)
	expect.Equal(t, "loads of the parent", db.readsOf("parent"), 1)
}

func TestNotFoundFromABatchLoaderHidesNoRow(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	_, err := a.GetMany(expect.Patient(t), []string{"here", "gone"}, func(context.Context, []string) (map[string]string, error) {
		return nil, cache.ErrNotFound
	})
	expect.Text(t, err, "leave those out of the map")
	b.want(newDatabase("here", "1"), "here", "1")
}

func TestProcessesStopWaitingForAValueThatCannotBeStored(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	const processes = 6
	started, finish := make(chan struct{}, processes), make(chan struct{})
	var gets []<-chan result
	for range processes {
		p := newPeer(t, server.Addr, config{MaxValueBytes: 1})
		gets = append(gets, p.getLater(expect.Patient(t), "k", func(context.Context, string) (string, error) {
			started <- struct{}{}
			<-finish
			return "large", nil
		}))
	}
	for range 2 {
		expect.Event(t, started)
		scripts := server.Number("cmdstat_mget")
		redistest.Eventually(t, "each has asked again", func() bool { return server.Number("cmdstat_mget") > scripts+4*processes })
		finish <- struct{}{}
	}
	for range processes - 2 { // all at once
		expect.Event(t, started)
	}
	close(finish)
	for _, got := range gets {
		wantResult(t, expect.Event(t, got), "large")
	}
}

func TestVersionsAreSweptAsOthersAreAdded(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	p, keys := newPeer(t, server.Addr, contractConfig(false)), expect.Numbered("k", 1600)
	for _, key := range keys {
		expect.Must(p.SetIfNewer(t.Context(), key, "1", cache.Expiry{After: time.Nanosecond}))
	}
	hash, _ := cache.LeaseOf(p.Cache, "k")
	if fields := server.Admin.HLen(t.Context(), hash).Val(); fields > 50 {
		t.Fatalf("a shard has %d fields for about 100 values that have expired", fields)
	}
}
