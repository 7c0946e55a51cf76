package lock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// onJob matches a request about the lock "job".
const onJob = "\r\nLjob\r\n"

func TestLostReplyNeverMakesALockBusyAgainstItself(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	fault := proxy.Once(redistest.DropReply, onJob)
	h, err := a.TryLock(expect.Patient(t), "job")
	expect.Nil(t, err)
	expect.Event(t, fault.Struck)
	expect.Equal(t, "token in Redis", b.status("job").Holder.Token, h.Token())

	fault = proxy.Once(redistest.DropReply, onJob)
	a.unlock(h)
	expect.Event(t, fault.Struck)
	b.wantFree("job")
}

func TestCancelWhileTheReplyIsDelayed(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	fault := proxy.Once(redistest.HoldReply, onJob)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	later := a.lockLater(ctx, "job")
	expect.Event(t, fault.Struck)
	cancel()
	expect.Is(t, expect.Event(t, later).err, context.Canceled)
	b.cycle("job")
	fault.Release()
	expect.Nil(t, a.client.Close())
	b.wantFree("job")
}

func TestAcquireThatArrivesAfterItsCancellationTakesNothing(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, lateBy := range map[string]time.Duration{"before its deadline": 0, "after its deadline": 2500 * time.Millisecond} {
		all[name] = func(t *testing.T) {
			a, b, proxy, server := pair(t, long)
			acquire := proxy.Once(redistest.HoldRequest, onJob)
			ctx, cancel := context.WithCancel(expect.Patient(t))
			later := a.lockLater(ctx, "job")
			expect.Event(t, acquire.Struck)
			release := proxy.Once(redistest.HoldReply, onJob)
			cancel()
			expect.Is(t, expect.Event(t, later).err, context.Canceled)
			expect.Event(t, release.Struck)
			release.Release()

			b.cycle("job") // must not wipe the memory of the cancellation
			time.Sleep(lateBy)
			calls := server.Number("cmdstat_hmget")
			acquire.Release()
			redistest.Eventually(t, "the acquire has run", func() bool { return server.Number("cmdstat_hmget") > calls })
			b.wantFree("job")
		}
	}
	locktest.Together(t, all)
}

func TestUnlockWhileTheLinkIsDown(t *testing.T) {
	t.Parallel()
	t.Run("the lock lapses", func(t *testing.T) {
		t.Parallel()
		a, b, proxy, _ := pair(t, short)
		h := a.lock("job")
		proxy.Cut()
		err := h.Unlock(expect.Patient(t))
		expect.Is(t, err, redlatch.ErrUnavailable)
		expect.Text(t, err, "not confirmed")
		expect.Is(t, h.Context().Err(), context.Canceled)
		b.cycle("job")
	})
	t.Run("the release follows when the link is back", func(t *testing.T) {
		t.Parallel()
		a, b, proxy, _ := pair(t, long)
		h := a.lock("job")
		proxy.Cut()
		expect.Is(t, h.Unlock(expect.Patient(t)), redlatch.ErrUnavailable)
		proxy.Heal()
		b.cycle("job")
	})
}

func TestHoldOutlivesOneBadRenewal(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, actions := range map[string][]redistest.Action{
		"dropped":            {redistest.DropRequest},
		"reply dropped":      {redistest.DropReply},
		"hung":               {redistest.HoldRequest},
		"both requests hung": {redistest.HoldRequest, redistest.HoldReply},
	} {
		all[name] = func(t *testing.T) {
			a, b, proxy, _ := pair(t, 2*short)
			h := a.lock("job")
			var last *redistest.Fault
			for _, action := range actions {
				last = proxy.Once(action, onJob)
			}
			expect.Event(t, last.Struck)
			time.Sleep(2 * short)
			wantLive(t, h)
			b.wantBusy("job")
		}
	}
	locktest.Together(t, all)
}

func TestRenewalsPassHungAcquires(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, short)
	h := a.lock("job")
	for _, name := range expect.Numbered("bulk", 4) {
		fault := proxy.Once(redistest.HoldRequest, "Lbulk")
		a.lockLater(expect.Patient(t), name)
		expect.Event(t, fault.Struck)
	}
	time.Sleep(2 * short)
	wantLive(t, h)
	a.unlock(h)
}

func TestBlackHoledHolderEndsBeforeTheNextIsIn(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	first := a.lock("job")
	ended := watch(first)
	later := b.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	proxy.BlackHole()

	second := granted(t, later)
	expect.Equal(t, "the first hold had ended", ended(), true)
	wantHigher(t, second.Token(), first.Token())
	if time.Now().Before(first.Expiry()) {
		t.Fatal("the second hold came before the first's Expiry")
	}

	proxy.Heal()
	a.wantBusy("job")
	expect.Is(t, context.Cause(first.Context()), lock.ErrLost)
	expect.Is(t, first.Unlock(expect.Patient(t)), lock.ErrLost)
	expect.Nil(t, a.client.Close())
	expect.Equal(t, "token in Redis", b.status("job").Holder.Token, second.Token())
}

