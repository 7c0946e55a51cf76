package bloom

import (
	"context"
	"sync/atomic"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/keyspace"
)

const (
	// jobKeys is how many keys of one call are queued at a time, so that a long list does not hold up other callers.
	jobKeys = 1024
	// pieceKeys bounds how far the last piece can take a batch past its weight.
	pieceKeys = 32
)

// operation is what batch.lua does with a shard's probes.
type operation struct {
	name   string
	weight int // of one key
}

var opTest, opAdd = &operation{"test", 1}, &operation{"add", 3}

// job is some keys of one call, whose caller waits for all its pieces.
type job struct {
	ctx       context.Context
	store     *store
	operation *operation
	answers   []bool // each piece writes its own
	pending   atomic.Int32
	done      chan error // takes the first failure, or nil from the last piece
}

// piece is some keys of a job that fall in one shard.
type piece struct {
	job     *job
	probes  []byte
	indexes []int // of the keys in the job
	resent  bool
}

// submit does an operation on keys. The answers mean something only for opTest.
func (s *store) submit(ctx context.Context, op *operation, keys []string) ([]bool, error) {
	answers := make([]bool, len(keys))
	for first := 0; first < len(keys); first += jobKeys {
		end := min(first+jobKeys, len(keys))
		j := &job{ctx: ctx, store: s, operation: op, answers: answers[first:end], done: make(chan error, 1)}
		if err := j.run(keys[first:end]); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

func (j *job) run(keys []string) error {
	if err := j.store.engine.refusal(j.ctx); err != nil {
		return err
	}
	j.pending.Store(1) // so that no piece is the last before all are queued
	var filling [keyspace.Shards]*piece
	for i, key := range keys {
		shard, probe, err := locate(key)
		if err != nil {
			return err
		}
		if filling[shard] == nil {
			filling[shard] = &piece{job: j}
			j.pending.Add(1)
		}
		p := filling[shard]
		p.probes, p.indexes = append(p.probes, probe[:]...), append(p.indexes, i)
		if len(p.indexes) == pieceKeys {
			p.queue(shard)
			filling[shard] = nil
		}
	}
	for shard, p := range filling {
		if p != nil {
			p.queue(shard)
		}
	}
	j.finishOne(nil)

	select {
	case err := <-j.done:
		return err
	case <-j.ctx.Done():
		return j.ctx.Err()
	case <-j.store.engine.closed:
		return redlatch.ErrClosed
	}
}

// refusal returns why a call must not go on, or nil.
func (e *engine) refusal(ctx context.Context) error {
	select {
	case <-e.closed:
		return redlatch.ErrClosed
	default:
		return ctx.Err()
	}
}

func (p *piece) queue(shard int) {
	p.job.store.engine.batcher.Add(p, shard, batch.Bulk, len(p.indexes)*p.job.operation.weight)
}

// finishOne records the outcome of a piece. A failed one stays pending, so that success is never reported after it.
func (j *job) finishOne(err error) {
	if err != nil || j.pending.Add(-1) == 0 {
		select {
		case j.done <- err:
		default:
		}
	}
}
