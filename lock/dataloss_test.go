package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// lossLease leaves a forgotten holder live for well over the time that a fault takes.
const lossLease = 3 * time.Second

// awaitAge waits until a server's uptime alone is no reason to pause.
func awaitAge(t *testing.T, server *redistest.Server) {
	t.Helper()
	redistest.Eventually(t, "the server is older than a lease", func() bool {
		return time.Duration(number(server, "uptime_in_seconds")-1)*time.Second > lossLease
	})
}

// A loss prepares a server before a grant, and returns what makes Redis forget the grant, and where Redis then is.
type loss func(t *testing.T, server *redistest.Server) (strike func() (addr string))

var losses = map[string]loss{
	"empty restart": func(_ *testing.T, server *redistest.Server) func() string {
		return func() string {
			server.Restart()
			return server.Addr
		}
	},
	"restart from an old snapshot": func(_ *testing.T, server *redistest.Server) func() string {
		server.Do("SAVE")
		return func() string {
			server.Restart()
			return server.Addr
		}
	},
	"promoted replica that missed the grant": func(t *testing.T, server *redistest.Server) func() string {
		replica := laggingReplica(t, server)
		return func() string {
			server.Kill()
			replica.Do("REPLICAOF", "NO", "ONE")
			return replica.Addr
		}
	},
	"promoted replica that never synced, and has one of its own": func(t *testing.T, server *redistest.Server) func() string {
		replica := redistest.Start(t, "replicaof 127.0.0.1 "+redistest.ReservePort(t))
		awaitAge(t, replica)
		return func() string {
			server.Kill()
			replica.Do("REPLICAOF", "NO", "ONE")
			redistest.StartReplica(t, replica.Addr) // which clears master_replid2
			return replica.Addr
		}
	},
	"failback to the same process": func(t *testing.T, server *redistest.Server) func() string {
		replica := laggingReplica(t, server)
		return func() string {
			replica.Do("REPLICAOF", "NO", "ONE")
			server.Follow(replica.Addr)
			server.Do("REPLICAOF", "NO", "ONE")
			return server.Addr
		}
	},
	"eviction": func(t *testing.T, server *redistest.Server) func() string {
		awaitAge(t, server)
		return func() string {
			server.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", "1")
			redistest.Eventually(t, "every key is evicted", func() bool { return server.Do("DBSIZE") == "0" })
			server.Do("CONFIG", "SET", "maxmemory", "0")
			return server.Addr
		}
	},
}

// laggingReplica returns a replica that has all so far, and gets nothing more.
func laggingReplica(t *testing.T, primary *redistest.Server) *redistest.Server {
	t.Helper()
	link := redistest.NewProxy(t, primary.Addr)
	replica := redistest.StartReplica(t, link.Addr)
	awaitAge(t, replica)
	primary.AwaitReplica(replica)
	link.Cut()
	return replica
}

func TestExclusionAndFencingSurviveDataLoss(t *testing.T) {
	t.Parallel()
	for name, prepare := range losses {
		for _, rival := range []string{"connected before", "started afterwards"} {
			t.Run(name+", rival "+rival, func(t *testing.T) {
				t.Parallel()
				a, _, holderLink, server := pair(t, lossLease)
				rivalLink := redistest.NewProxy(t, server.Addr)
				b := newPeer(t, rivalLink.Addr, lossLease)
				if rival == "connected before" {
					b.cycle("job")
				}
				strike := prepare(t, server)
				first := a.lock("job")
				ended := watch(first)
				holderLink.BlackHole() // so that the holder cannot learn of the loss, or tell anyone
				rivalLink.Redirect(strike())

				_, err := b.TryLock(patient(t), "job")
				wantIs(t, err, lock.ErrLocked)
				wantText(t, err, "no lock is granted for another")
				second := b.lock("job")
				wantEqual(t, "the first hold had ended", ended(), true)
				wantHigher(t, second.Token(), first.Token())
				wantEqual(t, "pauses logged", b.log.count("no new lock is granted"), 1)
			})
		}
	}
}

