package lock_test

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestMain(m *testing.M) { redistest.Main(m) }

const (
	// short is for tests that wait for a lease to run out.
	short = 1500 * time.Millisecond
	// long outlasts every wait in a test, so whoever gets in was not let in by a lapse.
	long = 10 * time.Minute
)

// peer is one client, as a separate process would have.
type peer struct {
	*lock.Locker
	t         *testing.T
	client    *redlatch.Client
	inspector *lock.Inspector
	log       *expect.Log
}

// newPeer returns a peer on a default go-redis client. Its lease is also its MaxLease.
func newPeer(t *testing.T, addr string, lease time.Duration) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: addr}), lease)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, lease time.Duration) *peer {
	t.Helper()
	p := &peer{t: t, log: &expect.Log{}}
	p.client = expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", MaxLease: lease, Logger: slog.New(slog.NewTextHandler(p.log, nil))}))
	p.Locker, p.inspector = expect.Must(lock.New(p.client, lock.Config{Lease: lease})), expect.Must(lock.NewInspector(p.client))
	t.Cleanup(func() {
		_ = rdb.Close() // first, to end any request that the test left hanging
		_ = p.client.Close()
	})
	return p
}

// fresh declares the prefix unused, so that locks are granted at once.
func (p *peer) fresh() *peer {
	p.t.Helper()
	expect.Nil(p.t, p.client.DeclareFresh(expect.Patient(p.t)))
	return p
}

// pair starts a server, and returns two peers of it. The first goes through the proxy.
func pair(t *testing.T, lease time.Duration) (a, b *peer, proxy *redistest.Proxy, server *redistest.Server) {
	t.Helper()
	server = redistest.Start(t)
	proxy = redistest.NewProxy(t, server.Addr)
	a, b = newPeer(t, proxy.Addr, lease), newPeer(t, server.Addr, lease).fresh()
	a.cycle("warm-up") // so that a's next request is a real acquire, not its first look at the server's clock
	return a, b, proxy, server
}

func (p *peer) lock(name string) *lock.Hold {
	p.t.Helper()
	h, err := p.Lock(expect.Patient(p.t), name)
	expect.Nil(p.t, err)
	return h
}

func (p *peer) unlock(h *lock.Hold) {
	p.t.Helper()
	expect.Nil(p.t, h.Unlock(expect.Patient(p.t)))
}

// cycle locks and unlocks, and returns the token.
func (p *peer) cycle(name string) int64 {
	p.t.Helper()
	h := p.lock(name)
	p.unlock(h)
	return h.Token()
}

func (p *peer) wantBusy(name string) {
	p.t.Helper()
	_, err := p.TryLock(expect.Patient(p.t), name)
	expect.Is(p.t, err, lock.ErrLocked)
}

func (p *peer) wantFree(name string) {
	p.t.Helper()
	h, err := p.TryLock(expect.Patient(p.t), name)
	expect.Nil(p.t, err)
	p.unlock(h)
}

func (p *peer) status(name string) lock.Status {
	p.t.Helper()
	status, err := p.inspector.Show(expect.Patient(p.t), name)
	expect.Nil(p.t, err)
	return status
}

func (p *peer) awaitWaiters(name string, count int) {
	p.t.Helper()
	redistest.Eventually(p.t, strconv.Itoa(count)+" clients wait", func() bool { return len(p.status(name).Waiters) == count })
}

// outcome is how a Lock in the background ended.
type outcome struct {
	hold *lock.Hold
	err  error
}

func (p *peer) lockLater(ctx context.Context, name string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		h, err := p.Lock(ctx, name)
		done <- outcome{h, err}
	}()
	return done
}

func granted(t *testing.T, later <-chan outcome) *lock.Hold {
	t.Helper()
	o := expect.Event(t, later)
	expect.Nil(t, o.err)
	return o.hold
}

var (
	watch      = locktest.Watch
	wantLive   = locktest.WantLive
	awaitLoss  = locktest.AwaitLoss
	wantHigher = locktest.WantHigher
)

// records counts what the lock tables hold beside their headers.
func records(t *testing.T, p *peer) (count int) {
	t.Helper()
	for _, key := range p.inspector.Keys() {
		count += max(int(expect.Must(p.client.Redis().HLen(expect.Patient(t), key).Result()))-2, 0)
	}
	return count
}

// tableOf returns the key of the table in which name is held.
func tableOf(t *testing.T, p *peer, name string) string {
	t.Helper()
	for _, key := range p.inspector.Keys() {
		if p.client.Redis().HExists(expect.Patient(t), key, "L"+name).Val() {
			return key
		}
	}
	t.Fatalf("no table has %q", name)
	return ""
}
