package cache_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
)

func clusterPeer(t *testing.T, cluster redistest.Cluster, c config) *peer {
	t.Helper()
	// Reads would go to replicas if the cache let them.
	return peerOn(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster[0].Addr}, ReadOnly: true}), c)
}

func TestContractOnCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3)
	replica := cluster.AddReplica(cluster[0])
	checkContract(t, clusterPeer(t, cluster, contractConfig(false)), clusterPeer(t, cluster, contractConfig(false)))
	tagsVoidTheirValues(t, clusterPeer(t, cluster, contractConfig(true)), clusterPeer(t, cluster, contractConfig(true)))
	expect.Equal(t, "reads on the replica", replica.Number("cmdstat_mget"), 0)
}

func TestPlainClientOnAServerThatEnforcesSlots(t *testing.T) {
	t.Parallel()
	node := redistest.StartCluster(t, 1)[0]
	a, b := newPeer(t, node.Addr, contractConfig(false)), newPeer(t, node.Addr, contractConfig(false))
	getManyLoadsOnce(t, a, b)
	clearVoidsAll(t, a, b)
}

func TestSlotMigrationStopsNothingAndKeepsTheValues(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a, b := clusterPeer(t, cluster, config{}), clusterPeer(t, cluster, config{DisableLocal: true})
	var keys []string // of one shard, which is not the roster's
	for _, key := range expect.Numbered("k", 200) {
		if keyspace.ShardOf(key) == (keyspace.ShardOf("user")+1)%keyspace.Shards {
			keys = append(keys, key)
		}
	}
	db, kept, changed, loading := filled(keys, "1"), keys[0], keys[1], keys[2]
	hash, keptKey := cache.LeaseOf(a.Cache, kept)
	_, changedKey := cache.LeaseOf(a.Cache, changed)
	cluster[0].AwaitAge()
	cluster[1].AwaitAge()
	a.wantInMemory(db, kept, "1")
	a.wantInMemory(db, changed, "1")
	paused, resume := a.startPaused(loading, db.load)

	from, to := cluster.Owner(hash), cluster[0]
	if from == to {
		to = cluster[1]
	}
	cluster.Move(hash, to, func() {
		b.update(db, changed, "2")
		b.update(db, loading, "2")
		a.want(db, changed, "2")
		b.want(db, keys[3], "1")
		expect.Equal(t, "the old entry exists", from.Do("CLUSTER", "COUNTKEYSINSLOT", from.Do("CLUSTER", "KEYSLOT", changedKey)), "1")
		from.Do("MIGRATE", "127.0.0.1", to.Port(), keptKey, "0", "10000")
	})
	resume()
	wantResult(t, expect.Event(t, paused), "1")
	b.want(db, loading, "2")
	b.wantCached(kept, "1")
	expect.Equal(t, "lines logged", a.log.Count("\n")+b.log.Count("\n"), 0)
}

func TestDeadNodeCostsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	for _, node := range cluster {
		node.Do("CONFIG", "SET", "cluster-require-full-coverage", "no", "cluster-node-timeout", "600000")
	}
	p, keys := clusterPeer(t, cluster, config{DisableLocal: true}), expect.Numbered("k", 50)
	member := clusterPeer(t, cluster, config{})
	if cluster.Owner(cache.RosterOf(p.Cache)) != cluster[0] {
		slices.Reverse(cluster)
	}
	db := filled(keys, "1")
	expect.Must(p.GetMany(expect.Patient(t), keys, db.loadMany))
	survivors := strings.Fields(strings.Trim(cluster[0].Do("KEYS", "*:user:k*"), "[]"))
	lost := strings.TrimPrefix(cluster[1].Admin.Keys(t.Context(), "*:user:k*").Val()[0][len("test:{tag}"):], ":cache:user:")
	member.wantInMemory(db, lost, "1")
	cluster[1].Kill()

	expect.Equal(t, "values", len(expect.Must(p.GetMany(expect.Patient(t), keys, db.loadMany))), len(keys))
	for _, redisKey := range survivors {
		expect.Equal(t, "loads of "+redisKey, db.readsOf(redisKey[strings.LastIndex(redisKey, ":")+1:]), 1)
	}
	expect.Equal(t, "keys that bypassed Redis", int(p.Stats().Bypassed), len(keys)-len(survivors))

	db.set(lost, "2")
	expect.Is(t, p.Invalidate(expect.Patient(t), lost), redlatch.ErrUnavailable)
	redistest.Eventually(t, "the member has been told all the same", func() bool {
		return expect.Must(member.Get(expect.Patient(t), lost, db.load)) == "2"
	})
}
