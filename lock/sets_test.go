package lock_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// farAhead is a table's clock as if its last write had been in 2096.
const farAhead = 4_000_000_000_000_000

// setClockAhead moves the clock of the table that keeps name.
func (p *peer) setClockAhead(name string) {
	ctx, rdb, table := expect.Patient(p.t), p.client.Redis(), p.inspector.Keys()[keyspace.ShardOf(name)]
	header := expect.Must(rdb.HGet(ctx, table, "epoch").Result())
	expect.Nil(p.t, rdb.HSet(ctx, table, "epoch", header[:len(header)-16]+strconv.Itoa(farAhead)).Err())
}

func (p *peer) clockOf(name string) int64 {
	header := expect.Must(p.client.Redis().HGet(expect.Patient(p.t), p.inspector.Keys()[keyspace.ShardOf(name)], "epoch").Result())
	return expect.Must(strconv.ParseInt(header[len(header)-16:], 10, 64))
}

func (p *peer) lockAllLater(ctx context.Context, names ...string) *locktest.Pending {
	return locktest.Start(func() (*lock.Hold, error) { return p.LockAll(ctx, names...) })
}

func TestTokenOfASetIsAboveAClockThatIsAheadAndBelowEveryLaterOne(t *testing.T) {
	t.Parallel()
	names, all := []string{"a", "b", "c", "d"}, subtests{}
	for _, ahead := range names {
		all[ahead] = func(t *testing.T) {
			a, b, proxy, _ := pair(t, short)
			b.setClockAhead(ahead)
			h := expect.Must(a.LockSet(expect.Patient(t), lock.Set{Write: names[:3], Read: names[3:]}))
			proxy.Cut() // so that no release can raise the other clocks
			wantHigher(t, h.Token(), farAhead)
			for _, name := range names {
				wantHigher(t, b.cycle(name), h.Token())
			}
		}
	}
	locktest.Together(t, all)
}

func TestTokenRisesAfterASetWithinOneClientsTurn(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	b.setClockAhead("b")
	h := b.lock("a")
	set := a.lockAllLater(expect.Patient(t), "a", "b")
	b.awaitWaiters("a", 1)
	single := a.as(locktest.Writer).Later(expect.Patient(t), "a")
	single.WantWaiting(t)
	b.unlock(h)
	a.unlock(set.Granted(t))
	wantHigher(t, single.Granted(t).Token(), set.Granted(t).Token())
}

func TestLossOfOneNameEndsASetAndItsUnlockFreesTheRest(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	names := []string{"a", "b", "c"}
	for _, taken := range names {
		h := expect.Must(a.LockAll(expect.Patient(t), names...))
		takeover := b.takeoverLater(taken)
		awaitLoss(t, h)
		for _, name := range names {
			b.wantBusy(name) // while the holder winds down
		}
		expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
		b.unlock(takeover.Granted(t))
		b.awaitIdle()
	}
}

func TestLostSetThatIsNeverUnlockedLapses(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, short)
	h := expect.Must(a.LockAll(expect.Patient(t), "a", "b", "c"))
	ended := watch(h)
	server.Do("HDEL", tableOf(t, b, "b"), "Lb")
	b.unlock(b.lockAllLater(expect.Patient(t), "a", "c").Granted(t))
	expect.Equal(t, "the set had ended", ended(), true)
	awaitLoss(t, h)
}

func TestSetThatLosesANameWhileItWaitsIsNeverGrantedWithoutIt(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	last := b.lock("b")
	awaitSubscribers(t, server, 2)
	set := a.lockAllLater(expect.Patient(t), "a", "b")
	b.awaitWaiters("b", 1)
	first := b.takeoverLater("a").Granted(t)
	b.unlock(last)
	set.WantWaiting(t)
	b.unlock(first)
	wantHigher(t, set.Granted(t).Token(), first.Token())
	b.wantBusy("a")
	b.wantBusy("b")
}

func TestCancelledSetReleasesWhatItHadTaken(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	names := expect.Numbered("job", 10)
	h := b.lock("job5")
	ctx, cancel := context.WithCancel(expect.Patient(t))
	set := a.lockAllLater(ctx, names...)
	b.awaitWaiters("job5", 1)
	cancel()
	expect.Is(t, set.Err(t), context.Canceled)
	b.unlock(h)
	b.awaitIdle()
}

func TestSetSpansTheNodesOfACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3)
	a, b := clusterPeer(t, cluster, long).fresh(), clusterPeer(t, cluster, long)
	names := append(expect.Numbered("job", 100), locktest.AwkwardNames...)
	h := expect.Must(a.LockAll(expect.Patient(t), names...))
	expect.Equal(t, "locks", len(expect.Must(b.inspector.List(expect.Patient(t)))), len(names))
	later := b.lockAllLater(expect.Patient(t), names[50:]...)
	later.WantWaiting(t)
	a.unlock(h)
	wantHigher(t, later.Granted(t).Token(), h.Token())
	b.unlock(later.Granted(t))
	b.awaitIdle()
}

func TestBadSetsAreRefusedBeforeAnythingIsTaken(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	proxy.Cut() // so that any request would give another error
	for want, names := range map[string][]string{
		"name":                      nil,
		"name is empty":             {"a", "", "b"},
		strconv.Itoa(lock.MaxNames): expect.Numbered("job", lock.MaxNames+1),
	} {
		expect.Text(t, errorOf(a.LockAll(expect.Patient(t), names...)), want)
		expect.Text(t, errorOf(a.TryLockSet(expect.Patient(t), lock.Set{Read: names})), want)
	}
}

func TestLargestSet(t *testing.T) {
	a, b, _, _ := pair(t, long)
	h := expect.Must(a.LockAll(expect.Patient(t), expect.Numbered("job", lock.MaxNames)...))
	expect.Equal(t, "locks", len(expect.Must(b.inspector.List(expect.Patient(t)))), lock.MaxNames)
	a.unlock(h)
	expect.Equal(t, "locks left", len(expect.Must(b.inspector.List(expect.Patient(t)))), 0)
}

// Tokens of one turn are consecutive, so the set's, which is that of its later name, lies beyond them. The table's clock is
// past it already, so no renewal has to raise it.
func TestTurnEndsWithASetWhoseTokenIsBeyondIt(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	second := "b"
	for keyspace.ShardOf(second) != keyspace.ShardOf("a") {
		second += "b"
	}
	for range 5 {
		h := b.lock("a")
		set := locktest.Start(func() (*lock.Hold, error) {
			h := expect.Must(a.LockAll(expect.Patient(t), "a", second))
			return h, h.Unlock(expect.Patient(t))
		})
		b.awaitWaiters("a", 1)
		single := a.as(locktest.Writer).Later(expect.Patient(t), "a")
		single.WantWaiting(t)
		b.unlock(h)
		wantHigher(t, single.Granted(t).Token(), set.Granted(t).Token())
		a.unlock(single.Granted(t))
	}
}

func TestSetThatHasBeenInLineWaitsThroughAnOutage(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	h := b.lock("b")
	set := a.lockAllLater(expect.Patient(t), "a", "b")
	b.awaitWaiters("b", 1)
	proxy.Cut()
	time.Sleep(short + 6*time.Second) // "a" lapses, and asking for it anew fails
	proxy.Heal()
	b.unlock(h)
	set.Granted(t)
}
