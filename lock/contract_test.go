package lock_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// backEnds each start servers, and return a way to make go-redis clients of them.
var backEnds = map[string]func(t *testing.T) func() redis.UniversalClient{
	"RESP3": func(t *testing.T) func() redis.UniversalClient { return plainClients(redistest.Start(t).URL()) },
	"RESP2": func(t *testing.T) func() redis.UniversalClient {
		return plainClients(redistest.Start(t).URL() + "?protocol=2")
	},
	"embedded": func(t *testing.T) func() redis.UniversalClient {
		server := expect.Must(embedded.Start())
		t.Cleanup(server.Close)
		return plainClients(server.URL())
	},
	"plain client on a server that enforces slots": func(t *testing.T) func() redis.UniversalClient {
		return plainClients(redistest.StartCluster(t, 1)[0].URL())
	},
	"INFO and pub/sub denied": func(t *testing.T) func() redis.UniversalClient {
		return plainClients("redis://app:secret@" + redistest.Start(t, "user app on >secret ~test:* +@all -@dangerous -@pubsub").Addr)
	},
	"Sentinel": func(t *testing.T) func() redis.UniversalClient {
		sentinel := redistest.StartSentinel(t, redistest.Start(t))
		return func() redis.UniversalClient {
			return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}})
		}
	},
	"Cluster, reading from replicas": func(t *testing.T) func() redis.UniversalClient {
		cluster := redistest.StartCluster(t, 3)
		cluster.AddReplica(cluster[0])
		return func() redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster[1].Addr}, RouteRandomly: true})
		}
	},
}

func plainClients(url string) func() redis.UniversalClient {
	return func() redis.UniversalClient { return redis.NewClient(expect.Must(redis.ParseURL(url))) }
}

// contract is what holds on every back end. Each case has a prefix to itself, as far as live locks go.
var contract = map[string]func(t *testing.T, a, b *peer){
	"a held lock is busy for everyone":  heldLockIsBusy,
	"a waiter gets in after the unlock": waiterGetsIn,
	"any name is a lock of its own":     anyNameWorks,
	"a crowd never overlaps":            crowdNeverOverlaps,
	"Do releases however work ends":     doAlwaysReleases,
	"an old handle harms nothing":       oldHandleIsHarmless,
	"a forced release ends the hold":    forcedReleaseEndsTheHold,
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, start := range backEnds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dial := start(t)
			for name, check := range contract {
				t.Run(name, func(t *testing.T) {
					check(t, peerOn(t, dial(), 9*time.Second).fresh(), peerOn(t, dial(), 9*time.Second))
				})
			}
			t.Run("100 holds outlive three leases", func(t *testing.T) {
				holdsAreRenewed(t, peerOn(t, dial(), short), peerOn(t, dial(), short))
			})
		})
	}
}

func heldLockIsBusy(t *testing.T, a, b *peer) {
	h := a.lock("job")
	a.wantBusy("job")
	b.wantBusy("job")
	b.wantFree("another job")
	wantLive(t, h)
	a.unlock(h)
	expect.Is(t, context.Cause(h.Context()), context.Canceled)
	wantHigher(t, b.cycle("job"), h.Token())
}

func waiterGetsIn(t *testing.T, a, b *peer) {
	h := a.lock("job")
	later := b.lockLater(expect.Patient(t), "job")
	a.awaitWaiters("job", 1)
	a.unlock(h)
	next := granted(t, later)
	wantHigher(t, next.Token(), h.Token())
	a.wantBusy("job")
	b.unlock(next)
}

func anyNameWorks(t *testing.T, a, b *peer) {
	names := []string{
		"a{b}c", "{}x", "}x", "{{x}}", "订单:7", "a:b", "a", "b", "A", " ", "a b", "epoch", "epoch:history", "La", "W", "-",
		"tab\tand\nnewline", "\x00", "\xff\xfe", "%s%d", "0", "00", strings.Repeat("n", lock.MaxNameLength),
	}
	holds, waiting := map[string]*lock.Hold{}, map[string]<-chan outcome{}
	for _, name := range names {
		holds[name] = expect.Must(a.TryLock(expect.Patient(t), name))
		waiting[name] = b.lockLater(expect.Patient(t), name)
		a.awaitWaiters(name, 1)
	}
	listed := expect.Must(b.inspector.List(expect.Patient(t)))
	expect.Equal(t, "locks listed", len(listed), len(names))
	for _, status := range listed {
		expect.Equal(t, "token", status.Holder.Token, holds[status.Name].Token())
		expect.Equal(t, "waiters", len(status.Waiters), 1)
	}
	for _, name := range names {
		a.unlock(holds[name])
	}
	for _, name := range names {
		b.unlock(granted(t, waiting[name]))
	}
}

