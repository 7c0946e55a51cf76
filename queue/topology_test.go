package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

func TestClusterAndAMovingSlot(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	join := func() *peer {
		return peerOn(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster[0].Addr, cluster[1].Addr}}), steady)
	}
	a, b := join(), join()
	lifeCycle(t, a, b)

	a.add("before")
	s := a.workByTurns()
	running := s.next("before", 1)
	from, to := cluster[0], cluster[1]
	if cluster.Owner(keys.Jobs) == to {
		from, to = to, from
	}
	cluster.Move(keys.Jobs, to, func() {
		results := make(chan error, 2)
		go func() {
			_, err := b.Enqueue(expect.Patient(t), "during", "payload of during")
			results <- err
		}()
		go func() {
			_, err := b.Stats(expect.Patient(t))
			results <- err
		}()
		running.result <- nil
		redistest.Eventually(t, "calls have been turned away often", func() bool {
			refusals := func(node *redistest.Server) (count int) {
				_, _ = fmt.Sscanf(node.Info("errorstat_TRYAGAIN"), "count=%d", &count)
				return count
			}
			return refusals(from)+refusals(to) > 30
		})
		from.Do("MIGRATE", "127.0.0.1", to.Port(), "", "0", "10000", "KEYS", keys.State, keys.Due)
		expect.Nil(t, expect.Event(t, results))
		expect.Nil(t, expect.Event(t, results))
		s.next("during", 1).result <- queue.Permanent(errFailed)
		b.await(queue.Stats{Dead: 1})
	})
	expect.Equal(t, "added again", b.offer("before", "during"), 0)
	expect.Equal(t, "warnings", a.log.Count("cannot reach"), 0)
}

func TestFailoverKeepsWhatTheReplicaHad(t *testing.T) {
	t.Parallel()
	a, _, proxy, server := pair(t, steady)
	replica := redistest.StartReplica(t, server.Addr)
	a.add("a")
	s := a.workByTurns()
	s.next("a", 1).result <- errFailed
	running := s.next("a", 2)
	server.AwaitReplica(replica)
	server.Kill()
	proxy.Redirect(replica.Addr)
	running.result <- errFailed
	redistest.Eventually(t, "the worker has met the replica", func() bool { return replica.Info("errorstat_READONLY") != "" })
	replica.Do("REPLICAOF", "NO", "ONE")
	s.next("a", 3).result <- nil
	a.await(queue.Stats{})
}

func TestEmbeddedServer(t *testing.T) {
	t.Parallel()
	server := expect.Must(embedded.Start())
	t.Cleanup(server.Close)
	options := func() *redis.Options { return expect.Must(redis.ParseURL(server.URL())) }
	b := peerOn(t, redis.NewClient(options()), steady)
	lifeCycle(t, peerOn(t, redis.NewClient(options()), steady), b)

	proxy, proxied := redistest.NewProxy(t, options().Addr), options()
	proxied.Addr = proxy.Addr
	b.add("taken over")
	s := peerOn(t, redis.NewClient(proxied), with(brisk, func(c *queue.Config) { c.Grace = time.Millisecond })).workByTurns()
	s.next("taken over", 1).result <- errFailed
	s.next("taken over", 2)
	proxy.Cut()
	b.workByTurns().next("taken over", 3).result <- nil
	b.await(queue.Stats{})
}
