package cache_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestLostInvalidationBringsNothingBack(t *testing.T) {
	t.Parallel()
	for name, prepare := range redistest.Losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, db := startFresh(t), newDatabase("k", "1", "loading", "1")
			writer := newPeer(t, server.Addr, config{DisableLocal: true})
			writer.want(db, "k", "1")
			link := redistest.NewProxy(t, server.Addr)
			loader := newPeer(t, link.Addr, config{DisableLocal: true})
			loading, resume := loader.startPaused("loading", db.load)

			strike := prepare(t, server)
			writer.update(db, "k", "2")
			writer.update(db, "loading", "2")
			expect.Nil(t, writer.client.Close()) // it alone has seen the lost writes
			addr := strike()
			link.Redirect(addr)
			resume()
			expect.Nil(t, expect.Event(t, loading).err)

			reader := newPeer(t, addr, config{})
			reader.want(db, "k", "2")
			reader.want(db, "loading", "2")
			reader.wantInMemory(db, "k", "2")
		})
	}
}

func TestInvalidateWaitsForMembersThatRedisHasForgotten(t *testing.T) {
	t.Parallel()
	for name, prepare := range redistest.Losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, db := startFresh(t), newDatabase("k", "1")
			newPeer(t, server.Addr, config{DisableLocal: true}).update(db, "k", "1")
			strike := prepare(t, server)
			link := redistest.NewProxy(t, server.Addr)
			member := newPeer(t, link.Addr, impatient)
			member.wantInMemory(db, "k", "1")
			link.BlackHole()

			newPeer(t, strike(), config{DisableLocal: true}).update(db, "k", "2")
			member.want(db, "k", "2")
		})
	}
}

func TestSnapshotIsDistrustedHoweverLongAgoItWasLoaded(t *testing.T) {
	t.Parallel()
	server, db := startFresh(t), newDatabase("k", "1")
	writer := newPeer(t, server.Addr, config{DisableLocal: true})
	writer.want(db, "k", "1")
	server.Do("SAVE")
	writer.update(db, "k", "2")
	expect.Nil(t, writer.client.Close())
	server.Restart()
	server.AwaitAge()
	newPeer(t, server.Addr, config{}).want(db, "k", "2")
}

func TestWithoutInfoAClientThatSawTheLostWriteNoticesIt(t *testing.T) {
	t.Parallel()
	server, db := startFresh(t, "user app on >secret ~test:* &test:* +@all -info"), newDatabase("k", "1")
	p := peerOn(t, restricted(server), config{DisableLocal: true})
	p.want(db, "k", "1")
	server.Do("SAVE")
	p.update(db, "k", "2")
	server.Restart()
	redistest.Eventually(t, "Redis is used again", func() bool {
		p.want(db, "k", "2")
		_, err := p.Peek(expect.Patient(t), "k")
		return err == nil
	})
}

func TestFirstReplicaCostsNothing(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	db := newDatabase("k", "1")
	a.want(db, "k", "1")
	redistest.StartReplica(t, server.Addr)
	b.wantCached("k", "1")
	a.update(db, "other", "1")
	expect.Equal(t, "state of the roster", server.Do("HGET", cache.RosterOf(a.Cache), "epoch")[:3], "1 o")
}

func TestDeclareFreshSparesTheFirstInvalidationItsWait(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	p := newPeer(t, server.Addr, config{})
	expect.Equal(t, "state of the roster", server.Do("HGET", cache.RosterOf(p.Cache), "epoch")[:3], "1 o")
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	primary := startFresh(t)
	link := redistest.NewProxy(t, primary.Addr)
	replica := redistest.StartReplica(t, primary.Addr)
	sentinel := redistest.StartSentinel(t, primary)
	open := func(c config) *peer {
		c.RedisTimeout = 5 * time.Second
		return peerOn(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}}), c)
	}
	a, b, db := open(contractConfig(true)), open(contractConfig(true)), newDatabase("k", "1")
	redistest.Eventually(t, "the Sentinel knows the replica", func() bool { return sentinel.Do("SENTINEL", "REPLICAS", "main") != "[]" })
	checkContract(t, a, b)

	b.wantInMemory(db, "k", "1")
	primary.AwaitReplica(replica)
	link.Cut()
	replica.Do("REPLICAOF", "127.0.0.1", link.Addr[len("127.0.0.1:"):])
	a.update(db, "k", "2")
	primary.Kill()
	redistest.Eventually(t, "the replica is promoted", func() bool {
		b.want(db, "k", "2")
		return replica.Info("role") == "master"
	})
	b.wantInMemory(db, "k", "2")
	db.set("k", "3")
	redistest.Eventually(t, "an invalidation succeeds", func() bool { return a.Invalidate(expect.Patient(t), "k") == nil })
	b.want(db, "k", "3")
}

func TestMemberWhoHeardFromAServerWithAFasterClockStillFollows(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	db, ahead := newDatabase("k", "1"), time.Now().Add(time.Hour).UnixMicro()
	server.Do("PUBLISH", "test:cache:user", fmt.Sprintf("i%s%016d%016d%016dpc", server.Do("HGET", cache.RosterOf(a.Cache), "born"), 1, ahead, 0))
	redistest.Eventually(t, "the roster is past it", func() bool {
		return server.Do("HGET", cache.RosterOf(a.Cache), "sequence") > fmt.Sprint(ahead)
	})
	a.wantInMemory(db, "k", "1")
	b.update(db, "k", "2")
	a.want(db, "k", "2")
}

func TestMemberThatIsForgottenDuringTheWaitIsStillWaitedFor(t *testing.T) {
	t.Parallel()
	member, writer, link, server := pair(t, impatient)
	db := newDatabase("k", "1")
	member.wantInMemory(db, "k", "1")
	link.BlackHole()
	db.set("k", "2")
	invalidated := later(func() error { return writer.Invalidate(expect.Patient(t), "k") })
	redistest.Eventually(t, "it is announced", func() bool { return server.Number("cmdstat_hgetall") > 0 })
	server.Restart()
	expect.Nil(t, expect.Event(t, invalidated))
	member.want(db, "k", "2")
}
