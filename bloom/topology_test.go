package bloom_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func clusterPeer(t *testing.T, cluster redistest.Cluster, maxLease time.Duration) *peer {
	t.Helper()
	var addrs []string
	for _, node := range cluster {
		addrs = append(addrs, node.Addr)
	}
	return peerOn(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}), maxLease)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	lifeCycle(t, clusterPeer(t, cluster, long), clusterPeer(t, cluster, long))
	for _, node := range cluster {
		expect.Equal(t, "shards on a node", node.Do("DBSIZE"), "8")
	}
}

func TestPlainClientOfAServerThatEnforcesSlots(t *testing.T) {
	t.Parallel()
	addr := redistest.StartCluster(t, 1)[0].Addr
	lifeCycle(t, newPeer(t, addr, long), newPeer(t, addr, long))
}

func TestSlotMoveCausesNoErrorAndNoDoubt(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a, b := clusterPeer(t, cluster, redistest.LossLease), clusterPeer(t, cluster, redistest.LossLease)
	a.rebuild(members)

	// The filter was built before its new server was a lease old, and is idle, so only tending can vouch for it.
	key, from, to := shardKeys[0], cluster[0], cluster[1]
	to.AwaitAge()
	aged := expect.Must(to.Admin.Time(t.Context()).Result()).Add(time.Second)
	redistest.Eventually(t, "the shard's clock has moved on", func() bool {
		return expect.Must(strconv.ParseInt(strings.Fields(from.Do("HGET", key, "epoch"))[3], 10, 64)) > aged.UnixMicro()
	})

	cluster.Move(key, to, func() {
		// A second filter puts a key of the same slot, which neither node has, into the same batches.
		stop := keepBusy(a.with("unbuilt", roomy))
		defer stop()
		a.add(later)
		for range 5 {
			a.wantWorking(members, later)
		}
		b.rebuild(members, later)
	})
	a.wantWorking(members, later)
	expect.Equal(t, "warnings", a.log.Count("filter=user")+b.log.Count("\n"), 0)
}

func TestFirstReplicaCausesNoDoubtAndAnswersNothing(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	replica := redistest.StartReplica(t, server.Addr)
	a.wantWorking(members)

	answers, err := newPeer(t, replica.Addr, long).MayContainMany(expect.Patient(t), strangers)
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Equal(t, `some key is "absent"`, slices.Contains(answers, false), false)
}
