package redistest

import "time"

// LossLease leaves a forgotten holder live for well over the time that a Loss takes.
const LossLease = 3 * time.Second

// AwaitAge waits until the server's uptime alone is no reason for a client with a MaxLease of LossLease to suspect it.
func (s *Server) AwaitAge() {
	s.t.Helper()
	Eventually(s.t, "the server is older than a lease", func() bool {
		return time.Duration(s.Number("uptime_in_seconds")-1)*time.Second > LossLease
	})
}

// A Loss prepares a server before a write, and returns what makes Redis forget the write, and where Redis then is.
type Loss func(t T, server *Server) (strike func() (addr string))

// Losses are the ways in which Redis forgets what it has acknowledged.
var Losses = map[string]Loss{
	"empty restart": func(_ T, server *Server) func() string {
		return func() string {
			server.Restart()
			return server.Addr
		}
	},
	"restart from an old snapshot": func(_ T, server *Server) func() string {
		server.Do("SAVE")
		return func() string {
			server.Restart()
			return server.Addr
		}
	},
	"promoted replica that missed the write": func(t T, server *Server) func() string {
		replica := laggingReplica(t, server)
		return func() string {
			server.Kill()
			replica.Do("REPLICAOF", "NO", "ONE")
			return replica.Addr
		}
	},
	"promoted replica that never synced, and has one of its own": func(t T, server *Server) func() string {
		replica := Start(t, "replicaof 127.0.0.1 "+ReservePort(t))
		replica.AwaitAge()
		return func() string {
			server.Kill()
			replica.Do("REPLICAOF", "NO", "ONE")
			StartReplica(t, replica.Addr) // which clears master_replid2
			return replica.Addr
		}
	},
	"failback to the same process": func(t T, server *Server) func() string {
		replica := laggingReplica(t, server)
		return func() string {
			replica.Do("REPLICAOF", "NO", "ONE")
			server.Follow(replica.Addr)
			server.Do("REPLICAOF", "NO", "ONE")
			return server.Addr
		}
	},
	"eviction": func(t T, server *Server) func() string {
		server.AwaitAge()
		return func() string {
			server.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", "1")
			Eventually(t, "every key is evicted", func() bool { return server.Do("DBSIZE") == "0" })
			server.Do("CONFIG", "SET", "maxmemory", "0")
			return server.Addr
		}
	},
}

// laggingReplica returns a replica that has all so far, and gets nothing more.
func laggingReplica(t T, primary *Server) *Server {
	t.Helper()
	link := NewProxy(t, primary.Addr)
	replica := StartReplica(t, link.Addr)
	replica.AwaitAge()
	primary.AwaitReplica(replica)
	link.Cut()
	return replica
}
