package lock_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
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

func backEndOf(dial func() redis.UniversalClient) locktest.BackEnd {
	return locktest.BackEnd{Open: func(t *testing.T) locktest.Process {
		client := peerOn(t, dial(), locktest.Lease).client
		return locktest.Process{Locker: func(config lock.Config) (*lock.Locker, error) { return lock.New(client, config) }, Close: client.Close}
	}}
}

// checkInspector is the part of the contract that only lock tables have.
func checkInspector(t *testing.T, a, b *peer) {
	t.Helper()
	anyNameIsListed(t, a, b)
	forcedReleaseEndsTheHold(t, a, b)
}

// in returns the same peer for a subtest.
func (p *peer) in(t *testing.T) *peer {
	other := *p
	other.t = t
	return &other
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, start := range backEnds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dial := start(t)
			checkInspector(t, peerOn(t, dial(), locktest.Lease).fresh(), peerOn(t, dial(), locktest.Lease))
			locktest.Run(t, backEndOf(dial))
		})
	}
}

func anyNameIsListed(t *testing.T, a, b *peer) {
	holds, waiting := map[string]*lock.Hold{}, map[string]<-chan outcome{}
	for _, name := range locktest.AwkwardNames {
		holds[name] = expect.Must(a.TryLock(expect.Patient(t), name))
		waiting[name] = b.lockLater(expect.Patient(t), name)
		a.awaitWaiters(name, 1)
	}
	listed := expect.Must(b.inspector.List(expect.Patient(t)))
	expect.Equal(t, "locks listed", len(listed), len(holds))
	for _, status := range listed {
		expect.Equal(t, "token", status.Holder.Token, holds[status.Name].Token())
		expect.Equal(t, "waiters", len(status.Waiters), 1)
	}
	for _, h := range holds {
		a.unlock(h)
	}
	for _, later := range waiting {
		b.unlock(granted(t, later))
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
