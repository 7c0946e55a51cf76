package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) reentrant() *peer { return p.with(lock.Config{Reentrant: true}) }

func TestReentryNeedsNoRoundTrip(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	a = a.reentrant()
	outer := a.lock("job")
	proxy.Cut()
	var descend func(ctx context.Context, depth int) error
	descend = func(ctx context.Context, depth int) error {
		if depth == 0 {
			return ctx.Err()
		}
		return a.Do(ctx, "job", func(ctx context.Context) error { return descend(ctx, depth-1) })
	}
	expect.Nil(t, descend(outer.Context(), 200))
	a.unlock(expect.Must(a.TryLock(outer.Context(), "job")))
	b.wantBusy("job")
	proxy.Heal()
	a.unlock(outer)
	b.wantFree("job")
}

func TestInnerHoldIsRenewedAfterTheOuterIsUnlocked(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, short)
	a = a.reentrant()
	outer := a.lock("job")
	inner := expect.Must(a.Lock(outer.Context(), "job"))
	a.unlock(outer)
	time.Sleep(short + short/3)
	b.wantBusy("job")
	a.unlock(inner)
	b.wantFree("job")
}

func TestReenteredHoldsAreLostTogether(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, lose := range map[string]func(a, b *peer, cut func()){
		"cut off": func(_, _ *peer, cut func()) { cut() },
		"closed":  func(a, _ *peer, _ func()) { _ = a.client.Close() },
		"taken over": func(_, b *peer, _ func()) {
			locktest.Start(func() (*lock.Hold, error) { return b.Takeover(b.t.Context(), "job") })
		},
	} {
		all[name] = func(t *testing.T) {
			a, b, proxy, _ := pair(t, short)
			actor := a.reentrant().as(locktest.Writer)
			outer := actor.Take("job")
			middle := actor.Inside(outer, "job").Granted(t)
			inner := actor.Inside(middle, "job").Granted(t)
			sibling := actor.Inside(outer, "job")
			sibling.WantWaiting(t)
			holds := []*lock.Hold{outer, middle, inner}
			var ends []<-chan struct{}
			for _, h := range holds {
				ends = append(ends, h.Context().Done())
			}
			lose(a, b, proxy.Cut)
			for _, end := range ends {
				expect.Event(t, end)
			}
			if err := sibling.Err(t); err == nil {
				t.Fatal("a sibling entered a lost hold")
			}
			for _, h := range holds {
				expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
			}
		}
	}
	locktest.Together(t, all)
}

func TestLostLockPassesOnOnlyAfterItsLastHoldUnlocks(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	outer := a.reentrant().lock("job")
	inner := expect.Must(a.reentrant().Lock(outer.Context(), "job"))
	takeover := b.takeoverLater("job")
	awaitLoss(t, inner)
	expect.Is(t, outer.Unlock(expect.Patient(t)), lock.ErrLost)
	takeover.WantWaiting(t)
	expect.Is(t, inner.Unlock(expect.Patient(t)), lock.ErrLost)
	takeover.Granted(t)
}

func TestContextOfAnotherClientOrOfAnEndedHoldEntersNothing(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	a, b = a.reentrant(), b.reentrant()
	h := a.lock("job")
	ctx := context.WithoutCancel(h.Context())
	expect.Is(t, errorOf(b.TryLock(ctx, "job")), lock.ErrLocked)
	a.unlock(h)
	h = a.lock("job")
	expect.Is(t, errorOf(a.TryLock(ctx, "job")), lock.ErrLocked)

	expect.Nil(t, a.client.Close())
	expect.Is(t, errorOf(a.Lock(context.WithoutCancel(h.Context()), "job")), redlatch.ErrClosed)
	_, found := lock.FromContext(t.Context())
	expect.Equal(t, "a plain context has a hold", found, false)
}

func TestOneNameOfASetIsReentered(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	set := expect.Must(a.reentrant().LockSet(expect.Patient(t), lock.Set{Read: []string{"read"}, Write: []string{"a", "b"}}))
	expect.Is(t, errorOf(a.Lock(set.Context(), "b")), lock.ErrReentry)
	expect.Is(t, errorOf(a.LockAll(set.Context(), "b", "free")), lock.ErrReentry)
	expect.Is(t, errorOf(a.reentrant().LockAll(set.Context(), "a", "free", "read")), lock.ErrReentry)
	b.as(locktest.Writer).WantFreeSoon("free")

	inner := expect.Must(a.reentrant().Lock(set.Context(), "b"))
	expect.Equal(t, "token", inner.Token(), set.Token())
	a.unlock(set)
	b.wantBusy("b")
	a.unlock(inner)
	b.awaitIdle()
}

func TestInnerSetAddsNamesToAHeldOne(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	b.setClockAhead("b")
	outer := a.reentrant().lock("a")
	inner := expect.Must(a.reentrant().LockAll(outer.Context(), "a", "b"))
	wantHigher(t, inner.Token(), farAhead)
	b.wantBusy("b")
	a.unlock(inner)
	b.wantFree("b")
	b.wantBusy("a")
	a.unlock(outer)
	wantHigher(t, b.cycle("a"), inner.Token())
}
