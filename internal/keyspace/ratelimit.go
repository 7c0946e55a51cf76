package keyspace

import (
	"net/url"
	"strconv"
)

// Buckets returns, for each shard, the start of the keys of a GCRA limiter. The name is escaped, so the first colon after
// it starts the limited key.
func (s Space) Buckets(name string) Keys { return s.limits("gcra:" + url.QueryEscape(name)) }

// Windows is Buckets for a strict window of that many microseconds.
func (s Space) Windows(name string, micros int64) Keys {
	return s.limits("window:" + strconv.FormatInt(micros, 10) + ":" + url.QueryEscape(name))
}

func (s Space) limits(limiter string) (starts Keys) {
	for shard := range starts {
		starts[shard] = string(s) + ":{" + tags[shard] + "}:limit:" + limiter + ":"
	}
	return starts
}
