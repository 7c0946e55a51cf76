package lock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestQuorumWorksWithTwoServersOutOfOrder(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	a := q.join(t)
	b := q.through(t, a.links).as(t, lock.Config{Lease: long}, locktest.Writer)
	h := a.as(t, lock.Config{Lease: 2 * short}, locktest.Writer).Take("job")
	q.awaitHeld(t, allFive...)
	var token int64
	stall := func(i int) { a.links[i].BlackHole() }
	kill := func(i int) {
		q.servers[i].Kill()
		a.links[i].Heal()
	}
	restartEmpty := func(i int) { q.servers[i].Restart() }
	for _, strike := range []func(server int){stall, kill, restartEmpty} {
		strike(0)
		strike(3)
		time.Sleep(short)
		b.WantBusy("job")
		wantLive(t, h)

		// If each call waited even half a second for those two, these would not fit into one context.
		ctx := expect.Patient(t)
		for i := range 40 {
			other := []locktest.Actor{a.Actor, b}[i%2].Later(ctx, "other").Granted(t)
			wantHigher(t, other.Token(), token)
			token = other.Token()
			expect.Nil(t, other.Unlock(ctx))
		}
	}
	later := b.Later(expect.Patient(t), "job")
	later.WantWaiting(t)
	a.Unlock(h)
	wantHigher(t, later.Granted(t).Token(), h.Token())
}

func TestQuorumReleasesGrantsThatComeLate(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	a := q.join(t)
	a.Cycle("warm-up")
	q.awaitIdle(allFive...)
	faults := []*redistest.Fault{a.links[1].Once(redistest.HoldRequest, onJob), a.links[4].Once(redistest.HoldReply, onJob)}
	h := a.Take("job")
	for _, fault := range faults {
		expect.Event(t, fault.Struck)
	}
	q.awaitHeld(t, 4)
	a.Unlock(h)
	calls := q.servers[1].Number("cmdstat_hmget")
	for _, fault := range faults {
		fault.Release()
	}
	redistest.Eventually(t, "the late acquire has run", func() bool { return q.servers[1].Number("cmdstat_hmget") > calls })
	q.awaitIdle(allFive...)
}

func TestQuorumWithoutAMajority(t *testing.T) {
	t.Parallel()
	onOneQuorum(t, long, map[string]func(*testing.T, *quorum){
		"three servers down are unavailable, not busy": func(t *testing.T, q *quorum) {
			a := q.join(t)
			a.each((*redistest.Proxy).Cut, 0, 2, 4)
			waiting := a.Later(expect.Patient(t), "other")
			for _, err := range []error{errorOf(a.Try(expect.Patient(t), "job")), waiting.Err(t)} {
				expect.Is(t, err, redlatch.ErrUnavailable)
				if errors.Is(err, lock.ErrLocked) || errors.Is(err, context.DeadlineExceeded) {
					t.Fatalf("%v passes for another error", err)
				}
			}
			q.awaitIdle(1, 3)
			a.each((*redistest.Proxy).Heal, 0)
			a.Cycle("job")
		},
		"three stalled servers end a call with its context": func(t *testing.T, q *quorum) {
			a := q.join(t)
			h := a.Take("held")
			a.each((*redistest.Proxy).BlackHole, 0, 2, 4)
			const limit = 200 * time.Millisecond
			expect.Is(t, errorOf(a.Try(expect.Within(t, limit), "job")), context.DeadlineExceeded)
			expect.Is(t, errorOf(a.Lock(expect.Within(t, limit), "job")), context.DeadlineExceeded)
			if err := h.Unlock(expect.Within(t, limit)); err != nil { // nil if the three had not all granted it
				expect.Is(t, err, context.DeadlineExceeded)
			}
			q.awaitIdle(1, 3)
			a.each((*redistest.Proxy).Heal, allFive...)
			q.awaitIdle(allFive...)
		},
		"a try that gets a minority gives it back": func(t *testing.T, q *quorum) {
			h := q.join(t, 3, 4).Take("job")
			q.join(t).WantBusy("job")
			q.awaitIdle(3, 4)
			wantLive(t, h)
		},
		"half of four is none": func(t *testing.T, q *quorum) {
			q.servers = q.servers[:4]
			a := q.join(t)
			a.each((*redistest.Proxy).Cut, 0, 1)
			expect.Is(t, errorOf(a.Try(expect.Patient(t), "job")), redlatch.ErrUnavailable)
		},
		"no Locker is made on a minority that is all that answers": func(t *testing.T, q *quorum) {
			m := q.connect(t)
			m.each((*redistest.Proxy).Cut, 0, 1, 2)
			expect.Is(t, errorOf(lock.NewQuorum(expect.Patient(t), m.clients, lock.Config{})), redlatch.ErrUnavailable)
		},
	})
}

