package keyspace

import "net/url"

// Bloom returns the shards of a Bloom filter. The name is escaped, so that it holds no colon and no brace.
func (s Space) Bloom(name string) Keys {
	var keys Keys
	for shard, tag := range tags {
		keys[shard] = string(s) + ":{" + tag + "}:bloom:" + url.QueryEscape(name)
	}
	return keys
}
