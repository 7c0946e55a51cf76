package lock_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (m *member) locker(t *testing.T, config lock.Config) *lock.Locker {
	return expect.Must(lock.NewQuorum(expect.Patient(t), m.clients, config))
}

func TestQuorumTakeoverHasOnePlaceInEachQueue(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	h, taker := q.join(t).Take("job"), q.connect(t).locker(t, lock.Config{})
	takeover := locktest.Start(func() (*lock.Hold, error) { return taker.Takeover(expect.Patient(t), "job") })
	awaitLoss(t, h)
	for _, observer := range q.observers {
		if waiters := len(observer.status("job").Waiters); waiters > 1 {
			t.Errorf("%d wait", waiters)
		}
	}
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	wantHigher(t, takeover.Granted(t).Token(), h.Token())
}

// With this many names, the server is the first choice of gate for some.
func TestQuorumWaitsAtNoServerThatKeepsALockAlone(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 2*short)
	keeper, holder, waiter := q.observers[0].with(lock.Config{AtLeast: time.Hour}), q.join(t), q.join(t)
	for _, name := range expect.Numbered("job", 20) {
		keeper.cycle(name)
		h := holder.Take(name)
		next := waiter.Later(expect.Patient(t), name)
		next.WantWaiting(t)
		holder.Unlock(h)
		waiter.Unlock(next.Granted(t))
	}
}

func TestQuorumGrantThatComesLateIsNotRenewedPastAtMost(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 2*short)
	m := q.join(t)
	timed := m.locker(t, lock.Config{AtMost: time.Hour})
	m.Cycle("warm-up")
	reply := m.links[0].Once(redistest.HoldReply, "Ljob")
	h := expect.Must(timed.Lock(expect.Patient(t), "job"))
	reply.Release()
	redistest.Eventually(t, "the late grant is given back", func() bool { return q.observers[0].status("job").Holder == nil })
	wantLive(t, h)
}

func TestClosingOneClientOfAQuorumEndsItsHolds(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, late := range map[string]bool{"its grant has come": false, "its grant is on its way": true} {
		all[name] = func(t *testing.T) {
			q, working := startQuorum(t, long), make(chan struct{})
			m := q.join(t)
			m.Cycle("warm-up")
			release := func() {}
			if late {
				release = m.links[0].Once(redistest.HoldReply, "Ljob").Release
			}
			done := make(chan error, 1)
			go func() {
				done <- m.Do(expect.Patient(t), "job", func(ctx context.Context) error {
					close(working)
					<-ctx.Done()
					release()
					return nil
				})
			}()
			expect.Event(t, working)
			q.awaitHeld(t, 0)
			expect.Nil(t, m.clients[0].Close())
			expect.Is(t, expect.Event(t, done), redlatch.ErrClosed)
			_, err := m.Lock(expect.Patient(t), "other")
			expect.Is(t, err, redlatch.ErrClosed)
		}
	}
	locktest.Together(t, all)
}

// Each has been granted on two servers when its other requests arrive, and the fifth server is down.
func TestOneOfTheTriesThatSplitAQuorumWins(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	rivals := []*member{q.join(t, 4), q.join(t, 4)}
	var requests, releases []*redistest.Fault
	for i, m := range rivals {
		m.Cycle("warm-up")
		m.each(func(link *redistest.Proxy) {
			requests = append(requests, link.Once(redistest.HoldRequest, "Ljob"))
		}, 2*i, 2*i+1)
	}
	for i, m := range rivals { // nor does either let go before the other has been refused
		m.each(func(link *redistest.Proxy) {
			releases = append(releases, link.Once(redistest.HoldRequest, `\$24\r\n[0-9a-f]{24}\r\n[^L]*Ljob`))
		}, 2-2*i, 3-2*i)
	}
	var winners atomic.Int64
	var wg sync.WaitGroup
	for _, m := range rivals {
		wg.Go(func() {
			if _, err := m.Try(expect.Patient(t), "job"); err == nil {
				winners.Add(1)
			} else if !errors.Is(err, lock.ErrLocked) {
				t.Error(err)
			}
		})
	}
	q.awaitHeld(t, 0, 1, 2, 3)
	for _, f := range requests {
		f.Release()
	}
	for _, f := range releases {
		expect.Event(t, f.Struck)
	}
	for _, f := range releases {
		f.Release()
	}
	wg.Wait()
	expect.Equal(t, "winners", winners.Load(), 1)
}

// Under load, a seat leaves the raising of its table's clock to an acquire beside it, which does not get far enough here.
func TestQuorumTokensRiseThoughManyAreSettledAtOnce(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, 2*short)
	names := slices.DeleteFunc(expect.Numbered("job", 5000), func(name string) bool { return keyspace.ShardOf(name) != 0 })
	first, jump := q.observers[0], `local h = redis.call('HGET', KEYS[1], 'epoch')
		return redis.call('HSET', KEYS[1], 'epoch', h:sub(1, -17) .. string.format('%016d', h:sub(-16) + 1000))`
	first.setClockAhead(names[0])
	m := q.join(t, 3, 4)
	var wg sync.WaitGroup
	for start := range 20 {
		wg.Go(func() {
			for i := start; i < len(names); i += 20 {
				expect.Must(first.client.Redis().Eval(expect.Patient(t), jump, first.inspector.Keys()[:1]).Result())
				token := expect.Must(m.Lock(expect.Patient(t), names[i])).Token()
				for _, observer := range q.observers[1:3] {
					if clock := observer.clockOf(names[i]); clock < token {
						t.Errorf("token %d is above a clock of %d", token, clock)
					}
				}
			}
		})
	}
	wg.Wait()
}
