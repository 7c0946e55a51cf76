package redisson_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock/redisson"
)

func TestOnCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3)
	p := dialCluster(t, cluster[0].Addr)
	store := redisson.StartStore(p.client, false)
	const channel = "redisson_lock__channel:{a}"
	wantWoken := func(t *testing.T, c *claim, publish func() *redis.IntCmd) {
		t.Helper()
		c.awaitPush()
		expect.Nil(t, publish().Err())
		expect.Event(t, c.woken)
	}

	t.Run("both kinds of message are heard, also after the slot has moved", func(t *testing.T) {
		c := p.behindJava()
		sharded := func() *redis.IntCmd { return cluster.Owner("a").Admin.SPublish(t.Context(), channel, 0) }
		wantWoken(t, c, func() *redis.IntCmd { return cluster[1].Admin.Publish(t.Context(), channel, 0) })
		wantWoken(t, c, sharded)

		cluster.Move("a", cluster[0], func() {})
		expect.Event(t, c.woken) // to poll meanwhile
		wantWoken(t, c, sharded)
		expect.Nil(t, p.rdb.Del(t.Context(), "a").Err())
	})

	t.Run("both kinds of message are published", func(t *testing.T) {
		for _, pubsub := range []*redis.PubSub{cluster[1].Admin.Subscribe(t.Context(), channel), cluster[0].Admin.SSubscribe(t.Context(), channel)} {
			defer pubsub.Close()
			expect.Must(pubsub.ReceiveTimeout(t.Context(), redistest.Patience))
			cycle(t, p.locker(false), "a")
			message := expect.Must(pubsub.ReceiveTimeout(t.Context(), redistest.Patience))
			expect.Equal(t, "the payload", message.(*redis.Message).Payload, "0")
		}
	})

	t.Run("names with braces wake their waiters", func(t *testing.T) {
		for _, name := range []string{"a{b}c", "{}x", "}x", "{{x}}", "x{", "订单:7"} {
			h := take(t, p.locker(false), name)
			c := newClaim(t, store, name)
			c.awaitPush()
			expect.Nil(t, h.Unlock(expect.Patient(t)))
			expect.Event(t, c.woken)
			c.want(lockstore.Lock, lockstore.Granted)
		}
	})

	t.Run("a fenced name must have its counter in its slot", func(t *testing.T) {
		expect.Text(t, try(t, p.locker(true), "}y"), "make no hash tag")
		expect.Nil(t, try(t, p.locker(true), "{order}:42"))
	})
}

func TestSubscriptionsShareAConnectionAndEndWithTheWait(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	holder, waiter := dial(t, server.Addr).locker(false), dial(t, server.Addr).locker(false)
	subscriptions := func() int {
		return len(server.Admin.PubSubChannels(t.Context(), "*").Val()) + len(server.Admin.PubSubShardChannels(t.Context(), "*").Val())
	}
	names := expect.Numbered("n", 300)
	all := expect.Must(holder.LockAll(expect.Patient(t), names...))
	expect.Equal(t, "subscriptions of a holder", subscriptions(), 0)

	var waiters sync.WaitGroup
	for _, name := range names {
		waiters.Go(func() {
			if _, err := waiter.Lock(expect.Patient(t), name); err != nil {
				t.Error(err)
			}
		})
	}
	redistest.Eventually(t, "all have subscribed", func() bool { return subscriptions() == 2*len(names) })
	expect.Equal(t, "subscriber connections", strings.Count(server.Do("CLIENT", "LIST", "TYPE", "pubsub"), "\n"), 1)
	expect.Nil(t, all.Unlock(expect.Patient(t)))
	waiters.Wait()
	redistest.Eventually(t, "all have unsubscribed", func() bool { return subscriptions() == 0 })
}

func TestAWaiterPollsWhileItsSubscriberIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := dial(t, server.Addr).behindJava()
	expect.Equal(t, "the first wait", c.want(lockstore.Lock, lockstore.Busy).Left, redisson.PollInterval)
	expect.Event(t, c.woken) // a release before the subscription would have been missed
	c.awaitPush()

	server.Do("ACL", "SETUSER", "default", "-subscribe")
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	expect.Event(t, c.woken)
	expect.Equal(t, "the wait", c.want(lockstore.Lock, lockstore.Busy).Left, redisson.PollInterval)
}

func TestASubscriberThatWasCutComesBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := dial(t, server.Addr).behindJava()
	c.awaitPush()
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	expect.Event(t, c.woken)
	c.awaitPush()
	server.Do("PUBLISH", keyspace.RedissonChannel("a"), "0")
	expect.Event(t, c.woken)
}

func TestAReleaseThatOvertakesTheBusyReplyIsNotMissed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	early := dial(t, proxy.Addr).behindJava()
	c := newClaim(t, early.store, "a")
	early.awaitPush()

	fault := proxy.Once(redistest.HoldReply, c.id)
	c.send(lockstore.Op{Action: lockstore.Lock})
	expect.Event(t, fault.Struck)
	server.Do("PUBLISH", keyspace.RedissonChannel("a"), "0")
	expect.Event(t, early.woken)
	fault.Release()
	expect.Event(t, c.woken)
}

func TestAWaiterAsksAgainWhenTheHoldersLeaseEnds(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := dial(t, server.Addr).behindJava()
	c.awaitPush()
	server.Do("PEXPIRE", "a", "60000")
	if left := c.want(lockstore.Lock, lockstore.Busy).Left; left < 30*time.Second || left > 61*time.Second {
		t.Fatalf("it is to ask again in %v", left)
	}
}

func TestAClientStandsBackForAListenerAndThenForgetsTheName(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	p := dial(t, proxy.Addr)
	store := redisson.StartStore(p.client, false)
	first, second := newClaim(t, store, "a"), newClaim(t, store, "a")
	first.want(lockstore.Try, lockstore.Granted)
	second.awaitPush()
	listener := server.Admin.Subscribe(t.Context(), keyspace.RedissonChannel("a"))
	defer listener.Close()
	expect.Must(listener.ReceiveTimeout(t.Context(), redistest.Patience))

	// The next acquire is due before the release has been answered, as it is when goroutines wait in line.
	fault := proxy.Once(redistest.HoldReply, first.id)
	first.send(lockstore.Op{Action: lockstore.Release})
	expect.Event(t, fault.Struck)
	second.send(lockstore.Op{Action: lockstore.Lock})
	redistest.Eventually(t, "the acquire has been fetched", func() bool { return len(second.ops) == 0 })
	answered := p.serverTime()
	fault.Release()
	if gap := expect.Event(t, second.answers).Token - answered; gap < redisson.StandBack.Microseconds() {
		t.Fatalf("it took the lock again after %d µs", gap)
	}
	redistest.Eventually(t, "nothing is remembered", func() bool { return redisson.Remembered(store) == 0 })
}
