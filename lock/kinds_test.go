package lock_test

import (
	"cmp"
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

type subtests = map[string]func(t *testing.T)

// with returns the same client with other options. The lease is its MaxLease unless config has one.
func (p *peer) with(config lock.Config) *peer {
	other := *p
	config.Lease = cmp.Or(config.Lease, p.client.MaxLease())
	other.Locker = expect.Must(lock.New(p.client, config))
	return &other
}

func (p *peer) as(way locktest.Way) locktest.Actor {
	return locktest.Actor{Taker: way(p.Locker), T: p.t}
}

func (p *peer) reader() locktest.Actor { return p.as(locktest.Reader) }

func (p *peer) awaitSharers(name string, count int) {
	p.t.Helper()
	redistest.Eventually(p.t, strconv.Itoa(count)+" share the lock", func() bool { return len(p.status(name).Sharers) == count })
}

// awaitIdle waits until no lock is held or waited for.
func (p *peer) awaitIdle() {
	p.t.Helper()
	redistest.Eventually(p.t, "no lock is held", func() bool { return len(expect.Must(p.inspector.List(expect.Patient(p.t)))) == 0 })
}

// rivals are two ways to take a lock that exclude each other. The first goes through the proxy.
type rivals struct {
	first, second locktest.Actor
	observer      *peer
	proxy         *redistest.Proxy
	server        *redistest.Server
}

// everyKind runs check for each kind of lock at once, each on a server of its own.
func everyKind(t *testing.T, lease time.Duration, check func(t *testing.T, r rivals)) {
	t.Helper()
	all := subtests{}
	for _, k := range locktest.Kinds {
		all[k.Name] = func(t *testing.T) {
			a, b, proxy, server := pair(t, lease)
			check(t, rivals{a.with(k.Config).as(k.First), b.with(k.Config).as(k.Second), b, proxy, server})
		}
	}
	locktest.Together(t, all)
}

func TestEveryKindTakesEffectOnceThoughRepliesAreLost(t *testing.T) {
	t.Parallel()
	everyKind(t, long, func(t *testing.T, r rivals) {
		for _, action := range []redistest.Action{redistest.DropReply, redistest.DropRequest} {
			fault := r.proxy.Once(action, onJob)
			h := r.first.TakeFree("job")
			expect.Event(t, fault.Struck)
			r.second.WantBusy("job")
			fault = r.proxy.Once(action, onJob)
			r.first.Unlock(h)
			expect.Event(t, fault.Struck)

			h = r.second.TakeFree("job")
			fault = r.proxy.Once(action, onJob)
			later := r.first.Later(expect.Patient(t), "job")
			expect.Event(t, fault.Struck)
			r.second.Unlock(h)
			r.first.Unlock(later.Granted(t))
			r.observer.wantFree("job")
		}
	})
}

func TestEveryKindLeavesNothingAfterACancelledAcquire(t *testing.T) {
	t.Parallel()
	everyKind(t, long, func(t *testing.T, r rivals) {
		for _, action := range []redistest.Action{redistest.HoldReply, redistest.HoldRequest} {
			fault := r.proxy.Once(action, onJob)
			ctx, cancel := context.WithCancel(expect.Patient(t))
			later := r.first.Later(ctx, "job")
			expect.Event(t, fault.Struck)
			cancel()
			expect.Is(t, later.Err(t), context.Canceled)
			r.second.Cycle("job")
			fault.Release()
			r.first.Cycle("job")
			r.observer.awaitIdle()
		}
	})
}

func TestEveryKindEndsBeforeTheNextIsInWhenCutOff(t *testing.T) {
	t.Parallel()
	everyKind(t, 2*short, func(t *testing.T, r rivals) {
		first := r.first.Take("job")
		ended := watch(first)
		later := r.second.Later(expect.Patient(t), "job")
		r.proxy.BlackHole()

		second := later.Granted(t)
		expect.Equal(t, "the first hold had ended", ended(), true)
		expect.Equal(t, "its Expiry had passed", time.Now().After(first.Expiry()), true)
		wantHigher(t, second.Token(), first.Token())

		r.proxy.Heal()
		expect.Is(t, first.Unlock(expect.Patient(t)), lock.ErrLost)
		r.first.WantBusy("job")
		r.second.Unlock(second)
	})
}

func TestEveryKindOfWaiterForOneNameIsWokenByPushAlone(t *testing.T) {
	t.Parallel()
	everyKind(t, long, func(t *testing.T, r rivals) {
		h := r.second.Take("job")
		if len(h.Names()) > 1 {
			return // a set needs further requests after its grant
		}
		awaitSubscribers(t, r.server, 2)
		later := r.first.Later(expect.Patient(t), "job")
		r.observer.awaitWaiters("job", 1)
		awaitHeartbeat(t, r.proxy)
		holdRequests(r.proxy)
		r.second.Unlock(h)
		wantHigher(t, later.Granted(t).Token(), h.Token())
	})
}

func TestEveryKindOfDeadWaiterLosesItsPlace(t *testing.T) {
	t.Parallel()
	everyKind(t, long, func(t *testing.T, r rivals) {
		h := r.observer.lock("job")
		r.first.Later(t.Context(), "job")
		r.observer.awaitWaiters("job", 1)
		r.proxy.Cut()
		r.observer.unlock(h) // hands the lock to the dead
		r.observer.cycle("job")
	})
}

func TestNoKindLeavesAnythingInRedis(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, 2*short)
	living := newPeer(t, server.Addr, 2*short)
	for _, k := range locktest.Kinds {
		first, second := living.with(k.Config).as(k.First), b.with(k.Config).as(k.Second)
		h := first.Take(k.Name)
		later := second.Later(expect.Patient(t), k.Name)
		redistest.Eventually(t, "it waits", func() bool { return records(t, b) > len(h.Names()) })
		first.Unlock(h)
		second.Unlock(later.Granted(t))

		a.with(k.Config).as(k.First).Take("crashed " + k.Name)
		a.with(lock.Config{Fair: true}).as(k.Second).Later(t.Context(), "crashed "+k.Name)
	}
	a.with(lock.Config{AtLeast: short}).cycle("kept")
	expect.Must(a.lock("exported").Export(expect.Patient(t)))
	expect.Must(a.lock("downgraded").Downgrade(expect.Patient(t)))
	proxy.Cut()
	b.awaitIdle()
	newPeer(t, server.Addr, short).cycle("anything") // a new client sweeps at once
	redistest.Eventually(t, "only the headers are left", func() bool { return records(t, b) == 0 })
	expect.Equal(t, "keys", server.Do("DBSIZE"), "16")
}
