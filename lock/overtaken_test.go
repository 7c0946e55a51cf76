package lock_test

import (
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestRenewalFromBeforeADowngradeDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, 2*short)
	h := a.lock("job")
	renewal := proxy.Once(redistest.HoldRequest, "Ljob")
	expect.Event(t, renewal.Struck)
	expect.Must(h.Downgrade(expect.Patient(t)))
	b.with(lock.Config{Fair: true}).reader().TakeFree("job")

	scripts := server.Number("cmdstat_evalsha")
	renewal.Release()
	redistest.Eventually(t, "the renewal arrives", func() bool { return server.Number("cmdstat_evalsha") > scripts })
	for range 20 {
		expect.Equal(t, "exclusive holder", b.status("job").Holder, nil)
	}
}

// sharerFields returns the fields of the sharers of "job" that have their own.
func sharerFields(t *testing.T, p *peer) (fields []string) {
	for _, field := range expect.Must(p.client.Redis().HKeys(expect.Patient(t), tableOf(t, p, "job")).Result()) {
		if field[0] == 'W' && strings.HasSuffix(field, "job") {
			fields = append(fields, field)
		}
	}
	return fields
}

func TestDamageAmongSharersLetsNoWriterInBesideThoseBehindIt(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, short)
	first := b.reader().Take("job")
	b.reader().Take("job")
	damaged := sharerFields(t, b)[0]
	ended := watch(a.reader().Take("job"))
	server.Do("HSET", tableOf(t, b, "job"), damaged, "junk")
	b.unlock(first)
	b.lock("job")
	expect.Equal(t, "the reader had ended", ended(), true)
}

func TestSharerOfARemovedRecordGivesBackNoPermitOfALaterOne(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	old, present := expect.Must(a.Semaphore("job", 2)), expect.Must(b.Semaphore("job", 2))
	expect.Must(old.Acquire(expect.Patient(t), 1))
	orphan := expect.Must(old.Acquire(expect.Patient(t), 1))
	server.Do("HDEL", tableOf(t, b, "job"), "Ljob")
	expect.Must(present.Acquire(expect.Patient(t), 1))
	expect.Must(present.Acquire(expect.Patient(t), 1))

	expect.Is(t, orphan.Unlock(expect.Patient(t)), lock.ErrLost)
	_, err := present.TryAcquire(expect.Patient(t), 1)
	expect.Is(t, err, lock.ErrLocked)
}

// The reader's acquire is sent again after a takeover has revoked the grant that it never heard of.
func TestResentAcquireLeavesItsRevokedGrantToLapse(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	reply := proxy.Once(redistest.HoldReply, "Ljob")
	reader := a.reader().Later(expect.Patient(t), "job")
	expect.Event(t, reply.Struck)
	b.awaitSharers("job", 1)
	takeover := locktest.Start(func() (*lock.Hold, error) { return b.Takeover(expect.Patient(t), "job") })
	b.awaitWaiters("job", 1)
	resent := proxy.Once(redistest.HoldReply, "Ljob")
	expect.Event(t, resent.Struck)
	expect.Equal(t, "revoked", b.status("job").Sharers[0].Revoked, true)
	takeover.WantWaiting(t)
	reader.WantWaiting(t)
}

func TestEntryWithABadIDOrLinksCountsAsDamaged(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	for range 2 {
		a.reader().Take("job")
	}
	table, sharer := tableOf(t, a, "job"), sharerFields(t, a)[0]
	server.Do("HSET", table, sharer, strings.Replace(server.Do("HGET", table, sharer), "\n", "", 1))
	expect.Equal(t, "sharers", len(a.status("job").Sharers), 1)

	a.lock("other")
	table = tableOf(t, a, "other")
	server.Do("HSET", table, "Lother", "z"+server.Do("HGET", table, "Lother")[1:])
	expect.Equal(t, "damaged", a.status("other").Damaged, true)
}
