package ratelimit_test

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

func clusterPeer(t *testing.T, cluster redistest.Cluster, config ratelimit.Config) *peer {
	t.Helper()
	return peerOn(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster[0].Addr}}), config)
}

// neighbours returns keys in the shard of key.
func neighbours(key string) []string {
	return slices.DeleteFunc(expect.Numbered("near", 200), func(other string) bool { return keyspace.ShardOf(other) != keyspace.ShardOf(key) })
}

func TestCluster(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		cluster := redistest.StartCluster(t, 2)
		a, b := clusterPeer(t, cluster, daily(5, algorithm)), clusterPeer(t, cluster, daily(5, algorithm))

		a.want("moved", 2, true, 3)
		from, to := cluster[0], cluster[1]
		if cluster.Owner(a.RedisKey("moved")) == to {
			from, to = to, from
		}
		keys := append(neighbours("moved"), "moved")
		cluster.Move(a.RedisKey("moved"), to, func() {
			expect.Equal(t, "allowed while the slot moves", rush(keys, 6, a, b), 5*len(keys)-2)
			expect.Nil(t, a.Reset(t.Context(), "moved"))
		})
		expect.Equal(t, "allowed after the move", rush(keys, 6, a, b), 5)
		lifeCycle(t, a, b)

		lost := map[string]bool{}
		for _, key := range expect.Numbered("user", 12) {
			if keyspace.ShardOf(key) != keyspace.ShardOf("moved") {
				lost[key] = cluster.Owner(a.RedisKey(key)) == from
			}
		}
		to.Do("CONFIG", "SET", "cluster-node-timeout", "600000") // or it would soon stop serving too
		from.Kill()
		for key, local := range lost {
			expect.Equal(t, key+" is decided locally", a.peek(key).Local, local)
		}
		expect.Equal(t, "warnings", a.log.Count(outageLine), 1)
	})
}

func TestPlainClientOfAServerThatEnforcesSlots(t *testing.T) {
	t.Parallel()
	addr := redistest.StartCluster(t, 1)[0].Addr
	lifeCycle(t, newPeer(t, addr, daily(5, ratelimit.GCRA)), newPeer(t, addr, daily(5, ratelimit.GCRA)))
}

func TestScriptFlushCostsNoPermit(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, daily(3, ratelimit.GCRA))
	for left := 2; left >= 0; left-- {
		server.Do("SCRIPT", "FLUSH")
		p.want("k", 1, true, left)
	}
}
