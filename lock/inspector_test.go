package lock_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) labelled(label string) *peer { return p.with(lock.Config{Label: label}) }

func TestInspectorShowsHolderAndWaiters(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	owner := func(label string) lock.Owner {
		return lock.Owner{Host: expect.Must(os.Hostname()), PID: os.Getpid(), Label: label}
	}
	before := time.Now()
	h := a.labelled("nightly report 报告 %d").lock("job")
	b.labelled("first").lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	newPeer(t, server.Addr, long).labelled("second").lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 2)
	a.lockLater(expect.Patient(t), "job")
	redistest.Eventually(t, "the holder's own waiter shows", func() bool { return b.status("job").Holder.Waiting == 1 })

	list := expect.Must(b.inspector.List(expect.Patient(t)))
	expect.Equal(t, "locks", len(list), 1)
	for _, s := range []lock.Status{list[0], b.status("job")} {
		expect.Equal(t, "name", s.Name, "job")
		expect.Equal(t, "holder", s.Holder.Owner, owner("nightly report 报告 %d"))
		expect.Equal(t, "token", s.Holder.Token, h.Token())
		expect.Equal(t, "first waiter", s.Waiters[0].Owner, owner("first"))
		expect.Equal(t, "second waiter", s.Waiters[1].Owner, owner("second"))
		if s.Holder.Age <= s.Waiters[0].Age || s.Holder.Age > time.Since(before) || s.Holder.Remaining < long/2 || s.Holder.Remaining > long {
			t.Fatalf("wrong times in %+v", *s.Holder)
		}
	}
	expect.Equal(t, "holder of a free lock", b.status("free").Holder, nil)
}

func TestInspectorFollowsALockThatIsPassedWithinAClient(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := b.lock("job")
	first := a.labelled("first").lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	second := a.labelled("second").lockLater(expect.Patient(t), "job")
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
	names := expect.Numbered("job", 6000)
	lockAll(t, a, names)
	changes := server.Info("rdb_changes_since_last_save")
	var listed []string
	for _, s := range expect.Must(b.inspector.List(expect.Patient(t))) {
		listed = append(listed, s.Name)
	}
	slices.Sort(names)
	expect.Equal(t, "all are listed, in order", slices.Equal(listed, names), true)
	expect.Equal(t, "writes", server.Info("rdb_changes_since_last_save"), changes)
}

func TestForcedReleaseOfAnUnreachableHolderWaitsOutItsLease(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	ended := watch(a.lock("job"))
	proxy.BlackHole()
	expect.Must(b.inspector.ForceRelease(expect.Patient(t), "job"))
	expect.Equal(t, "the hold had ended", ended(), true)
	b.wantFree("job")
}

func TestForcedReleaseWithALostReplySparesTheNextHolder(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	h := b.lock("job")
	awaitSubscribers(t, server, 2)
	later := newPeer(t, server.Addr, long).lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	proxy.Once(redistest.DropReply, onJob+`\$24`)
	released := make(chan error, 1)
	go func() { released <- errorOf(a.inspector.ForceRelease(expect.Patient(t), "job")) }()
	awaitLoss(t, h)
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	next := granted(t, later)
	expect.Nil(t, expect.Event(t, released))
	expect.Equal(t, "revoked", b.status("job").Holder.Revoked, false)
	wantLive(t, next)
}
