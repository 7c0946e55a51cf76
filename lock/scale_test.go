package lock_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// These tests measure the whole process or fill the machine, so they do not run in parallel.

// inParallel calls work for each index from 250 goroutines.
func inParallel(t *testing.T, count int, work func(i int) error) {
	t.Helper()
	var wg sync.WaitGroup
	for first := range 250 {
		wg.Go(func() {
			for i := first; i < count && !t.Failed(); i += 250 {
				if err := work(i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
}

func lockAll(t *testing.T, p *peer, names []string) []*lock.Hold {
	t.Helper()
	holds := make([]*lock.Hold, len(names))
	inParallel(t, len(names), func(i int) (err error) {
		holds[i], err = p.TryLock(context.Background(), names[i])
		return err
	})
	return holds
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// spareGoroutines covers the workers that a client starts on demand.
const spareGoroutines = 16

func TestManyHoldsAreSmallRenewedAndLeaveNothing(t *testing.T) {
	const count, lease = 100_000, 15 * time.Second
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, lease).fresh()
	p.cycle("warm-up")
	// A client's first acquire may be sent twice, and then its release leaves a mark.
	redistest.Eventually(t, "the warm-up is swept", func() bool { return records(t, p) == 0 })
	names := expect.Numbered("order:", count)
	heap, goroutines := heapInUse(), runtime.NumGoroutine()

	holds := lockAll(t, p, names)
	for _, h := range holds {
		h.Context().Done()
	}
	if each := (heapInUse() - heap) / count; each >= 1200 {
		t.Errorf("a hold takes %d bytes", each)
	}
	time.Sleep(lease * 4 / 5) // by when a hold that is not renewed has given up
	if added := runtime.NumGoroutine() - goroutines; added > spareGoroutines {
		t.Errorf("the holds added %d goroutines", added)
	}
	inParallel(t, count, func(i int) error { return holds[i].Unlock(context.Background()) }) // fails for any that lapsed

	expect.Equal(t, "records left", records(t, p), 0)
	expect.Equal(t, "keys", server.Do("DBSIZE"), "16")
	if grown := heapInUse() - heap; grown > 2<<20 {
		t.Errorf("the heap has grown by %d bytes", grown)
	}
	runtime.KeepAlive(names)
}

func TestThousandsWaitOnASmallPool(t *testing.T) {
	const lease = 5 * time.Second
	server := redistest.Start(t)
	a := newPeer(t, server.Addr, lease).fresh()
	b := peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 10}), lease)
	own, names := b.lock("own"), expect.Numbered("job", 5000)
	holds := lockAll(t, a, names)
	var later []<-chan outcome
	for _, name := range names {
		later = append(later, b.lockLater(context.Background(), name))
	}
	time.Sleep(lease)
	expect.Equal(t, "holders and waiters", records(t, a) >= 2*len(names), true)
	inParallel(t, len(holds), func(i int) error { return holds[i].Unlock(context.Background()) })
	for _, l := range later {
		granted(t, l)
	}
	wantLive(t, own)
	if connections := server.Number("connected_clients"); connections > 25 {
		t.Fatalf("%d connections", connections)
	}
}

func TestWhatCrashedClientsLeftIsSwept(t *testing.T) {
	a, b, proxy, server := pair(t, 3*time.Second)
	lockAll(t, a, expect.Numbered("job", 3000))
	b.lock("kept")
	a.lockLater(expect.Patient(t), "kept")
	b.awaitWaiters("kept", 1)
	proxy.Cut()
	redistest.Eventually(t, "all but one have lapsed", func() bool {
		list := expect.Must(b.inspector.List(expect.Patient(t)))
		return len(list) == 1 && len(list[0].Waiters) == 0
	})
	newPeer(t, server.Addr, 3*time.Second).cycle("anything")
	redistest.Eventually(t, "only the live hold is left", func() bool { return records(t, b) == 1 })
	b.wantBusy("kept")
}