func TestQuorumHoldIsLostWithTheMajority(t *testing.T) {
	t.Parallel()
	onOneQuorum(t, 2*short, map[string]func(*testing.T, *quorum){
		"cut off from three": func(t *testing.T, q *quorum) {
			a, b := q.join(t), q.join(t)
			h := a.Take("job")
			ended := watch(h)
			a.each((*redistest.Proxy).BlackHole, 0, 1, 2)
			next := b.Take("job")
			expect.Equal(t, "the first hold had ended", ended(), true)
			expect.Equal(t, "its Expiry had passed", time.Now().After(h.Expiry()), true)
			wantHigher(t, next.Token(), h.Token())
			a.each((*redistest.Proxy).Heal, 0, 1, 2)
			expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
			a.WantBusy("job")
		},
		"the third grant comes when the first two have lapsed": func(t *testing.T, q *quorum) {
			a, b := q.join(t, 3, 4), q.join(t, 2)
			a.Cycle("warm-up")
			a.links[2].BlackHole()
			ctx, cancel := context.WithCancel(expect.Patient(t))
			first := a.Later(ctx, "job")
			q.awaitHeld(t, 0, 1)
			a.each((*redistest.Proxy).BlackHole, 0, 1)
			b.Take("job")
			a.links[2].Heal()
			time.Sleep(short / 3)
			cancel()
			expect.Equal(t, "granted too", first.Err(t) == nil, false)
		},
	})
}

func TestQuorumKeepsExclusionThoughTwoOfAHoldersThreeServersRestartEmpty(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, lossLease)
	a, b := q.join(t, 3, 4), q.join(t)
	h := a.Take("job")
	ended := watch(h)
	a.each((*redistest.Proxy).BlackHole, 0, 1) // so that it cannot learn of the loss
	q.servers[0].Restart()
	q.servers[1].Restart()
	next := b.Take("job")
	expect.Equal(t, "the first hold had ended", ended(), true)
	wantHigher(t, next.Token(), h.Token())
}

// Each holder crashes at once, so only its acquire can have raised the other servers' clocks.
func TestQuorumTokensRiseAcrossChangingMajorities(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, short)
	q.observers[0].setClockAhead("job")
	token := int64(farAhead)
	for _, cut := range [][]int{{3, 4}, {0, 1}, {0, 2}} {
		m := q.join(t, cut...)
		h := m.Take("job")
		m.each((*redistest.Proxy).Cut, allFive...)
		wantHigher(t, h.Token(), token)
		token = h.Token()
	}
}

// Each member knows the servers by other addresses, and is nearest to other ones, so their votes split.
func TestQuorumContendersNeitherOverlapNorDeadlock(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	var g locktest.Guard
	var wg sync.WaitGroup
	for i := range 3 {
		m := q.join(t)
		for j, link := range m.links {
			link.Delay(time.Duration((i+j)%5) * time.Millisecond)
		}
		for _, actor := range []locktest.Actor{m.Actor, m.as(t, lock.Config{Lease: long}, []locktest.Way{locktest.Reader, locktest.All}[i%2])} {
			wg.Go(func() {
				for range 3 {
					h, err := actor.Lock(expect.Patient(t), "job")
					if err == nil {
						err = errors.Join(g.Enter(h, actor.Share), h.Unlock(expect.Patient(t)))
					}
					if err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
	}
	wg.Wait()
	q.awaitIdle(allFive...)
}
