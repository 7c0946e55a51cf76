package redistest

import "strings"

// SmallestACL is the one in docs/connecting.md, for the prefix "test".
const SmallestACL = "~test:* &test:* +eval +evalsha +time +info +exists +hget +hmget +hgetall +hset +hdel +hscan +hrandfield " +
	"+mget +set +unlink +pexpire +publish +subscribe +ping " +
	"+persist +xadd +xreadgroup +xack +xdel +xclaim +xpending +xrange +xlen +xgroup +xinfo " +
	"+zadd +zrem +zscore +zcount +zrange +zrangebyscore"

// WantGoodTenant fails the test if a client has been denied anything, or has left a key outside the prefix "test".
func (s *Server) WantGoodTenant() {
	s.t.Helper()
	denials, err := s.Admin.ACLLog(background, 100).Result()
	s.check(err)
	for _, denial := range denials {
		if !strings.HasPrefix(denial.Object, "client") { // go-redis's own handshake
			s.t.Fatalf("ACL LOG has %s", denial.Object)
		}
	}
	keys, err := s.Admin.Keys(background, "*").Result()
	s.check(err)
	for _, key := range keys {
		if !strings.HasPrefix(key, "test:") {
			s.t.Fatalf("%q is outside the prefix", key)
		}
	}
}
