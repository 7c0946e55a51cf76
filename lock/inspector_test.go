package lock_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) labelled(label string) *peer {
	labelled := *p
	labelled.Locker = must(lock.New(p.client, lock.Config{Lease: p.client.MaxLease(), Label: label}))
	return &labelled
}

func TestInspectorShowsHolderAndWaiters(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	owner := func(label string) lock.Owner {
		return lock.Owner{Host: must(os.Hostname()), PID: os.Getpid(), Label: label}
	}
	before := time.Now()
	h := a.labelled("nightly report 报告 %d").lock("job")
	b.labelled("first").lockLater(patient(t), "job")
	b.awaitWaiters("job", 1)
	newPeer(t, server.Addr, long).labelled("second").lockLater(patient(t), "job")
	b.awaitWaiters("job", 2)
	a.lockLater(patient(t), "job")
	redistest.Eventually(t, "the holder's own waiter shows", func() bool { return b.status("job").Holder.Waiting == 1 })

	list := must(b.inspector.List(patient(t)))
	wantEqual(t, "locks", len(list), 1)
	for _, s := range []lock.Status{list[0], b.status("job")} {
		wantEqual(t, "name", s.Name, "job")
		wantEqual(t, "holder", s.Holder.Owner, owner("nightly report 报告 %d"))
		wantEqual(t, "token", s.Holder.Token, h.Token())
		wantEqual(t, "first waiter", s.Waiters[0].Owner, owner("first"))
		wantEqual(t, "second waiter", s.Waiters[1].Owner, owner("second"))
		if s.Holder.Age <= s.Waiters[0].Age || s.Holder.Age > time.Since(before) || s.Holder.Remaining < long/2 || s.Holder.Remaining > long {
			t.Fatalf("wrong times in %+v", *s.Holder)
		}
	}
	wantEqual(t, "holder of a free lock", b.status("free").Holder, nil)
}

func TestInspectorFollowsALockThatIsPassedWithinAClient(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := b.lock("job")
	first := a.labelled("first").lockLater(patient(t), "job")
	b.awaitWaiters("job", 1)
	second := a.labelled("second").lockLater(patient(t), "job")
	redistest.Eventually(t, "both wait", func() bool { return b.status("job").Waiters[0].Waiting == 2 })
	b.unlock(h)
	a.unlock(granted(t, first))
	h = granted(t, second)
	redistest.Eventually(t, "the second holder shows", func() bool {
		holder := b.status("job").Holder
		return holder.Token == h.Token() && holder.Label == "second"
	})
}

func TestListReadsEveryPageAndWritesNothing(t *testing.T) {
	a, b, _, server := pair(t, long)
	names := numbered("job", 6000)
	lockAll(t, a, names)
	changes := server.Info("rdb_changes_since_last_save")
	var listed []string
	for _, s := range must(b.inspector.List(patient(t))) {
		listed = append(listed, s.Name)
	}
	slices.Sort(names)
	wantEqual(t, "all are listed, in order", slices.Equal(listed, names), true)
	wantEqual(t, "writes", server.Info("rdb_changes_since_last_save"), changes)
}

func TestForcedReleaseOfAnUnreachableHolderWaitsOutItsLease(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	ended := watch(a.lock("job"))
	proxy.BlackHole()
	must(b.inspector.ForceRelease(patient(t), "job"))
	wantEqual(t, "the hold had ended", ended(), true)
	b.wantFree("job")
}

func TestForcedReleaseWithALostReplySparesTheNextHolder(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	h := b.lock("job")
	awaitSubscribers(t, server, 2)
	later := newPeer(t, server.Addr, long).lockLater(patient(t), "job")
	b.awaitWaiters("job", 1)
	proxy.Once(redistest.DropReply, onJob+`\$24`)
	released := make(chan error, 1)
	go func() { released <- errorOf(a.inspector.ForceRelease(patient(t), "job")) }()
	awaitLoss(t, h)
	wantIs(t, h.Unlock(patient(t)), lock.ErrLost)
	next := granted(t, later)
	wantNil(t, await(t, released))
	wantEqual(t, "revoked", b.status("job").Holder.Revoked, false)
	wantLive(t, next)
}
