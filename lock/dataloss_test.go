package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

const lossLease = redistest.LossLease

func TestExclusionAndFencingSurviveDataLoss(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, prepare := range redistest.Losses {
		for _, rival := range []string{"connected before", "started afterwards"} {
			all[name+", rival "+rival] = func(t *testing.T) {
				a, _, holderLink, server := pair(t, lossLease)
				rivalLink := redistest.NewProxy(t, server.Addr)
				b := newPeer(t, rivalLink.Addr, lossLease)
				if rival == "connected before" {
					b.cycle("job")
				}
				strike := prepare(t, server)
				firsts, ended := map[string]*lock.Hold{}, map[string]func() bool{}
				for _, k := range locktest.Kinds {
					firsts[k.Name] = a.with(k.Config).as(k.First).Take(k.Name)
					ended[k.Name] = watch(firsts[k.Name])
				}
				holderLink.BlackHole() // so that the holder cannot learn of the loss, or tell anyone
				rivalLink.Redirect(strike())

				_, err := b.TryLock(expect.Patient(t), "job")
				expect.Is(t, err, lock.ErrLocked)
				expect.Text(t, err, "no lock is granted for another")
				kinds := subtests{}
				for _, k := range locktest.Kinds {
					kinds[k.Name] = func(t *testing.T) {
						second := b.in(t).with(k.Config).as(k.Second).Take(k.Name)
						expect.Equal(t, "the first hold had ended", ended[k.Name](), true)
						wantHigher(t, second.Token(), firsts[k.Name].Token())
					}
				}
				locktest.Together(t, kinds)
				expect.Equal(t, "pauses logged", b.log.Count("no new lock is granted"), 1)
			}
		}
	}
	locktest.Together(t, all)
}

func TestPauseStopsEveryWayIn(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	a.reader().Take("read")
	a.permits(1, 5).Take("permits")
	server.Do("SAVE")
	server.Restart()
	// Redis may have forgotten that these were released, and that a writer came after them.
	b := newPeer(t, server.Addr, long)
	b.reader().WantBusy("read")
	b.permits(1, 5).WantBusy("permits")
	b.takeoverLater("free").WantWaiting(t)
}

func TestSnapshotWithAnOldLeaseLetsNobodyInAndItsHolderRenews(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, lossLease)
	h := a.lock("job")
	later := b.lockLater(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	server.Do("SAVE")
	time.Sleep(lossLease) // the saved lease runs out; the renewals are not saved
	server.Restart()

	newPeer(t, server.Addr, lossLease).wantBusy("job")
	time.Sleep(lossLease + short)
	wantLive(t, h)
	expect.Equal(t, "grants to the waiter", len(later), 0)
	a.unlock(h)
	wantHigher(t, granted(t, later).Token(), h.Token())
}

// The old primary may have let that grant lapse, and made another that was lost.
func TestResentAcquireRevivesNoGrantDuringAPause(t *testing.T) {
	t.Parallel()
	a, _, proxy, server := pair(t, long)
	fault := proxy.Once(redistest.HoldReply, onJob)
	tried := make(chan error, 1)
	go func() { tried <- errorOf(a.TryLock(expect.Patient(t), "job")) }()
	expect.Event(t, fault.Struck)
	server.Do("REPLICAOF", "127.0.0.1", redistest.ReservePort(t))
	server.Do("REPLICAOF", "NO", "ONE")
	proxy.Redirect(server.Addr)
	expect.Text(t, expect.Event(t, tried), "no lock is granted for another")
}

func TestHolderLearnsThatRedisForgotIt(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, lossLease)
	h := a.lock("job")
	server.Restart()
	awaitLoss(t, h)
	expect.Text(t, context.Cause(h.Context()), "no longer has this hold")
}

func TestUnlockReportsAHoldThatWasDeletedAndTakenByAnother(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	server.Do("HDEL", tableOf(t, b, "job"), "Ljob")
	next := b.lock("job")
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	b.unlock(next)
}

