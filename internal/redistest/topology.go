package redistest

import (
	"strconv"
	"strings"
)

// StartReplica starts a replica of the primary at addr, and waits until it has caught up.
func StartReplica(t T, addr string, config ...string) *Server {
	t.Helper()
	replica := Start(t, config...)
	replica.Follow(addr)
	return replica
}

// Follow makes s a replica of the primary at addr, and waits until it has caught up.
func (s *Server) Follow(addr string) {
	s.t.Helper()
	host, port, _ := strings.Cut(addr, ":")
	s.Do("REPLICAOF", host, port)
	Eventually(s.t, "the replica is in sync", func() bool { return s.Info("master_link_status") == "up" })
}

// AwaitReplica waits until replica has all that s has now.
func (s *Server) AwaitReplica(replica *Server) {
	s.t.Helper()
	want, _ := strconv.Atoi(s.Info("master_repl_offset"))
	Eventually(s.t, "the replica has caught up", func() bool {
		got, _ := strconv.Atoi(replica.Info("master_repl_offset"))
		return got >= want && replica.Info("master_link_status") == "up"
	})
}

// StartSentinel starts a Sentinel that alone watches primary, under the name "main".
func StartSentinel(t T, primary *Server, config ...string) *Server {
	t.Helper()
	return Start(t, append([]string{
		"sentinel monitor main 127.0.0.1 " + primary.Port() + " 1",
		"sentinel down-after-milliseconds main 2000",
		"sentinel failover-timeout main 3000",
	}, config...)...)
}

const slots = 16384

// Cluster is the primaries of a Cluster.
type Cluster []*Server

// StartCluster starts a Cluster of that many primaries, with the slots in equal ranges.
func StartCluster(t T, primaries int) Cluster {
	t.Helper()
	var cluster Cluster
	for i := range primaries {
		node := startNode(t)
		node.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/primaries), strconv.Itoa((i+1)*slots/primaries-1))
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		cluster.introduce(node)
		cluster = append(cluster, node)
	}
	for _, node := range cluster {
		node.awaitCluster(primaries)
	}
	return cluster
}

func startNode(t T) *Server {
	t.Helper()
	return Start(t, "cluster-enabled yes", "cluster-port "+ReservePort(t), "cluster-node-timeout 5000")
}

func (c Cluster) introduce(node *Server) {
	bus := node.Admin.ConfigGet(background, "cluster-port").Val()["cluster-port"]
	for _, other := range c {
		other.Do("CLUSTER", "MEET", "127.0.0.1", node.Port(), bus)
	}
}

func (s *Server) awaitCluster(nodes int) {
	s.t.Helper()
	Eventually(s.t, "the Cluster is up", func() bool {
		info := s.Do("CLUSTER", "INFO")
		return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_known_nodes:"+strconv.Itoa(nodes)) &&
			!strings.Contains(s.Do("CLUSTER", "NODES"), "handshake")
	})
}

// AddReplica starts a replica of primary.
func (c Cluster) AddReplica(primary *Server) *Server {
	primary.t.Helper()
	replica := startNode(primary.t)
	c.introduce(replica)
	replica.awaitCluster(len(c) + 1)
	replica.Do("CLUSTER", "REPLICATE", primary.Do("CLUSTER", "MYID"))
	primary.AwaitReplica(replica)
	return replica
}

// Owner returns the primary that has key.
func (c Cluster) Owner(key string) *Server {
	for _, node := range c {
		if node.Admin.Exists(background, key).Val() == 1 {
			return node
		}
	}
	c[0].t.Fatalf("no node has %q", key)
	return nil
}

// Move migrates the slot of key. midway runs after that key has moved, and before the slot's others do, while the old node
// still answers ASK.
func (c Cluster) Move(key string, to *Server, midway func()) {
	to.t.Helper()
	from, slot := c.Owner(key), to.Do("CLUSTER", "KEYSLOT", key)
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do("CLUSTER", "MYID"))
	from.Do("MIGRATE", "127.0.0.1", to.Port(), key, "0", "10000")
	midway()
	others, err := from.Admin.Do(background, "CLUSTER", "GETKEYSINSLOT", slot, 1000).StringSlice()
	from.check(err)
	for _, other := range others {
		from.Do("MIGRATE", "127.0.0.1", to.Port(), other, "0", "10000")
	}
	for _, node := range append(Cluster{to}, c...) {
		node.Do("CLUSTER", "SETSLOT", slot, "NODE", to.Do("CLUSTER", "MYID"))
	}
}
