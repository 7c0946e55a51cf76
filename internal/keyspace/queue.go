package keyspace

import "net/url"

// Queue is the keys of one queue, which share a hash tag.
type Queue struct {
	// Shard is the one whose tag they have.
	Shard int
	// Jobs is the stream, State the hash of ids, errors and workers, and Due the sorted set of jobs that wait for a time.
	Jobs, State, Due string
}

// Queue returns the keys of the named queue. The name is escaped, so that it holds no colon and no brace.
func (s Space) Queue(name string) Queue {
	shard := ShardOf(name)
	stem := s.Queues()[shard] + url.QueryEscape(name)
	return Queue{Shard: shard, Jobs: stem + ":jobs", State: stem + ":state", Due: stem + ":due"}
}

// Queues returns how the keys of the queues in each shard begin.
func (s Space) Queues() (stems Keys) {
	for shard := range stems {
		stems[shard] = string(s) + ":{" + tags[shard] + "}:queue:"
	}
	return stems
}

// QueueHints returns the channel that carries the names of queues with work for their idle workers.
func (s Space) QueueHints() string { return string(s) + ":queues" }