func TestFirstLockOnANewServerWaitsAndSaysWhy(t *testing.T) {
	t.Parallel()
	started := time.Now()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, lossLease)
	p.wantBusy("job")
	if p.status("job").Pause <= 0 {
		t.Fatal("the inspector shows no pause")
	}
	p.fresh().wantBusy("job") // DeclareFresh leaves state alone
	p.cycle("job")
	if waited := time.Since(started); waited < lossLease {
		t.Fatalf("granted %v after the start", waited)
	}
	expect.Equal(t, "reasons logged", p.log.Count("Redis has just started"), 1)
}

func TestNewPrefixOnAnOldServerNeedsNoWait(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.AwaitAge()
	p := newPeer(t, server.Addr, lossLease)
	p.wantFree("job")
	expect.Equal(t, "log entries", p.log.Count("\n"), 0)
}

func TestOnePauseServesAllTables(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, lossLease)
	server.Do("REPLICAOF", "127.0.0.1", redistest.ReservePort(t))
	server.Do("REPLICAOF", "NO", "ONE")
	a.wantBusy("job")
	time.Sleep(lossLease + short)
	for _, name := range expect.Numbered("other", 100) {
		a.wantFree(name)
	}
}

func TestPauseLastsTheLongestMaxLeaseInUse(t *testing.T) {
	t.Parallel()
	_, _, _, server := pair(t, long)
	server.Do("SAVE")
	server.Restart()
	hasty := newPeer(t, server.Addr, short)
	hasty.wantBusy("job")
	if pause := hasty.status("job").Pause; pause < long/2 {
		t.Fatalf("the pause is %v", pause)
	}
}

// This is what keeps tokens rising when the stored ones are lost.
func TestTokensAreNeverBehindTheServersTime(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	serverTime := func() int64 { return expect.Must(server.Admin.Time(expect.Patient(t)).Result()).UnixMicro() }
	before := serverTime()
	h := a.lock("job")
	wantHigher(t, h.Token(), before)

	later := b.lockLater(expect.Patient(t), "job")
	a.awaitWaiters("job", 1)
	before = serverTime()
	a.unlock(h)
	wantHigher(t, granted(t, later).Token(), before)
}

func TestTokensRiseThoughTheClockGoesBack(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	table := tableOf(t, a, "job")
	a.unlock(h)
	const ahead = 4_000_000_000_000_000 // as if the last write had been in 2096
	header := server.Do("HGET", table, "epoch")
	server.Do("HSET", table, "epoch", header[:len(header)-16]+"4000000000000000")
	first := a.cycle("job")
	wantHigher(t, first, ahead)
	wantHigher(t, b.cycle("job"), first)
}

func TestFirstReplicaCostsNoPause(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h, replid := a.lock("job"), server.Info("master_replid")
	redistest.StartReplica(t, server.Addr)
	if server.Info("master_replid") == replid {
		t.Fatal("the replid did not change, so this test shows nothing")
	}
	b.wantFree("other")
	a.unlock(h)
	b.wantFree("job")
}

func TestVolatileEvictionSparesLocks(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	server.Do("SET", "cached", "value", "EX", "1000")
	server.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru", "maxmemory", "1")
	redistest.Eventually(t, "a key is evicted", func() bool { return server.Number("evicted_keys") == 1 })
	server.Do("CONFIG", "SET", "maxmemory", "0")
	b.wantBusy("job")
	a.unlock(h)
	b.wantFree("job")
}

func TestWithoutInfoALossIsStillNoticed(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for name, rivalSawTheGrant := range map[string]bool{"empty restart": false, "restart from an old snapshot": true} {
		all[name] = func(t *testing.T) {
			server := redistest.Start(t, "user app on >secret ~test:* &test:* +@all -@dangerous")
			proxy := redistest.NewProxy(t, server.Addr)
			blind := func(addr string) *peer {
				return peerOn(t, redis.NewClient(&redis.Options{Addr: addr, Username: "app", Password: "secret"}), lossLease)
			}
			a, b := blind(proxy.Addr).fresh(), blind(server.Addr)
			strike := redistest.Losses[name](t, server)
			ended := watch(a.lock("job"))
			if rivalSawTheGrant {
				b.wantBusy("job")
			}
			proxy.BlackHole()
			strike()
			b.lock("job")
			expect.Equal(t, "the first hold had ended", ended(), true)
		}
	}
	locktest.Together(t, all)
}