func TestSnapshotWithAnOldLeaseLetsNobodyInAndItsHolderRenews(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, lossLease)
	h := a.lock("job")
	later := b.lockLater(patient(t), "job")
	b.awaitWaiters("job", 1)
	server.Do("SAVE")
	time.Sleep(lossLease) // the saved lease runs out; the renewals are not saved
	server.Restart()

	newPeer(t, server.Addr, lossLease).wantBusy("job")
	time.Sleep(lossLease + short)
	wantLive(t, h)
	wantEqual(t, "grants to the waiter", len(later), 0)
	a.unlock(h)
	wantHigher(t, granted(t, later).Token(), h.Token())
}

// The old primary may have let that grant lapse, and made another that was lost.
func TestResentAcquireRevivesNoGrantDuringAPause(t *testing.T) {
	t.Parallel()
	a, _, proxy, server := pair(t, long)
	fault := proxy.Once(redistest.HoldReply, onJob)
	tried := make(chan error, 1)
	go func() { tried <- errorOf(a.TryLock(patient(t), "job")) }()
	await(t, fault.Struck)
	server.Do("REPLICAOF", "127.0.0.1", redistest.ReservePort(t))
	server.Do("REPLICAOF", "NO", "ONE")
	proxy.Redirect(server.Addr)
	wantText(t, await(t, tried), "no lock is granted for another")
}

func TestHolderLearnsThatRedisForgotIt(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, lossLease)
	h := a.lock("job")
	server.Restart()
	awaitLoss(t, h)
	wantText(t, context.Cause(h.Context()), "no longer has this hold")
}

func TestUnlockReportsAHoldThatWasDeletedAndTakenByAnother(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	server.Do("HDEL", tableOf(t, b, "job"), "Ljob")
	next := b.lock("job")
	wantIs(t, h.Unlock(patient(t)), lock.ErrLost)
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
	wantEqual(t, "reasons logged", p.log.count("Redis has just started"), 1)
}

func TestNewPrefixOnAnOldServerNeedsNoWait(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	awaitAge(t, server)
	p := newPeer(t, server.Addr, lossLease)
	p.wantFree("job")
	wantEqual(t, "log entries", p.log.count("\n"), 0)
}

func TestOnePauseServesAllTables(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, lossLease)
	server.Do("REPLICAOF", "127.0.0.1", redistest.ReservePort(t))
	server.Do("REPLICAOF", "NO", "ONE")
	a.wantBusy("job")
	time.Sleep(lossLease + short)
	for _, name := range numbered("other", 100) {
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
	serverTime := func() int64 { return must(server.Admin.Time(patient(t)).Result()).UnixMicro() }
	before := serverTime()
	h := a.lock("job")
	wantHigher(t, h.Token(), before)

	later := b.lockLater(patient(t), "job")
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
	redistest.Eventually(t, "a key is evicted", func() bool { return number(server, "evicted_keys") == 1 })
	server.Do("CONFIG", "SET", "maxmemory", "0")
	b.wantBusy("job")
	a.unlock(h)
	b.wantFree("job")
}

func TestWithoutInfoALossIsStillNoticed(t *testing.T) {
	t.Parallel()
	for name, rivalSawTheGrant := range map[string]bool{"empty restart": false, "restart from an old snapshot": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, "user app on >secret ~test:* &test:* +@all -@dangerous")
			proxy := redistest.NewProxy(t, server.Addr)
			blind := func(addr string) *peer {
				return peerOn(t, redis.NewClient(&redis.Options{Addr: addr, Username: "app", Password: "secret"}), lossLease)
			}
			a, b := blind(proxy.Addr).fresh(), blind(server.Addr)
			strike := losses[name](t, server)
			ended := watch(a.lock("job"))
			if rivalSawTheGrant {
				b.wantBusy("job")
			}
			proxy.BlackHole()
			strike()
			b.lock("job")
			wantEqual(t, "the first hold had ended", ended(), true)
		})
	}
}
