package lock_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestEachReaderHasALeaseOfItsOwn(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, c := range map[string]struct {
		dead, living time.Duration
		deadFirst    bool
	}{
		"a short lease dies, then a long one is taken": {short, long, true},
		"a long lease is taken, then a short one dies": {short, long, false},
		"the living reader renews often":               {2 * short, short, true},
	} {
		all[name] = func(t *testing.T) {
			a, b, proxy, _ := pair(t, long)
			dead, living := a.with(lock.Config{Lease: c.dead}).reader(), b.with(lock.Config{Lease: c.living}).reader()
			var lost, kept *lock.Hold
			if c.deadFirst {
				lost, kept = dead.Take("job"), living.Take("job")
			} else {
				kept, lost = living.Take("job"), dead.Take("job")
			}
			proxy.Cut()
			awaitLoss(t, lost)
			b.awaitSharers("job", 1)
			b.wantBusy("job")
			expect.Equal(t, "the remaining reader", b.status("job").Sharers[0].Token, kept.Token())
			living.Unlock(kept)
			b.wantFree("job")
		}
	}
	locktest.Together(t, all)
}

// keepBusy has goroutines take "job" again and again until the test ends.
func keepBusy(t *testing.T, actor locktest.Actor, goroutines int) (grants *atomic.Int64) {
	t.Helper()
	grants = new(atomic.Int64)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for range goroutines {
		wg.Go(func() {
			for t.Context().Err() == nil {
				err := actor.Do(t.Context(), "job", func(context.Context) error {
					grants.Add(1)
					time.Sleep(5 * time.Millisecond)
					return nil
				})
				if err != nil && t.Context().Err() == nil {
					t.Error(err)
					return
				}
			}
		})
	}
	return grants
}

func TestNobodyStarvesBesideABusyCrowd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ crowd, one locktest.Way }{
		"a writer among readers":        {locktest.Reader, locktest.Writer},
		"a reader among writers":        {locktest.Writer, locktest.Reader},
		"all permits among single ones": {locktest.Permits(1, 4), locktest.Permits(4, 4)},
		"a set among writers":           {locktest.Writer, locktest.All},
	} {
		t.Run(name, func(t *testing.T) {
			a, b, _, server := pair(t, long)
			grants := keepBusy(t, a.as(c.crowd), 6)
			keepBusy(t, b.as(c.crowd), 6)
			for _, p := range []*peer{a, newPeer(t, server.Addr, long), b} {
				before := grants.Load()
				redistest.Eventually(t, "the crowd is served", func() bool { return grants.Load() > before+3 })
				p.as(c.one).Cycle("job")
			}
		})
	}
}

func TestReadersResumeWhenTheWaitingWriterDies(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	first := b.reader().Take("job")
	a.with(lock.Config{Lease: short}).lockLater(t.Context(), "job")
	b.awaitWaiters("job", 1)
	later := newPeer(t, server.Addr, long).reader().Later(expect.Patient(t), "job")
	b.awaitWaiters("job", 2)
	proxy.Cut()
	later.Granted(t)
	wantLive(t, first)
}

func TestReadersResumeByPushWhenTheWriterGivesUp(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	b.reader().Take("job")
	awaitSubscribers(t, server, 2)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	b.lockLater(ctx, "job")
	b.awaitWaiters("job", 1)
	later := a.reader().Later(expect.Patient(t), "job")
	b.awaitWaiters("job", 2)
	awaitHeartbeat(t, proxy)
	holdRequests(proxy)
	cancel()
	later.Granted(t)
}

func TestDowngradedHoldIsRenewedBesideTheReadersThatWaited(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	written := a.with(lock.Config{Lease: short}).lock("job")
	var reads []*locktest.Pending
	for i := range 3 {
		reads = append(reads, newPeer(t, server.Addr, long).reader().Later(expect.Patient(t), "job"))
		b.awaitWaiters("job", i+1)
	}
	write := b.as(locktest.Writer).Later(expect.Patient(t), "job")
	b.awaitWaiters("job", 4)

	proxy.Once(redistest.DropReply, onJob)
	kept := expect.Must(written.Downgrade(expect.Patient(t)))
	for _, read := range reads {
		read.Granted(t)
	}
	expect.Equal(t, "sharers", len(b.status("job").Sharers), 4)
	for _, read := range reads {
		b.unlock(read.Granted(t))
	}
	time.Sleep(3 * short)
	write.WantWaiting(t)
	a.unlock(kept)
	wantHigher(t, write.Granted(t).Token(), kept.Token())
}

