package lock_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) awaitTeam(teams, waiters int) {
	p.t.Helper()
	redistest.Eventually(p.t, "the team is as expected", func() bool {
		t, w := lock.Teams(p.Locker)
		return t == teams && w == waiters
	})
}

// lockInTeam takes "a" and "b" after a wait, so that the hold is a team's.
func (p *peer) lockInTeam(other *peer) *lock.Hold {
	h := other.lock("a")
	set := p.lockAllLater(expect.Patient(p.t), "a", "b")
	other.awaitWaiters("a", 1)
	other.unlock(h)
	return set.Granted(p.t)
}

// Under a clock that is ahead, only the reserved block keeps later tokens above those of the turn.
func TestTokensRiseThroughAndAfterATurnOfSets(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	b.setClockAhead("b")
	h := b.lock("a")
	var guard locktest.Guard
	var wg sync.WaitGroup
	enter := func(h *lock.Hold, err error) {
		if err == nil {
			err = guard.Enter(h, locktest.Share{})
			_ = h.Unlock(expect.Patient(t))
		}
		if err != nil {
			t.Error(err)
		}
	}
	for range 100 {
		wg.Go(func() { enter(a.LockAll(expect.Patient(t), "a", "b")) })
	}
	a.awaitTeam(1, 100)
	b.unlock(h)
	wg.Wait()
	enter(b.Lock(expect.Patient(t), "a"))
	a.awaitTeam(0, 0)
	a.awaitIdle()
}

func TestTeamGoesOnHoweverItsHoldEnds(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, end := range map[string]func(t *testing.T, h *lock.Hold, other *peer){
		"lost and never unlocked": func(t *testing.T, _ *lock.Hold, other *peer) {
			other.unlock(expect.Must(other.Takeover(expect.Patient(t), "a")))
		},
		"downgraded": func(t *testing.T, h *lock.Hold, other *peer) {
			other.unlock(expect.Must(h.Downgrade(expect.Patient(t))))
		},
		"exported": func(t *testing.T, h *lock.Hold, other *peer) {
			other.unlock(expect.Must(other.Import(expect.Patient(t), expect.Must(h.Export(expect.Patient(t))))))
		},
	} {
		all[name] = func(t *testing.T) {
			a, b, _, _ := pair(t, 2*short)
			h := a.lockInTeam(b)
			next := a.lockAllLater(expect.Patient(t), "a", "b")
			a.awaitTeam(1, 1)
			end(t, h, b)
			wantHigher(t, next.Granted(t).Token(), h.Token())
		}
	}
	locktest.Together(t, all)
}

func TestSetIsNotPassedOnWhileAnInnerHoldLives(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	a = a.with(lock.Config{Reentrant: true})
	blocker, inner := b.lock("a"), make(chan *lock.Hold, 1)
	first := locktest.Start(func() (*lock.Hold, error) {
		h := expect.Must(a.LockAll(expect.Patient(t), "a", "b"))
		inner <- expect.Must(a.Lock(h.Context(), "a"))
		return h, h.Unlock(expect.Patient(t)) // at once, within the turn
	})
	b.awaitWaiters("a", 1)
	next := a.lockAllLater(expect.Patient(t), "a", "b")
	a.awaitTeam(1, 2)
	b.unlock(blocker)
	first.Granted(t)
	next.WantWaiting(t)
	a.unlock(<-inner)
	next.Granted(t)
}

func TestTeamKeepsItsPlaceThoughMembersGiveUp(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := b.lock("a")
	var quitters []*locktest.Pending
	var cancels []context.CancelFunc
	for i := range 2 {
		ctx, cancel := context.WithCancel(expect.Patient(t))
		quitters, cancels = append(quitters, a.lockAllLater(ctx, "a", "b")), append(cancels, cancel)
		a.awaitTeam(1, i+1)
	}
	stayer := a.lockAllLater(expect.Patient(t), "a", "b")
	a.awaitTeam(1, 3)
	b.awaitWaiters("a", 1)
	rival := b.with(lock.Config{Fair: true}).as(locktest.Writer).Later(expect.Patient(t), "a")
	b.awaitWaiters("a", 2)
	for _, i := range []int{1, 0} {
		cancels[i]()
		expect.Is(t, quitters[i].Err(t), context.Canceled)
	}
	b.unlock(h)
	a.unlock(stayer.Granted(t))
	wantHigher(t, rival.Granted(t).Token(), stayer.Granted(t).Token())
	a.awaitTeam(0, 0)
}

