package batch

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// Lanes bounds the lane numbers of a Scatter. Each Cluster node has a lane to itself for as long as they last.
const Lanes = keyspace.Shards

// sorting is the lane in which an item waits until its Cluster node is known. Finding that out can block, so Add cannot.
const sorting = 0

// ScatterEncoder is what a Scatter needs to know of its items.
type ScatterEncoder[T any] interface {
	// Prepare is called once for each Add, just before the item is sent. False leaves the item out.
	Prepare(item T) bool
	// Encode makes one call of items, which all go to the server of that lane. finish is called once the call has an
	// outcome, unless Redis refuses the items as a group: then each is encoded again, alone.
	Encode(lane int, items []T) (call *script.Call, finish func())
}

// Scatter batches items whose keys others have named, and so may lie in any slot. On one server a batch is one call.
// Where a script may touch only one slot, it is a pipeline with a call for each item.
type Scatter[T any] struct {
	ctx     context.Context // ends with the client's
	encoder ScatterEncoder[T]
	queues  *Batcher[scattered[T]] // for its lanes; it sends nothing itself
	cluster *redis.ClusterClient   // or nil
	oneSlot atomic.Bool

	mu     sync.Mutex
	laneOf map[string]int // by a node's address
}

type scattered[T any] struct {
	item     T
	key      string
	priority Priority
	weight   int
}

// NewScatter returns a Scatter that works until the client closes.
func NewScatter[T any](client *core.Client, encoder ScatterEncoder[T]) *Scatter[T] {
	ctx, cancel := context.WithCancel(context.Background())
	if !client.Go(func(open context.Context) { context.AfterFunc(open, cancel) }) {
		cancel()
	}
	s := &Scatter[T]{ctx: ctx, encoder: encoder, laneOf: map[string]int{}}
	s.cluster, _ = client.Settings().Redis.(*redis.ClusterClient)
	s.oneSlot.Store(!client.Settings().OneServer())
	s.queues = New(client, client.Settings().Keys.Locks(), func(groups []Group[scattered[T]]) (*script.Call, func()) {
		s.serve(groups[0].Shard, groups[0].Items)
		return nil, nil
	})
	return s
}

// Add is that of a Batcher, for an item whose call starts with key.
func (s *Scatter[T]) Add(item T, key string, priority Priority, weight int) {
	s.enter(sorting, scattered[T]{item, key, priority, weight})
}

func (s *Scatter[T]) enter(lane int, e scattered[T]) {
	s.queues.lanes[lane].add(entry[scattered[T]]{e, int32(lane), int32(e.weight)}, e.priority)
}

func (s *Scatter[T]) serve(lane int, entries []scattered[T]) {
	if s.cluster != nil && lane == sorting {
		s.sort(entries)
		return
	}
	items := make([]T, 0, len(entries))
	for _, e := range entries {
		if s.encoder.Prepare(e.item) {
			items = append(items, e.item)
		}
	}
	if len(items) > 1 && !s.oneSlot.Load() && s.sendTogether(lane, items) {
		return
	}
	calls, finishers := make([]*script.Call, len(items)), make([]func(), len(items))
	for i := range items {
		calls[i], finishers[i] = s.encoder.Encode(lane, items[i:i+1])
	}
	if len(calls) > 0 {
		script.Run(s.ctx, s.queues.client.Settings().Redis, calls...)
	}
	for _, finish := range finishers {
		finish()
	}
}

// sendTogether returns false if the script did not run because of some of its keys.
func (s *Scatter[T]) sendTogether(lane int, items []T) bool {
	call, finish := s.encoder.Encode(lane, items)
	script.Run(s.ctx, s.queues.client.Settings().Redis, call)
	switch err := call.Err(); {
	case script.HasCode(err, "CROSSSLOT"):
		s.oneSlot.Store(true)
		return false
	case script.HasCode(err, "NOPERM"):
		return false
	}
	finish()
	return true
}

// sort moves entries to the lanes of their nodes, so that a hung node holds up only its own keys.
func (s *Scatter[T]) sort(entries []scattered[T]) {
	var err error
	for _, e := range entries {
		var node *redis.Client
		if err == nil { // one failure is enough to wait for; the calls will report it
			node, err = s.cluster.MasterForKey(s.ctx, e.key)
		}
		s.enter(s.laneFor(node), e)
	}
}

func (s *Scatter[T]) laneFor(node *redis.Client) int {
	if node == nil {
		return Lanes - 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	address := node.Options().Addr
	if s.laneOf[address] == sorting {
		s.laneOf[address] = 1 + len(s.laneOf)%(Lanes-1)
	}
	return s.laneOf[address]
}
