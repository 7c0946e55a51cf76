// Package keyspace builds the name of every key and channel.
package keyspace

import "github.com/zeebo/xxh3"

// Shards is the number of parts that a feature's state is spread over. It is part of the stored format.
const Shards = 16

// tags are hash tags. Each falls in the middle of one sixteenth of the Cluster slots.
var tags = [Shards]string{
	"giq", "mws", "kld", "arf", "dni", "eoi", "rvn", "acd",
	"gxm", "eow", "rvp", "acz", "gio", "fho", "ceb", "arx",
}

// Keys holds one key for each shard.
type Keys [Shards]string

// ShardOf returns the shard that a name lives in. The hash is part of the stored format.
func ShardOf(name string) int {
	return ShardOfHash(xxh3.HashString(name))
}

// ShardOfHash is ShardOf for a name whose XXH3 hash is at hand.
func ShardOfHash(hash uint64) int { return int(hash % Shards) }

// Space is a prefix, which must hold no braces.
type Space string

// Locks returns the lock tables.
func (s Space) Locks() Keys {
	var keys Keys
	for shard, tag := range tags {
		keys[shard] = string(s) + ":{" + tag + "}:locks"
	}
	return keys
}

// Inbox returns the channel on which one client hears about its locks.
func (s Space) Inbox(client string) string {
	return string(s) + ":inbox:" + client
}
