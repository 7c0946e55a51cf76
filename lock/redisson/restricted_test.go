package redisson_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/redisson"
)

// These are the rules in docs/redisson.md, for locks whose names start with "lock:".
const (
	locking = "~lock:* +eval +evalsha +time +type +pttl +pexpire +hmget +hlen +hset +hdel +ping"
	waking  = " &redisson_lock__channel:* +publish +subscribe +unsubscribe"
	fencing = " ~redisson_lock_token:* +get +incr +incrby"
)

func restricted(t *testing.T, rules string) (*process, *redistest.Server) {
	t.Helper()
	server := redistest.Start(t, "user app on >secret "+rules)
	return processOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"})), server
}

func wantNoDenial(t *testing.T, server *redistest.Server) {
	t.Helper()
	server.Do("FLUSHALL") // these keys are outside the prefix on purpose
	server.WantGoodTenant()
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	p, server := restricted(t, locking+waking+fencing)
	cycle(t, p.locker(true), "lock:a")
	cycle(t, p.locker(true), "lock:a")
	h := expect.Must(p.locker(true).LockAll(expect.Patient(t), "lock:a", "lock:b"))
	store := redisson.StartStore(p.client, false)
	c := newClaim(t, store, "lock:a")
	c.awaitPush()
	expect.Nil(t, h.Unlock(expect.Patient(t)))
	expect.Event(t, c.woken)
	c.want(lockstore.Lock, lockstore.Granted)
	redistest.Eventually(t, "it has unsubscribed", func() bool { return server.Number("cmdstat_unsubscribe") == 1 })
	wantNoDenial(t, server)
	expect.Equal(t, "warnings", p.log.Count("denied"), 0)
}

func TestWithPubSubDeniedWaitersPoll(t *testing.T) {
	t.Parallel()
	p, server := restricted(t, locking)
	store := redisson.StartStore(p.client, false)
	for _, name := range []string{"lock:a", "lock:b"} {
		h := take(t, p.locker(false), name)
		c := newClaim(t, store, name)
		c.want(lockstore.Lock, lockstore.Busy)
		redistest.Eventually(t, "it is logged once", func() bool { return p.log.Count("is denied") == 1 })
		expect.Equal(t, "the wait", c.want(lockstore.Lock, lockstore.Busy).Left, redisson.PollInterval)
		expect.Nil(t, h.Unlock(expect.Patient(t)))
		c.want(lockstore.Lock, lockstore.Granted)
	}
	wantNoDenial(t, server)
}

func TestOnClusterWaitersPollUnlessShardedPubSubIsAllowedToo(t *testing.T) {
	t.Parallel()
	node := redistest.StartCluster(t, 1)[0]
	node.Do("ACL", "SETUSER", "default", "-ssubscribe")
	p := dialCluster(t, node.Addr)
	c := p.behindJava()
	c.want(lockstore.Lock, lockstore.Busy)
	redistest.Eventually(t, "it is logged", func() bool { return p.log.Count("is denied") == 1 })
	expect.Equal(t, "the wait", c.want(lockstore.Lock, lockstore.Busy).Left, redisson.PollInterval)
}

func TestADeniedNameFailsAlone(t *testing.T) {
	t.Parallel()
	p, _ := restricted(t, locking)
	answers := together(t, redisson.StartStore(p.client, false), "lock:a", "other")
	expect.Equal(t, "the allowed name", answers[0].Verdict, lockstore.Granted)
	expect.Text(t, answers[1].Err, "its bare name")
}

func TestNoLockIsLeftWithoutATTL(t *testing.T) {
	t.Parallel()
	p, server := restricted(t, strings.Replace(locking, " +pexpire", "", 1))
	c := newClaim(t, redisson.StartStore(p.client, false), "lock:a")
	expect.Text(t, c.do(lockstore.Op{Action: lockstore.Try}).Err, "ACL LOG")
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")
}

func TestADeniedReadIsNotTakenForALostLock(t *testing.T) {
	t.Parallel()
	p, _ := restricted(t, strings.Replace(locking, " +hmget", "", 1))
	c := newClaim(t, redisson.StartStore(p.client, false), "lock:a")
	c.want(lockstore.Try, lockstore.Granted)
	expect.Text(t, c.do(lockstore.Op{Action: lockstore.Renew}).Err, "ACL LOG")
}

func TestAFullServerRenewsAndReleasesButGrantsNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := dial(t, server.Addr)
	c := newClaim(t, redisson.StartStore(p.client, false), "a")
	c.want(lockstore.Try, lockstore.Granted)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	expect.Text(t, try(t, p.locker(false), "b"), "OOM")
	expect.Is(t, try(t, p.locker(false), "a"), lock.ErrLocked)
	c.want(lockstore.Renew, lockstore.Done)
	c.want(lockstore.Release, lockstore.Done)
}