func TestDowngradeLetsInReadersOfItsOwnClientButNoWriter(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := b.lock("job")
	first := a.as(locktest.Writer).Later(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	second := a.as(locktest.Writer).Later(expect.Patient(t), "job")
	redistest.Eventually(t, "both wait in one turn", func() bool { return b.status("job").Waiters[0].Waiting == 2 })
	b.unlock(h)

	kept := expect.Must(first.Granted(t).Downgrade(expect.Patient(t)))
	second.WantWaiting(t)
	a.unlock(kept)
	written := second.Granted(t)
	wantHigher(t, written.Token(), kept.Token())

	read := a.reader().Later(expect.Patient(t), "job")
	read.WantWaiting(t)
	expect.Must(written.Downgrade(expect.Patient(t)))
	read.Granted(t)
}

func TestDowngradeOfASetCoversEachName(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := expect.Must(a.LockSet(expect.Patient(t), lock.Set{Read: []string{"a"}, Write: []string{"b", "c"}}))
	kept := expect.Must(h.Downgrade(expect.Patient(t)))
	expect.Equal(t, "token", kept.Token(), h.Token())
	expect.Equal(t, "names", len(kept.Names()), 3)
	for _, name := range kept.Names() {
		b.reader().WantFree(name)
		b.wantBusy(name)
	}
	a.unlock(kept)
	b.awaitIdle()
}

func TestDowngradeRevivesNothing(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	unlocked := a.lock("job")
	a.unlock(unlocked)
	if _, err := unlocked.Downgrade(expect.Patient(t)); err == nil {
		t.Fatal("an unlocked hold was downgraded")
	}
	b.wantFree("job")

	forgotten := a.lock("job")
	server.Do("HDEL", tableOf(t, b, "job"), "Ljob")
	next := b.lock("job")
	expect.Is(t, errorOf(forgotten.Downgrade(expect.Patient(t))), lock.ErrLost)
	a.reader().WantBusy("job")
	b.unlock(next)
}

func TestMoreReadersThanOneScriptMayHandle(t *testing.T) {
	t.Parallel()
	const living, dead = 320, 300
	a, b, proxy, server := pair(t, long)
	writer := newPeer(t, server.Addr, long)
	written := writer.lock("job")
	var reads, doomed []*locktest.Pending
	for i := range living { // each lease is a reader of its own
		reads = append(reads, b.with(lock.Config{Lease: long - time.Duration(i)*time.Second}).reader().Later(expect.Patient(t), "job"))
	}
	b.awaitWaiters("job", living)
	writer.unlock(written)
	for _, read := range reads {
		wantHigher(t, read.Granted(t).Token(), written.Token())
	}

	for i := range dead {
		doomed = append(doomed, a.with(lock.Config{Lease: 2*short + time.Duration(i)*time.Millisecond}).reader().Later(expect.Patient(t), "job"))
	}
	for _, read := range doomed {
		read.Granted(t)
	}
	expect.Equal(t, "sharers", len(b.status("job").Sharers), living+dead)
	proxy.Cut()
	b.awaitSharers("job", living)

	write := writer.as(locktest.Writer).Later(expect.Patient(t), "job")
	inParallel(t, living-1, func(i int) error { return reads[i+1].Granted(t).Unlock(context.Background()) })
	write.WantWaiting(t)
	b.unlock(reads[0].Granted(t))
	writer.unlock(write.Granted(t))
	b.wantFree("job")
}

func TestInspectorShowsSharers(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	for name, c := range map[string]struct {
		way   locktest.Way
		share lock.Share
	}{
		"read":    {locktest.Reader, lock.Share{Read: true}},
		"permits": {locktest.Permits(2, 5), lock.Share{Weight: 2, Permits: 5}},
	} {
		tokens := map[string]int64{}
		for label, p := range map[string]*peer{"first": a, "second 二": b} {
			tokens[label] = p.labelled(label).as(c.way).Take(name).Token()
		}
		a.labelled("writer").lockLater(t.Context(), name)
		b.awaitWaiters(name, 1)
		b.labelled("late").as(c.way).Later(t.Context(), name)
		b.awaitWaiters(name, 2)

		statuses := []lock.Status{b.status(name)}
		for _, s := range expect.Must(b.inspector.List(expect.Patient(t))) {
			if s.Name == name {
				statuses = append(statuses, s)
			}
		}
		expect.Equal(t, "times listed", len(statuses)-1, 1)
		for _, s := range statuses {
			expect.Equal(t, "exclusive holder", s.Holder, nil)
			expect.Equal(t, "sharers", len(s.Sharers), 2)
			for _, sharer := range s.Sharers {
				expect.Equal(t, "token", sharer.Token, tokens[sharer.Label])
				expect.Equal(t, "share", sharer.Share, c.share)
				expect.Equal(t, "most of the lease is left", sharer.Remaining > long/2 && sharer.Remaining <= long, true)
			}
			expect.Equal(t, "the writer's share", s.Waiters[0].Share, lock.Share{})
			expect.Equal(t, "the late one's share", s.Waiters[1].Share, c.share)
		}
	}
}

func TestDamagedRecordOfAReaderLetsNoWriterInEarly(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, short)
	first := b.reader().Take("job") // which stands in the lock's own record
	ended := watch(a.reader().Take("job"))
	proxy.BlackHole()
	table := tableOf(t, b, "job")
	damaged := 0
	for _, field := range expect.Must(server.Admin.HKeys(expect.Patient(t), table).Result()) {
		if field[0] == 'W' && strings.HasSuffix(field, "job") {
			server.Do("HSET", table, field, "junk")
			damaged++
		}
	}
	expect.Equal(t, "fields damaged", damaged, 1)
	b.unlock(first)
	b.lock("job")
	expect.Equal(t, "the reader had ended", ended(), true)
}
