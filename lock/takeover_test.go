package lock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) takeoverLater(name string) *locktest.Pending {
	ctx := expect.Patient(p.t)
	return locktest.Start(func() (*lock.Hold, error) { return p.Takeover(ctx, name) })
}

func (p *peer) forceLater(name string) <-chan error {
	ctx, done := expect.Patient(p.t), make(chan error, 1)
	go func() { done <- errorOf(p.inspector.ForceRelease(ctx, name)) }()
	return done
}

func TestTakeoverGoesAheadOfTheQueueAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	a.unlock(a.takeoverLater("free").Granted(t))
	h := b.lock("job")
	awaitSubscribers(t, server, 2)
	var queue []<-chan outcome
	for i, p := range []*peer{a, newPeer(t, server.Addr, long)} {
		queue = append(queue, p.lockLater(expect.Patient(t), "job"))
		b.awaitWaiters("job", i+1)
	}
	proxy.Once(redistest.DropReply, onJob)
	takeover := a.labelled("takeover").takeoverLater("job")
	awaitLoss(t, h)
	expect.Equal(t, "first in line", b.status("job").Waiters[0].Label, "takeover")
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	a.unlock(takeover.Granted(t))
	for _, later := range queue {
		a.unlock(granted(t, later))
	}
}

func TestTakeoverWithinOneClient(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	h := a.lock("job")
	expect.Is(t, errorOf(a.Takeover(h.Context(), "job")), lock.ErrReentry)
	wantLive(t, h)
	behind := a.as(locktest.Writer).Later(expect.Patient(t), "job")
	takeover := a.takeoverLater("job")
	awaitLoss(t, h)
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	a.unlock(takeover.Granted(t))
	behind.Granted(t)
}

func TestTakeoverWaitsOutAHolderThatDoesNotUnlock(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, fault := range map[string]func(*redistest.Proxy){
		"it is told":      func(*redistest.Proxy) {},
		"it gets no push": (*redistest.Proxy).MuteMessages,
		"it is cut off":   (*redistest.Proxy).BlackHole,
	} {
		all[name] = func(t *testing.T) {
			a, b, proxy, _ := pair(t, short)
			h := a.lock("job")
			ended := watch(h)
			fault(proxy)
			wantHigher(t, b.takeoverLater("job").Granted(t).Token(), h.Token())
			expect.Equal(t, "the hold had ended", ended(), true)
			expect.Equal(t, "its Expiry had passed", time.Now().After(h.Expiry()), true)
		}
	}
	locktest.Together(t, all)
}

func TestForceEndsEverySharer(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]locktest.Way{"readers": locktest.Reader, "permits": locktest.Permits(1, 5)} {
		for _, force := range []string{"Takeover", "ForceRelease"} {
			t.Run(force+" of "+name, func(t *testing.T) {
				a, b, _, server := pair(t, long)
				holds := []*lock.Hold{a.as(way).Take("job"), b.as(way).Take("job"), a.as(way).Take("job")}
				awaitSubscribers(t, server, 2)
				forcer := newPeer(t, server.Addr, long)
				done := locktest.Start(func() (*lock.Hold, error) {
					if force == "Takeover" {
						return forcer.Takeover(t.Context(), "job")
					}
					return nil, errorOf(forcer.inspector.ForceRelease(t.Context(), "job"))
				})
				for _, h := range holds {
					awaitLoss(t, h)
				}
				for _, h := range holds {
					done.WantWaiting(t)
					expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
				}
				expect.Nil(t, done.Err(t))
				expect.Equal(t, "sharers", len(b.status("job").Sharers), 0)
			})
		}
	}
}

func TestForceEndsAtLeast(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, short)
	awaitSubscribers(t, server, 1)
	once := a.with(lock.Config{AtLeast: time.Hour})
	once.cycle("kept")
	expect.Nil(t, expect.Event(t, b.forceLater("kept")))
	b.wantFree("kept")
	token := once.cycle("kept")
	wantHigher(t, b.takeoverLater("kept").Granted(t).Token(), token)

	h := once.lock("held")
	released := b.forceLater("held")
	awaitLoss(t, h)
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	expect.Nil(t, expect.Event(t, released))
	b.wantFree("held")

	ended := watch(once.lock("crashed"))
	proxy.BlackHole()
	b.takeoverLater("crashed").Granted(t)
	expect.Equal(t, "the hold had ended", ended(), true)
}

func TestTakeoversAtOnceAreServedOneByOne(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	h := a.lock("job")
	var g locktest.Guard
	expect.Nil(t, g.Enter(h, locktest.Share{}))
	done := make(chan error, 3)
	for _, p := range []*peer{b, b, newPeer(t, server.Addr, long)} {
		go func() {
			h, err := p.Takeover(t.Context(), "job")
			if err == nil {
				err = g.Enter(h, locktest.Share{})
				if unlocked := h.Unlock(t.Context()); !errors.Is(unlocked, lock.ErrLost) {
					err = errors.Join(err, unlocked)
				}
			}
			done <- err
		}()
	}
	awaitLoss(t, h)
	redistest.Eventually(t, "all wait", func() bool {
		waiting := 0
		for _, w := range b.status("job").Waiters {
			waiting += w.Waiting
		}
		return waiting == cap(done)
	})
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	for range cap(done) {
		expect.Nil(t, expect.Event(t, done))
	}
	b.awaitIdle()
}

func TestCancelledTakeoverHoldsNothingAndHarmsNoLaterHolder(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	h := a.lock("job")
	ctx, cancel := context.WithCancel(expect.Patient(t))
	takeover := locktest.Start(func() (*lock.Hold, error) { return b.Takeover(ctx, "job") })
	awaitLoss(t, h)
	cancel()
	expect.Is(t, takeover.Err(t), context.Canceled)
	b.awaitWaiters("job", 0)
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	a.as(locktest.Writer).WantFreeSoon("job")
}
