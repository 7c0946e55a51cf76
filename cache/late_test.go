package cache_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// arrive lets a held request reach the server, and gives it time to run. A busy machine can only hide a fault.
func arrive(fault *redistest.Fault) {
	fault.Release()
	time.Sleep(100 * time.Millisecond)
}

func TestLateLeaveDoesNotUnlistAMemberThatHasComeBack(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, config{})
	db := newDatabase("k", "1")
	leave := proxy.Once(redistest.HoldRequest, "leave")
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	expect.Event(t, leave.Struck)
	a.wantInMemory(db, "k", "1")
	arrive(leave)
	proxy.MuteMessages()
	b.update(db, "k", "2")
	a.want(db, "k", "2")
}

func TestMemberWithoutASubscriptionLeaves(t *testing.T) {
	t.Parallel()
	server := startFresh(t, "user app on >secret ~test:* &test:* +@all")
	p := peerOn(t, restricted(server), config{})
	server.Do("ACL", "SETUSER", "app", "-subscribe")
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	redistest.Eventually(t, "the roster is empty", func() bool { return members(server, p) == 0 })
	expect.Equal(t, "it serves from memory", p.Stats().LocalServing, false)
}

func TestLateRequestsOfASetBringNothingBack(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	proxy, c, db := redistest.NewProxy(t, server.Addr), config{DisableLocal: true}, newDatabase()
	a, b := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: 1500 * time.Millisecond}), c), newPeer(t, server.Addr, c)
	expect.Nil(t, a.Set(expect.Patient(t), "warm-up", "1", cache.Expiry{}))
	seize, store := proxy.Once(redistest.HoldRequest, ":user:k\r"), proxy.Once(redistest.HoldRequest, "(?s)sr0.*old")
	expect.Nil(t, a.Set(expect.Patient(t), "k", "old", cache.Expiry{})) // at the second try of each step
	b.update(db, "k", "new")
	arrive(seize)
	arrive(store)
	b.want(db, "k", "new")
}

func TestSetThatIsNotNewerStillInvalidatesMemory(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, contractConfig(false))
	db := newDatabase("k", "1")
	b.wantInMemory(db, "k", "1")
	server.Do("DEL", a.show("k").RedisKey) // as eviction does
	db.set("k", "2")
	a.want(db, "k", "2") // a reader is quicker than the writer
	expect.Equal(t, "it won", expect.Must(a.SetIfNewer(expect.Patient(t), "k", "2", cache.Expiry{})), false)
	b.want(db, "k", "2")
}

func TestCacheInAnotherDatabaseIsAnother(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	db, other := newDatabase("k", "1"), peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, DB: 1}), config{})
	a.wantInMemory(db, "k", "1")
	expect.Nil(t, other.Clear(expect.Patient(t)))
	b.update(db, "later on the same channel", "1")
	hits := a.Stats().LocalHits
	a.want(db, "k", "1")
	expect.Equal(t, "hits in memory", a.Stats().LocalHits, hits+1)
}
