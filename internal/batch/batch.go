// Package batch sends the work that queues up during one request as the next one. There is no timer: a lone item goes at
// once.
package batch

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// Priority orders the items that wait for a request.
type Priority uint8

// Urgent items go before all Bulk ones, and have requests kept free for them while others hang.
const (
	Bulk Priority = iota + 1
	Urgent
)

// Group is the items of one shard in one batch: urgent ones first, otherwise in the order they were added.
type Group[T any] struct {
	Shard int
	Items []T
}

// Encoder turns groups into one script call, just before it is sent, and must not keep them. finish is called once the
// call has an outcome. A nil call sends nothing.
type Encoder[T any] func(groups []Group[T]) (call *script.Call, finish func())

// Batcher batches the items of one script. On one server a batch is one call. Where a script may touch only one slot,
// it is a pipeline with a call for each shard.
type Batcher[T any] struct {
	client *core.Client
	keys   keyspace.Keys
	encode Encoder[T]
	// eagerWeight, if set, is a weight of waiting items that is also worth a request beside those in flight.
	eagerWeight int

	oneSlot atomic.Bool
	// Each Cluster node gets a lane, so that a hung node holds up only its own shards.
	lanes  [keyspace.Shards]lane[T]
	laneOf [keyspace.Shards]atomic.Int32
}

// New returns a batcher for state that lives in keys.
func New[T any](client *core.Client, keys keyspace.Keys, encode Encoder[T]) *Batcher[T] {
	b := &Batcher[T]{client: client, keys: keys, encode: encode}
	b.oneSlot.Store(!client.Settings().OneServer())
	for i := range b.lanes {
		b.lanes[i].batcher = b
	}
	return b
}

// Eager makes items that weigh this much together go without waiting for the requests in flight. It is for work that keeps
// the client as busy as the server, so that the two overlap. Call it before Add.
func (b *Batcher[T]) Eager(weight int) *Batcher[T] {
	b.eagerWeight = weight
	return b
}

// Add queues an item and never blocks. weight is its cost to the server, where the cheapest item weighs 1.
func (b *Batcher[T]) Add(item T, shard int, priority Priority, weight int) {
	b.lanes[b.laneOf[shard].Load()].add(entry[T]{item, int32(shard), int32(weight)}, priority)
}

// send makes one request.
func (b *Batcher[T]) send(ctx context.Context, groups []Group[T]) {
	perCall := len(groups)
	if b.oneSlot.Load() {
		perCall = 1
	}
	calls, finishers := make([]*script.Call, 0, keyspace.Shards), make([]func(), 0, keyspace.Shards)
	for ; len(groups) > 0; groups = groups[perCall:] {
		if call, finish := b.encode(groups[:perCall]); call != nil {
			calls, finishers = append(calls, call), append(finishers, finish)
		}
	}
	if len(calls) == 0 {
		return
	}
	script.Run(ctx, b.client.Settings().Redis, calls...)
	// Some servers behind a plain client enforce slots. The error is transient, and what is sent again goes split.
	if perCall > 1 && script.HasCode(calls[0].Err(), "CROSSSLOT") {
		b.oneSlot.Store(true)
	}
	for _, finish := range finishers {
		finish()
	}
}

// reroute gives each shard the lane of the first shard on its Cluster node. Lanes only group the work: go-redis still
// routes each call, so a stale answer costs nothing but time.
func (b *Batcher[T]) reroute(ctx context.Context) {
	cluster, ok := b.client.Settings().Redis.(*redis.ClusterClient)
	if !ok {
		return
	}
	var nodes [keyspace.Shards]*redis.Client
	for shard, key := range b.keys {
		node, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return
		}
		nodes[shard] = node
		first := int32(0)
		for nodes[first] != node {
			first++
		}
		b.laneOf[shard].Store(first)
	}
}
