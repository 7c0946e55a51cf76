package redisson_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/redisson"
)

func TestALostReplyTakesEffectOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	locks := dial(t, proxy.Addr).locker(true)
	cycle(t, locks, "warm-up")

	fault := proxy.Once(redistest.DropReply, "order")
	h := expect.Must(locks.TryLock(expect.Patient(t), "order"))
	expect.Event(t, fault.Struck)
	expect.Equal(t, "the token", h.Token(), 1)

	fault = proxy.Once(redistest.DropReply, "order")
	expect.Nil(t, h.Unlock(expect.Patient(t)))
	expect.Event(t, fault.Struck)
	expect.Equal(t, "the lock is there", server.Do("EXISTS", "order"), "0")
	expect.Equal(t, "the next token", cycle(t, locks, "order"), 2)
}

func TestAHolderInABlackHoleGivesUpBeforeTheNextGetsIn(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	a := expect.Must(redisson.New(dial(t, proxy.Addr).client, redisson.Config{Lease: 1500 * time.Millisecond}))
	old := take(t, a, "a")
	proxy.BlackHole()
	next := take(t, dial(t, server.Addr).locker(false), "a")
	expect.Is(t, context.Cause(old.Context()), lock.ErrLost)
	expect.Equal(t, "the token is higher", next.Token() > old.Token(), true)

	proxy.Heal()
	expect.Is(t, old.Unlock(expect.Patient(t)), lock.ErrLost)
	expect.Is(t, try(t, a, "a"), lock.ErrLocked)
	expect.Nil(t, next.Unlock(expect.Patient(t)))
}

func TestAnAcquireThatComesLateTakesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	c := newClaim(t, redisson.StartStore(dial(t, proxy.Addr).client, false), "a")
	began := time.Now()
	c.want(lockstore.Renew, lockstore.Gone)
	roundTrip := time.Since(began)

	fault := proxy.Once(redistest.HoldRequest, c.id)
	c.send(lockstore.Op{Action: lockstore.Try})
	expect.Event(t, fault.Struck)
	time.Sleep(roundTrip + 1100*time.Millisecond) // the lateness is the point
	fault.Release()
	expect.Is(t, expect.Event(t, c.answers).Err, redlatch.ErrUnavailable)
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")
}

// deafConn fails its reads on demand, while what it has written goes on its way.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Read(p []byte) (int, error) {
	if c.deaf.CompareAndSwap(true, false) {
		return 0, io.ErrUnexpectedEOF
	}
	return c.Conn.Read(p)
}

func TestAnAcquireThatArrivesAfterItsReleaseIsReleasedAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	var deaf atomic.Bool
	p := processOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, Protocol: 2, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return deafConn{conn, &deaf}, err
	}}))
	store := redisson.StartStore(p.client, false)
	c := newClaim(t, store, "a")
	// A slow reading of the clock puts the deadline further off, which leaves a loaded machine time to be within it.
	c.want(lockstore.Renew, lockstore.Gone)
	proxy.Delay(time.Second)
	c.want(lockstore.Renew, lockstore.Gone)
	proxy.Heal()

	fault := proxy.Once(redistest.HoldRequest, c.id)
	deaf.Store(true)
	expect.Is(t, c.do(lockstore.Op{Action: lockstore.Try}).Err, redlatch.ErrUnavailable)
	expect.Event(t, fault.Struck)
	c.want(lockstore.Release, lockstore.Gone)
	fault.Release()
	redistest.Eventually(t, "it has taken the lock", func() bool { return server.Number("cmdstat_hset") == 1 })
	redistest.Eventually(t, "the lock is free", func() bool { return server.Do("DBSIZE") == "0" && redisson.Remembered(store) == 0 })
}

func TestAGrantOutlivesTheDeadlineOfItsLostAcquire(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	store := redisson.StartStore(dial(t, proxy.Addr).client, false)
	c := newClaim(t, store, "a")
	c.want(lockstore.Renew, lockstore.Gone)
	proxy.Once(redistest.DropReply, c.id)
	expect.Is(t, c.do(lockstore.Op{Action: lockstore.Try}).Err, redlatch.ErrUnavailable)
	c.want(lockstore.Try, lockstore.Granted)
	redistest.Eventually(t, "the deadline has passed", func() bool { return redisson.Remembered(store) == 0 })
	c.want(lockstore.Renew, lockstore.Done)
	c.want(lockstore.Release, lockstore.Done)
}

func TestAHungNodeHoldsUpOnlyItsOwnNames(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	proxy := redistest.NewProxy(t, cluster[1].Addr)
	p := processOn(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{cluster[0].Addr}, ReadTimeout: long,
		Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
			return net.Dial(network, strings.Replace(addr, cluster[1].Addr, proxy.Addr, 1))
		},
	}))
	store := redisson.StartStore(p.client, false)
	newClaim(t, store, "{a}").want(lockstore.Try, lockstore.Granted) // slot 15495
	newClaim(t, store, "{b}").want(lockstore.Try, lockstore.Granted) // slot 3300

	proxy.BlackHole()
	defer proxy.Heal()
	for _, name := range expect.Numbered("{a}", 4) { // as many as bulk work has requests
		hung := newClaim(t, store, name)
		hung.send(lockstore.Op{Action: lockstore.Try})
		redistest.Eventually(t, "it is on its way", func() bool { return len(hung.ops) == 0 })
	}
	newClaim(t, store, "{b}1").want(lockstore.Try, lockstore.Granted)
}
