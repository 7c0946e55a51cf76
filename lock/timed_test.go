package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestAtMost(t *testing.T) {
	t.Parallel()
	locktest.Together(t, subtests{
		"frees a long lease whose holder is cut off": func(t *testing.T) {
			a, b, proxy, _ := pair(t, long)
			h := a.with(lock.Config{AtMost: short}).lock("job")
			ended := watch(h)
			proxy.BlackHole()
			expect.Equal(t, "Expiry is within AtMost", time.Until(h.Expiry()) <= short, true)
			b.cycle("job")
			expect.Equal(t, "the hold had ended", ended(), true)
			awaitLoss(t, h)
		},
		"is not stretched by a slow renewal": func(t *testing.T) {
			a, b, proxy, _ := pair(t, 2*short)
			const atMost = 2*short + short/2
			start := time.Now()
			a.with(lock.Config{AtMost: atMost}).lock("job")
			limit := atMost + time.Since(start) + 100*time.Millisecond // it counts from when Lock returns, on an estimate of Redis's clock
			renewal := proxy.Once(redistest.HoldRequest, onJob)
			expect.Event(t, renewal.Struck)
			time.Sleep(400 * time.Millisecond)
			holdRequests(proxy)
			renewal.Release()
			var kept time.Duration
			redistest.Eventually(t, "the renewal has run", func() bool {
				holder := b.status("job").Holder
				if holder != nil {
					kept = holder.Age + holder.Remaining
				}
				return holder == nil || kept > 2*short+short/4
			})
			if kept > limit {
				t.Fatalf("Redis keeps the lock for %v in all", kept)
			}
		},
		"counts from the grant, not from the wait": func(t *testing.T) {
			a, b, _, _ := pair(t, long)
			h := b.lock("job")
			timed := a.with(lock.Config{AtMost: short})
			first, second := timed.lockLater(expect.Patient(t), "job"), timed.lockLater(expect.Patient(t), "job")
			time.Sleep(short)
			start := time.Now()
			b.unlock(h)
			awaitLoss(t, granted(t, first))
			awaitLoss(t, granted(t, second))
			b.cycle("job")
			locktest.WantNoSooner(t, start, 2*short*4/5)
		},
		"ends the work of Do": func(t *testing.T) {
			a, b, _, _ := pair(t, long)
			expect.Is(t, a.with(lock.Config{AtMost: short}).Do(expect.Patient(t), "job", func(ctx context.Context) error {
				b.cycle("job")
				expect.Is(t, context.Cause(ctx), lock.ErrLost)
				return nil
			}), lock.ErrLost)
		},
		"outlasts neither a downgrade nor a re-entry": func(t *testing.T) {
			a, b, _, _ := pair(t, long)
			timed := a.with(lock.Config{AtMost: short, Reentrant: true})
			inner := expect.Must(a.reentrant().Lock(timed.lock("entered").Context(), "entered"))
			read := expect.Must(timed.lock("downgraded").Downgrade(expect.Patient(t)))
			for _, h := range []*lock.Hold{inner, read} {
				b.cycle(h.Name())
				expect.Is(t, context.Cause(h.Context()), lock.ErrLost)
			}
		},
	})
}

func TestAtLeastKeepsTheLockThrough(t *testing.T) {
	t.Parallel()
	const atLeast = 2*short + short/3 // above MaxLease, and above the first lease of a grant that is handed on
	all := subtests{}
	for name, leave := range map[string]func(a *peer, h *lock.Hold, proxy *redistest.Proxy){
		"an unlock": func(a *peer, h *lock.Hold, _ *redistest.Proxy) { a.unlock(h) },
		"Close":     func(a *peer, _ *lock.Hold, _ *redistest.Proxy) { expect.Nil(a.t, a.client.Close()) },
		"a crash":   func(_ *peer, _ *lock.Hold, proxy *redistest.Proxy) { proxy.Cut() },
		"an unlock whose reply is lost": func(a *peer, h *lock.Hold, proxy *redistest.Proxy) {
			proxy.Once(redistest.DropReply, onJob)
			a.unlock(h)
		},
	} {
		for how, waits := range map[string]bool{"a free lock": false, "a lock that it waited for": true} {
			all[name+", of "+how] = func(t *testing.T) {
				a, b, proxy, _ := pair(t, short)
				var before *lock.Hold
				if waits {
					before = b.lock("job")
				}
				start := time.Now()
				later := a.with(lock.Config{AtLeast: atLeast}).lockLater(expect.Patient(t), "job")
				if waits {
					b.awaitWaiters("job", 1)
					start = time.Now()
					b.unlock(before)
				}
				leave(a, granted(t, later), proxy)
				b.cycle("job")
				locktest.WantNoSooner(t, start, atLeast)
			}
		}
	}
	locktest.Together(t, all)
}

func TestAtLeastRunsAJobOnce(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	once := a.with(lock.Config{AtLeast: time.Hour, AtMost: 2 * time.Hour})
	h := once.lock("job")
	expect.Equal(t, "kept while held", b.status("job").Holder.Kept, false)
	behind := once.as(locktest.Writer).Later(t.Context(), "job")
	behind.WantWaiting(t)
	once.unlock(h)
	expect.Is(t, h.Context().Err(), context.Canceled)
	behind.WantWaiting(t)
	for _, p := range []*peer{once, a, b} {
		p.wantBusy("job")
		p.reader().WantBusy("job")
	}
	holder := b.status("job").Holder
	expect.Equal(t, "kept", holder.Kept, true)
	expect.Equal(t, "nearly the hour is left", holder.Remaining > long && holder.Remaining <= time.Hour, true)
}

func TestAtLeastThatHasPassedDelaysNoUnlock(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := a.with(lock.Config{AtLeast: 100 * time.Millisecond}).lock("job")
	time.Sleep(200 * time.Millisecond)
	b.wantBusy("job")
	a.unlock(h)
	b.wantFree("job")
}

func TestFailedAcquireKeepsNothingForAtLeast(t *testing.T) {
	t.Parallel()
	config := lock.Config{AtLeast: time.Hour}
	locktest.Together(t, subtests{
		"cancelled while its grant is on the way": func(t *testing.T) {
			a, b, proxy, _ := pair(t, long)
			fault := proxy.Once(redistest.HoldReply, onJob)
			ctx, cancel := context.WithCancel(expect.Patient(t))
			later := a.with(config).lockLater(ctx, "job")
			expect.Event(t, fault.Struck)
			cancel()
			expect.Is(t, expect.Event(t, later).err, context.Canceled)
			b.cycle("job")
		},
		"a set that gets only some names": func(t *testing.T) {
			a, b, _, _ := pair(t, long)
			h := b.lock("b")
			expect.Is(t, errorOf(a.with(config).TryLockAll(expect.Patient(t), "a", "b", "c")), lock.ErrLocked)
			ctx, cancel := context.WithCancel(expect.Patient(t))
			set := a.with(config).lockAllLater(ctx, "a", "b", "c")
			b.awaitWaiters("b", 1)
			cancel()
			expect.Is(t, set.Err(t), context.Canceled)
			b.unlock(h)
			b.awaitIdle()
		},
		"a waiter that is dead when its turn comes": func(t *testing.T) {
			a, b, proxy, _ := pair(t, short)
			h := b.lock("job")
			a.with(config).lockLater(t.Context(), "job")
			b.awaitWaiters("job", 1)
			proxy.Cut()
			b.unlock(h)
			b.cycle("job")
		},
	})
}
