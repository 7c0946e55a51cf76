package lock_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func clusterPeer(t *testing.T, cluster redistest.Cluster, lease time.Duration) *peer {
	t.Helper()
	var addrs []string
	for _, node := range cluster {
		addrs = append(addrs, node.Addr)
	}
	return peerOn(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}), lease)
}

func TestReshardingCostsNoHoldAndNoPause(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a, b := clusterPeer(t, cluster, lossLease).fresh(), clusterPeer(t, cluster, lossLease)
	cluster[1].AwaitAge()
	h := a.lock("job")
	table, to := tableOf(t, a, "job"), cluster[0]
	if cluster.Owner(table) == to {
		to = cluster[1]
	}
	cluster.Move(table, to, func() {
		time.Sleep(lossLease)
		b.wantBusy("job")
	})
	b.wantBusy("job")
	wantLive(t, h)
	a.unlock(h)
	b.wantFree("job")
	expect.Equal(t, "log entries", a.log.Count("\n")+b.log.Count("\n"), 0)
}

func TestTablesSpreadEvenlyOverACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 4)
	clusterPeer(t, cluster, long).fresh()
	for _, node := range cluster {
		expect.Equal(t, "tables on a node", node.Do("DBSIZE"), "4")
	}
}

func TestHungClusterNodeHoldsUpOnlyItsOwnLocks(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a := clusterPeer(t, cluster, lossLease).fresh()
	var healthy, hung []*lock.Hold
	for _, name := range expect.Numbered("job", 20) {
		if h := a.lock(name); cluster.Owner(tableOf(t, a, name)) == cluster[0] {
			healthy = append(healthy, h)
		} else {
			hung = append(hung, h)
		}
	}
	cluster[1].Do("CLIENT", "PAUSE", "60000", "WRITE")
	awaitLoss(t, hung[0])
	time.Sleep(lossLease)
	for _, h := range healthy {
		wantLive(t, h)
		a.unlock(h)
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a, b := clusterPeer(t, cluster, lossLease).fresh(), clusterPeer(t, cluster, lossLease)
	a.lock("job")
	primary := cluster.Owner(tableOf(t, a, "job"))
	replica := cluster.AddReplica(primary)
	followFailover(t, a, b, primary, replica, func() { replica.Do("CLUSTER", "FAILOVER", "TAKEOVER") })
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary.Addr)
	sentinel := redistest.StartSentinel(t, primary)
	redistest.Eventually(t, "Sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.Do("SENTINEL", "REPLICAS", "main"), "master-link-status:ok")
	})
	connect := func() *peer {
		return peerOn(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}}), lossLease)
	}
	a, b := connect().fresh(), connect()
	a.lock("job")
	followFailover(t, a, b, primary, replica, func() {})
}

// followFailover kills the primary on which a holds "job", and a's client with it. b waits, and must get in.
func followFailover(t *testing.T, a, b *peer, primary, replica *redistest.Server, promote func()) {
	t.Helper()
	token := b.status("job").Holder.Token
	later := b.lockLater(expect.Within(t, 2*redistest.Patience), "job")
	b.awaitWaiters("job", 1)
	b.wantBusy("job")
	primary.AwaitReplica(replica)
	primary.Kill()
	_ = a.client.Redis().Close()
	promote()
	wantHigher(t, granted(t, later).Token(), token)
	if b.log.Count("this server was promoted") == 0 {
		t.Fatal("the promotion was not logged")
	}
}

func TestReplicaIsUnavailableEvenIfWritable(t *testing.T) {
	t.Parallel()
	_, _, _, server := pair(t, long)
	replica := redistest.StartReplica(t, server.Addr, "replica-read-only no")
	_, err := newPeer(t, replica.Addr, long).TryLock(expect.Patient(t), "job")
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Text(t, err, "connect to the primary")
}
