package lock_test

import (
	"context"
	"slices"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/lock"
)

func fairPeers(t *testing.T) []*peer {
	t.Helper()
	a, b, _, server := pair(t, long)
	fair := lock.Config{Fair: true}
	return []*peer{a.with(fair), b.with(fair), newPeer(t, server.Addr, long).with(fair)}
}

func TestFairServesGoroutinesOfAllClientsInOrder(t *testing.T) {
	t.Parallel()
	peers := fairPeers(t)
	var waiters []*peer
	for _, client := range []int{0, 1, 0, 0, 2, 1, 1, 0, 2, 0, 1, 2} {
		waiters = append(waiters, peers[client])
	}
	wantServedInOrder(t, peers[0], waiters)
}

// wantServedInOrder queues waiters behind p, whose tries must jump no queue.
func wantServedInOrder(t *testing.T, p *peer, waiters []*peer) {
	h := p.lock("job")
	var queue []<-chan outcome
	var cancels []context.CancelFunc
	for i, waiter := range waiters {
		ctx, cancel := context.WithCancel(expect.Patient(t))
		queue, cancels = append(queue, waiter.lockLater(ctx, "job")), append(cancels, cancel)
		p.awaitWaiters("job", i+1)
	}
	for _, i := range []int{len(waiters) - 1, 3, 0} { // the last, one in the middle, and the first give up
		cancels[i]()
		expect.Is(t, expect.Event(t, queue[i]).err, context.Canceled)
		queue = slices.Delete(queue, i, i+1)
		p.awaitWaiters("job", len(queue))
	}
	for _, later := range queue {
		p.unlock(h)
		p.wantBusy("job")
		next := granted(t, later)
		wantHigher(t, next.Token(), h.Token())
		h = next
	}
	p.unlock(h)
	p.wantFree("job")
}

func TestFairAdmitsOnlyNeighbouringReadersTogether(t *testing.T) {
	t.Parallel()
	peers := fairPeers(t)
	p := peers[0]
	h := p.lock("job")
	var queue []*locktest.Pending
	for i, way := range []locktest.Way{locktest.Reader, locktest.Reader, locktest.Writer, locktest.Reader, locktest.Reader, locktest.Writer} {
		queue = append(queue, peers[i%2].as(way).Later(expect.Patient(t), "job"))
		p.awaitWaiters("job", i+1)
	}
	p.unlock(h)
	for _, size := range []int{2, 1, 2, 1} {
		together := queue[:size]
		queue = queue[size:]
		for _, next := range together {
			next.Granted(t)
		}
		expect.Equal(t, "waiters", len(p.status("job").Waiters), len(queue))
		for _, next := range together {
			p.unlock(next.Granted(t))
		}
	}
}
