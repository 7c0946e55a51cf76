package bloom

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// rowLength is the number of strings that a script replies for one shard.
const rowLength = 4

var allShards = func() (shards []int) {
	for shard := range keyspace.Shards {
		shards = append(shards, shard)
	}
	return shards
}()

// store is one filter's keys in Redis, and what the client has seen of them.
type store struct {
	engine    *engine
	name      string
	keys      keyspace.Keys
	witnesses [keyspace.Shards]epoch.Witness
	doubted   atomic.Uint32                 // a bit for each shard that has failed a look-up, and not been ready since
	cleaning  atomic.Pointer[chan struct{}] // closed once the last rebuild has cleared up
}

// row is a script's reply for one shard.
type row struct {
	ready  bool
	result string
}

// read takes note of one shard's part of a reply.
func (s *store) read(shard int, texts []string) (row, error) {
	if len(texts) != rowLength {
		return row{}, errReply
	}
	state, infoDenied := texts[0], texts[2] == "1"
	clock, err := strconv.ParseInt(texts[1], 10, 64)
	if err != nil {
		return row{}, errReply
	}
	if state == "foreign" {
		return row{}, errForeign
	}
	if infoDenied {
		s.engine.client.WarnOnce(epoch.BlindWarning)
	}
	s.witnesses[shard].Saw(clock)
	r := row{ready: state == "ready", result: texts[3]}
	if r.ready && s.doubted.Load() != 0 {
		s.doubted.And(^uint32(1 << shard))
	}
	return r, nil
}

// noteDoubt logs the first look-up that a filter cannot answer, and no more until it has been whole again.
func (s *store) noteDoubt(shard int) {
	if s.doubted.Or(1<<shard) == 0 {
		settings := s.engine.client.Settings()
		settings.Logger.Warn("redlatch: a Bloom filter answers \"maybe\", as it was never built or Redis may have lost part of it; "+
			"call Rebuild", "filter", s.name, "prefix", string(settings.Keys))
	}
}

// call starts a call of a script that begins with single.lua.
func (s *store) call(of *script.Script, shard, room int) *script.Call {
	return of.Call(s.keys[shard:shard+1], 2+room).Ref(&s.engine.maxLease).Int(s.witnesses[shard].Seen())
}

// errand is work outside any batch, with a script call for each shard.
type errand struct {
	shards   []int
	call     func(shard int) *script.Call
	outcome  func(shard int, r row) (again bool, err error)
	noResend bool
}

// visit runs an errand until each shard is done or has failed, and returns the first failure.
func (s *store) visit(ctx context.Context, e errand) (failure error) {
	var resent [keyspace.Shards]bool
	for shards := e.shards; len(shards) > 0; {
		calls := make([]*script.Call, len(shards))
		for i, shard := range shards {
			calls[i] = e.call(shard)
		}
		if err := s.engine.client.Run(ctx, calls...); err != nil {
			return err
		}
		var unfinished []int
		for i, shard := range shards {
			again, err := s.settle(e, shard, calls[i])
			resent[shard] = script.ReplyLost(err) && !resent[shard] && !e.noResend
			if again || resent[shard] {
				unfinished = append(unfinished, shard)
			} else if failure == nil {
				failure = err
			}
		}
		shards = unfinished
	}
	return failure
}

func (s *store) settle(e errand, shard int, call *script.Call) (again bool, err error) {
	texts, err := call.Texts()
	if err != nil {
		return false, err
	}
	r, err := s.read(shard, texts)
	if err != nil {
		return false, err
	}
	return e.outcome(shard, r)
}