func crowdNeverOverlaps(t *testing.T, a, b *peer) {
	// A second lease makes a second line for the same name within one client.
	lockers := []*lock.Locker{a.Locker, b.Locker, expect.Must(lock.New(a.client, lock.Config{Lease: 8 * time.Second}))}
	var g guard
	var wg sync.WaitGroup
	for i := range 18 {
		wg.Go(func() {
			for range 8 {
				h, err := lockers[i%3].Lock(expect.Patient(t), "hot")
				if err == nil {
					err = errors.Join(g.enter(h), h.Unlock(expect.Patient(t)))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	expect.Equal(t, "grants", g.grants.Load(), 18*8)
}

// guard checks the grants of one name.
type guard struct {
	grants atomic.Int64
	mu     sync.Mutex
	ended  func() bool // of the last grant
	token  int64
}

// enter fails if an earlier hold is still live, or had no lower token. A hold that was lost on its way here is ignored.
func (g *guard) enter(h *lock.Hold) error {
	defer runtime.Gosched()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.grants.Add(1)
	ended := watch(h)
	switch {
	case ended():
		return nil
	case g.ended != nil && !g.ended():
		return errors.New("two holds are live at once")
	case h.Token() <= g.token:
		return errors.New("a token did not rise")
	}
	g.ended, g.token = ended, h.Token()
	return nil
}

func doAlwaysReleases(t *testing.T, a, b *peer) {
	failure := errors.New("work failed")
	expect.Nil(t, a.Do(expect.Patient(t), "job", func(ctx context.Context) error {
		b.wantBusy("job")
		return ctx.Err()
	}))
	b.wantFree("job")

	expect.Equal(t, "error", a.Do(expect.Patient(t), "job", func(context.Context) error { return failure }), failure)
	b.wantFree("job")

	for _, leave := range []func(){func() { panic(failure) }, runtime.Goexit} {
		var wg sync.WaitGroup
		wg.Go(func() {
			defer func() { _ = recover() }()
			_ = a.Do(expect.Patient(t), "job", func(context.Context) error {
				leave()
				return nil
			})
			t.Error("Do returned")
		})
		wg.Wait()
		b.wantFree("job")
	}
}

func oldHandleIsHarmless(t *testing.T, a, b *peer) {
	old := a.lock("job")
	a.unlock(old)
	for _, taker := range []*peer{a, b} {
		h := taker.lock("job")
		a.unlock(old)
		wantLive(t, h)
		expect.Equal(t, "token in Redis", b.status("job").Holder.Token, h.Token())
		taker.unlock(h)
	}
}

func forcedReleaseEndsTheHold(t *testing.T, a, b *peer) {
	h := a.lock("job")
	released := make(chan lock.Holder, 1)
	go func() { released <- expect.Must(b.inspector.ForceRelease(expect.Patient(t), "job")) }()
	awaitLoss(t, h)
	expect.Text(t, context.Cause(h.Context()), "by force")
	b.wantBusy("job") // while the holder winds down
	expect.Equal(t, "revoked", b.status("job").Holder.Revoked, true)
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	expect.Equal(t, "token of the released holder", expect.Event(t, released).Token, h.Token())
	b.wantFree("job")
	_, err := b.inspector.ForceRelease(expect.Patient(t), "job")
	expect.Is(t, err, lock.ErrNotHeld)
}

func holdsAreRenewed(t *testing.T, a, b *peer) {
	var later []<-chan outcome
	for _, name := range expect.Numbered("kept", 100) {
		later = append(later, a.lockLater(expect.Patient(t), name))
	}
	var holds []*lock.Hold
	for _, l := range later {
		holds = append(holds, granted(t, l))
	}
	time.Sleep(3 * short)
	for _, h := range holds {
		wantLive(t, h)
		b.wantBusy(h.Name())
	}
	expect.Nil(t, a.client.Close())
	for _, h := range holds {
		expect.Is(t, context.Cause(h.Context()), redlatch.ErrClosed)
		b.wantFree(h.Name())
	}
}
