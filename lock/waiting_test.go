package lock_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func awaitSubscribers(t *testing.T, server *redistest.Server, count int) {
	t.Helper()
	redistest.Eventually(t, "the clients have subscribed", func() bool { return server.Number("pubsub_channels") == count })
}

// holdRequests makes the next requests about "job" hang, as many as a client can have in flight.
func holdRequests(proxy *redistest.Proxy) {
	for range 8 {
		proxy.Once(redistest.HoldRequest, onJob)
	}
}

// awaitHeartbeat returns just after Redis has answered the next request about "job".
func awaitHeartbeat(t *testing.T, proxy *redistest.Proxy) {
	t.Helper()
	fault := proxy.Once(redistest.HoldReply, onJob)
	expect.Event(t, fault.Struck)
	fault.Release()
}

func TestWaiterIsWokenByPushAlone(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	h := b.lock("job")
	awaitSubscribers(t, server, 2)
	later := a.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	awaitHeartbeat(t, proxy)
	holdRequests(proxy)
	b.unlock(h)

	// Such a grant lasts only as long as the waiter's place would have, and a's renewals hang.
	ended := watch(granted(t, later))
	b.lock("job")
	expect.Equal(t, "the pushed hold had ended", ended(), true)
}

func TestPushThatComesTooLateIsNotTrusted(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, short)
	h := b.lock("job")
	awaitSubscribers(t, server, 2)
	later := a.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	awaitHeartbeat(t, proxy)
	copies := server.Admin.PSubscribe(expect.Patient(t), "test:inbox:*")
	defer copies.Close()
	expect.Must(copies.Receive(expect.Patient(t)))
	proxy.BlackHole()
	b.unlock(h) // hands the lock to a, whose message is stuck
	h = b.lock("job")

	proxy.Heal()
	b.awaitWaiters("job", 1)
	expect.Equal(t, "grants to a", len(later), 0)

	// Later still, when a has a new place in line.
	awaitHeartbeat(t, proxy)
	stale := expect.Must(copies.ReceiveMessage(expect.Patient(t)))
	server.Do("PUBLISH", stale.Channel, stale.Payload)
	awaitHeartbeat(t, proxy)
	awaitHeartbeat(t, proxy)
	expect.Equal(t, "grants to a", len(later), 0)
	b.unlock(h)
	wantHigher(t, granted(t, later).Token(), h.Token())
}

func TestWaiterGetsInThoughTheMessageIsDropped(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	h := b.lock("job")
	awaitSubscribers(t, server, 2)
	proxy.MuteMessages()
	later := a.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	b.unlock(h)
	granted(t, later)
}

func TestSubscriberComesBack(t *testing.T) {
	t.Parallel()
	_, _, proxy, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	subscribes := func(count int) func() bool {
		return func() bool {
			return server.Number("cmdstat_subscribe") >= count && server.Number("pubsub_channels") == 1
		}
	}
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	redistest.Eventually(t, "it has subscribed again", subscribes(2))

	expect.Event(t, proxy.Once(redistest.HoldRequest, "ping").Struck)
	redistest.Eventually(t, "it has replaced the silent connection", subscribes(server.Number("cmdstat_subscribe")+1))
}

func TestValidityCountsFromTheGrant(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, short)
	h := a.lock("job")
	later := b.lockLater(expect.Patient(t), "job")
	time.Sleep(short + short/3)
	a.unlock(h)
	h = granted(t, later)
	time.Sleep(short)
	wantLive(t, h)
	a.wantBusy("job")
}

func TestClientsAreServedInOrderAndTryLockJumpsNoQueue(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	var waiters []*peer
	for range 7 {
		waiters = append(waiters, newPeer(t, server.Addr, long))
	}
	wantServedInOrder(t, a, waiters)
}

func TestGoroutinesOfAClientShareOnePlaceAndOneTurn(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := b.lock("job")
	const goroutines = 200
	var order []int
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() {
			if err := a.Do(expect.Patient(t), "job", func(context.Context) error {
				order = append(order, i)
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
		if i < 3 || i == goroutines-1 {
			redistest.Eventually(t, "the goroutine waits", func() bool {
				waiters := b.status("job").Waiters
				return len(waiters) == 1 && waiters[0].Waiting == i+1
			})
		}
	}
	calls := server.Number("cmdstat_evalsha")
	b.unlock(h)
	wg.Wait()
	expect.Equal(t, "the first three", [3]int(order), [3]int{0, 1, 2})
	if calls = server.Number("cmdstat_evalsha") - calls; calls >= goroutines {
		t.Fatalf("%d grants took %d scripts", goroutines, calls)
	}
}

func TestBusyClientStarvesNobody(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for range 8 {
		wg.Go(func() {
			for !stop.Load() {
				if err := a.Do(context.Background(), "job", func(context.Context) error { return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 20 {
		b.cycle("job")
	}
}

func TestTurnEndsWithItsTime(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := b.lock("job")
	first := a.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	second := a.lockLater(expect.Patient(t), "job")
	redistest.Eventually(t, "both wait", func() bool { return b.status("job").Waiters[0].Waiting == 2 })
	other := newPeer(t, server.Addr, long).lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 2)

	b.unlock(h)
	h = granted(t, first)
	time.Sleep(50 * time.Millisecond)
	a.unlock(h)
	a.unlock(granted(t, other))
	granted(t, second)
}

func TestDeadWaitersCostOneTimeoutInAll(t *testing.T) {
	t.Parallel()
	_, b, proxy, server := pair(t, long)
	h := b.lock("job")
	for range 50 { // one time-out each would be five times the test's patience
		newPeer(t, proxy.Addr, long).lockLater(expect.Patient(t), "job")
	}
	b.awaitWaiters("job", 50)
	proxy.Cut()
	living := newPeer(t, server.Addr, long)
	later := living.lockLater(expect.Patient(t), "job")
	b.unlock(h)
	living.unlock(granted(t, later))
	b.wantFree("job")
}

func TestMoreDeadWaitersThanOneScriptMayRemove(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	h := b.lock("job")
	for i := range 300 { // each lease has a place of its own
		locker := expect.Must(lock.New(a.client, lock.Config{Lease: long - time.Duration(i)*time.Second}))
		(&peer{Locker: locker}).lockLater(expect.Patient(t), "job")
	}
	b.awaitWaiters("job", 300)
	proxy.Cut()
	b.awaitWaiters("job", 0)
	b.unlock(h)
	b.wantFree("job")
}

func TestIdleWaitersAreQuiet(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	b.lock("job")
	awaitSubscribers(t, server, 2)
	for range 100 {
		a.lockLater(expect.Patient(t), "job")
	}
	redistest.Eventually(t, "all wait", func() bool {
		waiters := b.status("job").Waiters
		return len(waiters) == 1 && waiters[0].Waiting == 100
	})
	start, calls := time.Now(), server.Number("cmdstat_hmget")
	time.Sleep(5 * time.Second)
	if rate := float64(server.Number("cmdstat_hmget")-calls) / time.Since(start).Seconds(); rate > 2 {
		t.Fatalf("%.1f requests a second", rate)
	}
}