func TestTeamIsToldOfClose(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	a.lockInTeam(b)
	waiters := []*locktest.Pending{a.lockAllLater(expect.Patient(t), "a", "b"), a.lockAllLater(expect.Patient(t), "a", "b")}
	a.awaitTeam(1, 2)
	expect.Nil(t, a.client.Close())
	for _, w := range waiters {
		expect.Is(t, w.Err(t), redlatch.ErrClosed)
	}
}

func TestTeamBehindItsOwnHolderWaitsThroughAnOutage(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, short)
	m := q.join(t)
	h := m.Take("job")
	next := m.Later(expect.Patient(t), "job")
	next.WantWaiting(t)
	m.each((*redistest.Proxy).Cut, 0, 1, 2)
	locktest.AwaitLoss(t, h)
	_, err := m.Try(expect.Patient(t), "other") // takes as long to fail as the waiter's own attempt
	expect.Is(t, err, redlatch.ErrUnavailable)
	next.WantWaiting(t)
	m.each((*redistest.Proxy).Heal, 0, 1, 2)
	wantHigher(t, next.Granted(t).Token(), h.Token())
}

func TestLastOfATeamToGiveUpLeavesNothingAndIsToldOfAnOutage(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	h := b.lock("a")
	ctx, cancel := context.WithCancel(expect.Patient(t))
	set := a.lockAllLater(ctx, "a", "b")
	b.awaitWaiters("a", 1)
	proxy.Cut()
	b.awaitWaiters("a", 0) // its place lapses only after heartbeats have failed
	cancel()
	expect.Is(t, set.Err(t), context.Canceled)
	expect.Is(t, set.Err(t), redlatch.ErrUnavailable)
	proxy.Heal()
	a.awaitTeam(0, 0)
	b.unlock(h)
	b.awaitIdle()
}

func TestTurnEndsWhenAnInnerSetTakesAHigherToken(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	a = a.with(lock.Config{Reentrant: true})
	for range 5 {
		blocker := b.lock("a")
		inner := locktest.Start(func() (*lock.Hold, error) {
			outer := expect.Must(a.LockAll(expect.Patient(t), "a", "b"))
			h := expect.Must(a.LockAll(outer.Context(), "a", "c"))
			return h, errors.Join(h.Unlock(expect.Patient(t)), outer.Unlock(expect.Patient(t)))
		})
		a.awaitTeam(1, 1)
		next := a.lockAllLater(expect.Patient(t), "a", "b")
		a.awaitTeam(1, 2)
		b.unlock(blocker)
		wantHigher(t, next.Granted(t).Token(), inner.Granted(t).Token())
		a.unlock(next.Granted(t))
	}
}

func TestCancelledTeamHasLetGoWhenItsLastCallReturns(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	b.lock("b")
	for range 10 {
		ctx, cancel := context.WithCancel(expect.Patient(t))
		try := locktest.Start(func() (*lock.Hold, error) {
			_, err := a.LockAll(ctx, "a", "b")
			if !errors.Is(err, context.Canceled) {
				return nil, fmt.Errorf("the set gave: %w", err)
			}
			return a.TryLock(expect.Patient(t), "a")
		})
		b.awaitWaiters("b", 1)
		cancel()
		a.unlock(try.Granted(t))
		b.awaitWaiters("b", 0)
	}
}

func TestTryDoesNotPassItsOwnLockersTeam(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10 {
		h := a.lockInTeam(b)
		next := a.lockAllLater(expect.Patient(t), "a", "b")
		a.awaitTeam(1, 1)
		_ = h.Unlock(ended) // which does not wait for Redis
		_, err := a.TryLockAll(expect.Patient(t), "a", "b")
		expect.Is(t, err, lock.ErrLocked)
		a.unlock(next.Granted(t))
	}
}
