package lock_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) permits(weight, permits int64) locktest.Actor {
	return p.as(locktest.Permits(weight, permits))
}

func (p *peer) goroutinesWaiting(name string) (count int) {
	for _, w := range p.status(name).Waiters {
		count += w.Waiting
	}
	return count
}

// crowd has goroutines wait for one permit each, all but the first without a place of their own.
func (p *peer) crowd(size int, permits int64, entered func(*lock.Hold)) (wait func()) {
	var wg sync.WaitGroup
	for i := range size {
		wg.Go(func() {
			if h, err := p.permits(1, permits).Lock(expect.Patient(p.t), "job"); err != nil {
				p.t.Error(err)
			} else {
				entered(h)
			}
		})
		if i == 0 {
			redistest.Eventually(p.t, "there is a crowd", func() bool { return lock.Crowds(p.Locker) == 1 })
		}
	}
	redistest.Eventually(p.t, "all wait", func() bool { return p.goroutinesWaiting("job") == size })
	expect.Equal(p.t, "places", len(p.status("job").Waiters), 1)
	return wg.Wait
}

func TestCrowdPassesAPermitWithRisingTokensAndLetsOthersHaveTheirTurn(t *testing.T) {
	t.Parallel()
	const size = 200
	a, b, _, _ := pair(t, long)
	h := b.lock("job")
	var g locktest.Guard
	var served, passed, last atomic.Int64
	wait := a.crowd(size, 1, func(h *lock.Hold) {
		if served.Add(1); last.Swap(h.Token()) == h.Token()-1 {
			passed.Add(1)
		}
		if err := errors.Join(g.Enter(h, locktest.Share{Weight: 1, Permits: 1}), h.Unlock(expect.Patient(t))); err != nil {
			t.Error(err)
		}
	})
	writer := b.with(lock.Config{Fair: true}).as(locktest.Writer).Later(expect.Patient(t), "job")
	b.awaitWaiters("job", 2)
	b.unlock(h)
	expect.Nil(t, g.Enter(writer.Granted(t), locktest.Share{}))
	if served.Load() > 64 {
		t.Errorf("%d were served in one turn", served.Load())
	}
	b.unlock(writer.Granted(t))
	wait()
	expect.Equal(t, "some were passed on", passed.Load() > 0, true)
	expect.Equal(t, "crowds", lock.Crowds(a.Locker), 0)
	a.awaitIdle()
}

func TestCrowdThatIsServedWithinATurnGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := b.lock("job")
	wait := a.crowd(2, 1, func(h *lock.Hold) {
		time.Sleep(2 * time.Millisecond) // while the crowd takes a new place
		_ = h.Unlock(expect.Patient(t))
	})
	b.unlock(h)
	wait()
	a.awaitIdle()
}

func TestCrowdDispersesWhenPermitsArePlenty(t *testing.T) {
	t.Parallel()
	const size = 1000
	a, b, _, server := pair(t, long)
	h := b.lock("job")
	wait := a.crowd(size, size, func(*lock.Hold) {})
	scripts := server.Number("cmdstat_evalsha")
	b.unlock(h)
	wait()
	if scripts = server.Number("cmdstat_evalsha") - scripts; scripts >= size/2 {
		t.Errorf("%d grants took %d scripts", size, scripts)
	}
	b.permits(1, size).WantBusy("job")
}

func TestSemaphoreIsFilledButNeverOverdrawn(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := b.permits(10, 10).Take("job")
	entered := make(chan *lock.Hold, 30)
	var wg sync.WaitGroup
	defer wg.Wait()
	var g locktest.Guard
	for i := range cap(entered) {
		actor := []*peer{a, b}[i%2].permits(2, 10)
		wg.Go(func() {
			h, err := actor.Lock(expect.Patient(t), "job")
			if err == nil {
				err = g.Enter(h, actor.Share)
				entered <- h
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	redistest.Eventually(t, "all wait", func() bool { return b.goroutinesWaiting("job") == cap(entered) })
	b.unlock(h)
	for range cap(entered) / 5 {
		var holds []*lock.Hold
		for range 5 {
			holds = append(holds, expect.Event(t, entered))
		}
		b.permits(1, 10).WantBusy("job")
		for _, h := range holds {
			b.unlock(h)
		}
	}
}

func TestPermitsOfADeadHolderComeBack(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	dead, living := a.permits(3, 5).Take("job"), b.permits(2, 5).Take("job")
	ended := watch(dead)
	proxy.BlackHole()
	next := b.permits(3, 5).Take("job")
	expect.Equal(t, "the dead hold had ended", ended(), true)

	proxy.Heal()
	expect.Is(t, dead.Unlock(expect.Patient(t)), lock.ErrLost) // which must not return them a second time
	a.permits(1, 5).WantBusy("job")
	b.unlock(living)
	a.permits(3, 5).WantBusy("job")
	a.permits(2, 5).WantFree("job")
	b.unlock(next)
}

func TestSmallRequestsWaitBehindALargeOneUntilItLeaves(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	a.permits(3, 5).Take("job")
	ctx, cancel := context.WithCancel(expect.Patient(t))
	large := b.permits(4, 5).Later(ctx, "job")
	b.awaitWaiters("job", 1)
	var small []*locktest.Pending
	for i, p := range []*peer{a, b, a} {
		small = append(small, p.permits(1, 5).Later(expect.Patient(t), "job"))
		redistest.Eventually(t, "it waits", func() bool { return b.goroutinesWaiting("job") == i+2 })
	}
	cancel()
	expect.Is(t, large.Err(t), context.Canceled)
	small[0].Granted(t)
	small[1].Granted(t)
	small[2].WantWaiting(t)
	b.unlock(small[1].Granted(t))
	small[2].Granted(t)
}

func TestUsersWhoDisagreeAboutANameTakeTurns(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	ways := []locktest.Way{locktest.Permits(1, 5), locktest.Permits(1, 6), locktest.Reader, locktest.Writer}
	for i, first := range ways {
		for j, second := range ways {
			if i == j {
				continue
			}
			h := a.as(first).Take("job")
			a.as(second).WantBusy("job")
			later := b.as(second).Later(expect.Patient(t), "job")
			b.awaitWaiters("job", 1)
			a.unlock(h)
			b.unlock(later.Granted(t))
		}
	}
}

func TestHugeNumbersOfPermitsAreExactOrRefused(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	for _, permits := range []int64{1, 1_000_000_000, 1e14 + 1, 1<<53 + 1, math.MaxInt64} {
		if _, err := a.Semaphore("job", permits); err != nil && permits > 1e9 {
			expect.Text(t, err, "permits")
			continue
		}
		one := a.permits(1, permits).Take("job")
		b.permits(permits, permits).WantBusy("job")
		if permits > 1 {
			rest := b.permits(permits-1, permits).TakeFree("job")
			a.permits(1, permits).WantBusy("job")
			b.unlock(rest)
		}
		a.unlock(one)
	}
}

func TestBadPermitsAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	proxy.Cut() // so that any request would give another error
	for _, bad := range []int64{0, -1, math.MinInt64} {
		expect.Text(t, errorOf(a.Semaphore("job", bad)), "permits")
		expect.Text(t, errorOf(a.permits(bad, 5).Lock(expect.Patient(t), "job")), "permits")
	}
	for _, many := range []int64{6, math.MaxInt64} {
		err := errorOf(a.permits(many, 5).Try(expect.Patient(t), "job"))
		expect.Is(t, err, lock.ErrTooManyPermits)
		expect.Equal(t, "passes for busy", errors.Is(err, lock.ErrLocked), false)
	}
}
