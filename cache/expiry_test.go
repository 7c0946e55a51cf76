package cache_test

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func (p *peer) show(key string) cache.Entry {
	p.t.Helper()
	entry, err := expect.Must(cache.NewInspector(p.client)).Show(expect.Patient(p.t), "user", key)
	expect.Nil(p.t, err)
	return entry
}

// lifetime returns how long an entry was given, its load included.
func (p *peer) lifetime(key string) time.Duration {
	entry := p.show(key)
	return entry.Age + entry.ExpiresIn
}

func TestCopyInMemoryExpiresWithTheOriginal(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	a, b, _, _ := pair(t, config{TTL: ttl})
	db := newDatabase("k", "1")
	a.want(db, "k", "1")
	stored := time.Now()
	time.Sleep(ttl / 2)
	b.want(db, "k", "1")
	db.set("k", "2")
	time.Sleep(time.Until(stored.Add(ttl)))
	b.want(db, "k", "2")
}

func TestLifetimes(t *testing.T) {
	t.Parallel()
	p := newPeer(t, startFresh(t).Addr, config{TTL: 1000 * time.Hour, Lifetime: func(key, _ string) time.Duration {
		return map[string]time.Duration{"own": 100 * time.Hour, "never": -1}[key]
	}})
	within := func(key string, least, most time.Duration) {
		t.Helper()
		if got := p.lifetime(key); got < least || got > most+redistest.Patience {
			t.Fatalf("%s lives for %v, want %v to %v", key, got, least, most)
		}
	}
	keys := expect.Numbered("k", 100)
	db, hours := filled(append(keys, "own", "never"), "1"), map[time.Duration]bool{}
	expect.Must(p.GetMany(expect.Patient(t), append(keys, "own", "never", "absent"), db.loadMany))
	for _, key := range keys {
		within(key, 900*time.Hour, 1000*time.Hour)
		hours[p.lifetime(key).Truncate(time.Hour)] = true
	}
	if len(hours) < 30 {
		t.Fatalf("values loaded together expire in only %d different hours", len(hours))
	}
	within("own", 90*time.Hour, 100*time.Hour)
	within("absent", 27*time.Second, 30*time.Second)
	p.wantUncached("never")

	expect.Nil(t, p.Set(expect.Patient(t), "k0", "2", cache.Expiry{After: time.Hour}))
	within("k0", time.Hour, time.Hour)
	expect.Nil(t, p.Set(expect.Patient(t), "k0", "2", cache.Expiry{At: time.Now().Add(2000 * time.Hour)}))
	within("k0", 2000*time.Hour-redistest.Patience, 2000*time.Hour)
	expect.Nil(t, p.Set(expect.Patient(t), "k0", "2", cache.Expiry{At: time.Unix(1, 0)}))
	p.wantUncached("k0")
}

func TestAbsenceIsCachedForItsOwnTTL(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{NotFoundTTL: 500 * time.Millisecond})
	db := newDatabase()
	a.want(db, "k", "")
	db.set("k", "1")
	time.Sleep(500 * time.Millisecond)
	a.want(db, "k", "1")
	b.want(db, "k", "1")
}

func TestKeysInUseAreRefreshedAheadByOneProcess(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]config{"in memory": {}, "in Redis": {DisableLocal: true}, "turned off": {DisableRefresh: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, _, server := pair(t, c)
			earlier := newPeer(t, server.Addr, config{DisableLocal: true})
			crowd := expect.Numbered("crowd", 1500)
			keys := append([]string{"hot", "hot too", "read once", "set"}, append(crowd, "young")...)
			db := filled(keys, "1")
			expect.Must(earlier.GetMany(expect.Patient(t), keys, db.loadMany))
			expect.Nil(t, earlier.Set(expect.Patient(t), "set", "1", cache.Expiry{}))
			db.setAll(keys, "2")
			for _, key := range keys[:len(keys)-1] { // with ten minutes left, an hour's age is in the last fifth
				_, redisKey := cache.LeaseOf(a.Cache, key)
				server.Do("SETRANGE", redisKey, "17", strconv.FormatInt(time.Now().Add(-time.Hour).UnixMicro(), 10))
			}

			paused := pausing(t, db.load)
			for _, p := range []*peer{a, b, a, b, a, b} {
				expect.Equal(t, "while it loads", expect.Must(p.Get(expect.Patient(t), "hot", paused.load)), "1")
				expect.Must(p.GetMany(expect.Patient(t), []string{"hot too", "set", "young"}, db.loadMany))
			}
			a.want(db, "read once", "1")
			paused.resume()
			for range 2 {
				expect.Must(a.GetMany(expect.Patient(t), crowd, db.loadMany))
			}
			refreshes := 1
			if c.DisableRefresh {
				refreshes = 0
				time.Sleep(200 * time.Millisecond)
			}
			for _, key := range keys[:2] {
				for _, p := range []*peer{a, b} {
					redistest.Eventually(t, "it is refreshed", func() bool {
						value, _ := p.Peek(expect.Patient(t), key)
						return value == strconv.Itoa(1+refreshes)
					})
				}
				expect.Equal(t, "loads of "+key, db.readsOf(key), 1+refreshes)
			}
			redistest.Eventually(t, "most of the crowd is refreshed", func() bool {
				loads := 0
				for _, key := range crowd {
					loads += db.readsOf(key) - 1
				}
				return loads >= refreshes*len(crowd)*9/10
			})
			expect.Equal(t, "loads of the others", db.readsOf("read once")+db.readsOf("set")+db.readsOf("young"), 3)
		})
	}
}

func TestExpiredValueStandsInOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	const ttl = 100 * time.Millisecond
	server, db, broken := startFresh(t), newDatabase("k", "1"), errors.New("broken")
	fail := func(context.Context, string) (string, error) { return "", broken }
	lenient, strict := newPeer(t, server.Addr, config{TTL: ttl, StaleFor: time.Hour}), newPeer(t, server.Addr, config{TTL: ttl})
	lenient.want(db, "k", "1")
	time.Sleep(ttl)

	expect.Equal(t, "on error", expect.Must(lenient.Get(expect.Patient(t), "k", fail)), "1")
	expect.Equal(t, "stale hits", lenient.Stats().StaleHits, 1)
	lenient.wantUncached("k")
	expect.Is(t, expect.Event(t, strict.getLater(expect.Patient(t), "k", fail)).err, broken)
	db.set("k", "2")
	lenient.want(db, "k", "2")

	strict.update(db, "k", "3")
	expect.Is(t, expect.Event(t, lenient.getLater(expect.Patient(t), "k", fail)).err, broken)
}

func TestSoftTimeoutReturnsTheExpiredValueAndTheLoadGoesOn(t *testing.T) {
	t.Parallel()
	p := newPeer(t, startFresh(t).Addr, config{StaleFor: time.Hour, SoftTimeout: 20 * time.Millisecond})
	db := newDatabase("k", "2", "new", "1")
	expect.Nil(t, p.Set(expect.Patient(t), "k", "1", cache.Expiry{After: time.Nanosecond}))
	got, resume := p.startPaused("k", db.load)
	wantResult(t, expect.Event(t, got), "1")
	resume()
	redistest.Eventually(t, "the new value is stored", func() bool { return p.show("k").ExpiresIn > 0 })
	p.want(db, "k", "2")

	got, resume = p.startPaused("new", db.load)
	expect.Equal(t, "with no old value it waits", pending(got), true)
	resume()
	wantResult(t, expect.Event(t, got), "1")
}

func TestPinnedKeyIsLoadedOnceAnIntervalAndSeenByAll(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	reader := newPeer(t, server.Addr, config{})
	var loads atomic.Int64
	count := func(context.Context, string) (string, error) {
		if loads.Add(1) == 3 {
			return "", errors.New("once")
		}
		return strconv.FormatInt(loads.Load(), 10), nil
	}
	const every = 200 * time.Millisecond
	start := time.Now()
	unpinA, unpinB := expect.Must(a.Pin(expect.Patient(t), "k", every, count)), expect.Must(b.Pin(expect.Patient(t), "k", every, count))
	redistest.Eventually(t, "a process that only reads has followed", func() bool {
		return expect.Must(strconv.Atoi(expect.Must(reader.Peek(expect.Patient(t), "k")))) >= 8
	})
	unpinA()
	unpinB()
	if most := int64(time.Since(start)/(every*9/10)) + 3; loads.Load() > most {
		t.Fatalf("%d loads, want at most %d", loads.Load(), most)
	}
	expect.Equal(t, "the failure is logged", a.log.Count("pinned")+b.log.Count("pinned") > 0, true)

	before := loads.Load()
	time.Sleep(4 * every)
	if loads.Load() > before+1 { // one may have been on its way
		t.Fatal("it is loaded after unpin")
	}
}

func listing(keys []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func TestWarmIsPacedAndLeavesNewerValuesAlone(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	keys := expect.Numbered("k", 250)
	db := filled(keys, "1")
	expect.Nil(t, b.Set(expect.Patient(t), "k0", "set before", cache.Expiry{}))
	racing := func(ctx context.Context, batch []string) (map[string]string, error) {
		values, err := db.loadMany(ctx, batch)
		if _, ok := values["k1"]; ok {
			db.set("k1", "2")
			err = errors.Join(b.Invalidate(ctx, "k1"), b.Set(ctx, "k2", "set meanwhile", cache.Expiry{}))
		}
		return values, err
	}
	var reports []cache.Progress
	start := time.Now()
	done, err := a.Warm(expect.Patient(t), listing(keys), racing, cache.WarmConfig{Rate: 400, OnProgress: func(p cache.Progress) { reports = append(reports, p) }})
	expect.Nil(t, err)
	expect.Equal(t, "progress", done, cache.Progress{Keys: 250, Stored: 247})
	expect.Equal(t, "reports", len(reports), 3)
	expect.Equal(t, "first report", reports[0], cache.Progress{Keys: 100, Stored: 97})
	if took := time.Since(start); took < 199*time.Second/400 {
		t.Fatalf("199 keys took only %v", took)
	}
	b.wantCached("k0", "set before")
	b.wantUncached("k1")
	b.wantCached("k2", "set meanwhile")
	b.wantCached("k249", "1")

	expect.Equal(t, "a second run", expect.Must(a.Warm(expect.Patient(t), listing(keys), db.loadMany, cache.WarmConfig{})).Stored, 1)
}

func TestWarmStopsAtAnError(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, config{})
	db, broken := newDatabase(), errors.New("broken")
	_, err := a.Warm(expect.Patient(t), func(yield func(string, error) bool) { yield("", broken) }, db.loadMany, cache.WarmConfig{})
	expect.Is(t, err, broken)
	proxy.Cut()
	_, err = a.Warm(expect.Patient(t), listing([]string{"k"}), db.loadMany, cache.WarmConfig{})
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Equal(t, "loads", db.batchCount(), 0)
}