func TestSlowReplyDoesNotStretchTheLease(t *testing.T) {
	t.Parallel()
	const lease = 2 * short
	a, b, proxy, _ := pair(t, lease)
	grant := proxy.Once(redistest.HoldReply, onJob)
	later := a.lockLater(expect.Patient(t), "job")
	expect.Event(t, grant.Struck)
	time.Sleep(lease / 4) // more than the margin
	grant.Release()
	ended := watch(granted(t, later))
	proxy.BlackHole()
	b.lock("job")
	expect.Equal(t, "the first hold had ended", ended(), true)
}

func TestLostHoldStaysLostAndTheNextIsRenewed(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	first := a.lock("job")
	proxy.Cut()
	awaitLoss(t, first)
	proxy.Heal()

	second := a.lock("job")
	expect.Is(t, first.Unlock(expect.Patient(t)), lock.ErrLost)
	time.Sleep(3 * short)
	wantLive(t, second)
	b.wantBusy("job")
	expect.Is(t, context.Cause(first.Context()), lock.ErrLost)
}

func TestEveryCallReturnsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	// With no time-out on the socket, only the context can end these calls.
	a := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}), long).fresh()
	h, toExport, handle := a.lock("held"), a.lock("to export"), a.export(a.lock("exported"))
	proxy.BlackHole()
	unbounded := a.lockLater(context.Background(), "no deadline")
	for name, call := range map[string]func(ctx context.Context) error{
		"Lock":         func(ctx context.Context) error { return errorOf(a.Lock(ctx, "job")) },
		"TryLock":      func(ctx context.Context) error { return errorOf(a.TryLock(ctx, "job")) },
		"Do":           func(ctx context.Context) error { return a.Do(ctx, "job", nil) },
		"RLock":        func(ctx context.Context) error { return errorOf(a.RLock(ctx, "job")) },
		"LockAll":      func(ctx context.Context) error { return errorOf(a.LockAll(ctx, "job", "other")) },
		"Acquire":      func(ctx context.Context) error { return errorOf(a.permits(1, 2).Lock(ctx, "job")) },
		"Takeover":     func(ctx context.Context) error { return errorOf(a.Takeover(ctx, "job")) },
		"Import":       func(ctx context.Context) error { return errorOf(a.Import(ctx, handle)) },
		"Export":       func(ctx context.Context) error { return errorOf(toExport.Export(ctx)) },
		"Unlock":       h.Unlock,
		"List":         func(ctx context.Context) error { return errorOf(a.inspector.List(ctx)) },
		"ForceRelease": func(ctx context.Context) error { return errorOf(a.inspector.ForceRelease(ctx, "job")) },
		"DeclareFresh": a.client.DeclareFresh,
	} {
		err := call(expect.Within(t, 200*time.Millisecond))
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, lock.ErrLocked) || errors.Is(err, lock.ErrLost) {
			t.Errorf("%s returned %v", name, err)
		}
	}
	expect.Is(t, expect.Event(t, unbounded).err, redlatch.ErrUnavailable)
}

func errorOf[T any](_ T, err error) error { return err }

func TestDeadServerIsUnavailableNotBusy(t *testing.T) {
	t.Parallel()
	p := newPeer(t, "127.0.0.1:"+redistest.ReservePort(t), long)
	for _, acquire := range []func(context.Context, string) (*lock.Hold, error){p.TryLock, p.Lock} {
		_, err := acquire(expect.Patient(t), "job")
		expect.Is(t, err, redlatch.ErrUnavailable)
		if errors.Is(err, lock.ErrLocked) || errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("%v passes for another error", err)
		}
	}
	expect.Nil(t, p.client.Close())
}

func TestWaiterInLineRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	h := b.lock("job")
	later := a.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	a.wantBusy("job") // so a has had Redis's answer
	proxy.Cut()

	_, err := a.Lock(expect.Within(t, 6*time.Second), "job")
	expect.Is(t, err, context.DeadlineExceeded)
	expect.Is(t, err, redlatch.ErrUnavailable)
	b.unlock(h)
	proxy.Heal()
	granted(t, later)
}

func TestLinkTooSlowForTheLeaseIsAnError(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, short)
	quick := expect.Must(lock.New(a.client, lock.Config{Lease: 200 * time.Millisecond}))
	proxy.Delay(150 * time.Millisecond)
	expect.Text(t, errorOf(quick.TryLock(expect.Patient(t), "job")), "use a longer lease")
}

func TestWaiterTooSlowToTakeItsGrantGivesItUp(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	h := b.lock("job")
	later := a.lockLater(t.Context(), "job")
	b.awaitWaiters("job", 1)
	proxy.Delay(short * 6 / 10)
	time.Sleep(short) // until no heartbeat is fresh enough to build a grant on
	b.unlock(h)
	expect.Text(t, expect.Event(t, later).err, "use a longer lease")
	b.cycle("job")
}
