package bloom

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// uploadBlocks is the most blocks in one script call.
const uploadBlocks = 256

// Rebuild replaces the filter with one of keys, sized by this Filter's Config. Look-ups and adds go on meanwhile, in any
// process, and what is added lands in the new filter too. The bits are gathered in memory: 1.3 bytes for each key of the
// capacity at a rate of 0.01.
//
// keys must list every row that was committed before the iteration started. So run the query inside the iterator, not
// before the call, and not on a replica that lags. An error from keys ends the rebuild, and is returned wrapped.
//
// If another rebuild is running, the error is ErrRebuilding. After any error the filter answers as rightly as before.
func (f *Filter) Rebuild(ctx context.Context, keys iter.Seq2[string, error]) error {
	if keys == nil {
		return errors.New("bloom: Rebuild got a nil iterator; to empty the filter, pass one that yields nothing")
	}
	r := &rebuild{store: f.store, layout: f.layout, id: rand.Text()}
	// A cancelled rebuild of this client may still be giving its shards back.
	r.awaitCleaning(ctx)
	if err := r.engine.refusal(ctx); err != nil {
		return err
	}
	defer r.finish(ctx)

	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := r.run(working, stop, keys)
	if err != nil && ctx.Err() == nil && working.Err() != nil {
		return context.Cause(working)
	}
	return err
}

// rebuild is one call of Rebuild. lua/rebuild.lua has the other half of each step.
type rebuild struct {
	*store
	layout layout
	id     string
}

func (r *rebuild) run(ctx context.Context, stop context.CancelCauseFunc, keys iter.Seq2[string, error]) error {
	// Rivals meet at the first shard, so that one of them gets all the others.
	for _, shards := range [][]int{allShards[:1], allShards[1:]} {
		if err := r.visit(ctx, errand{shards: shards, call: r.begin, outcome: stepOutcome, noResend: true}); err != nil {
			return err
		}
	}
	r.engine.client.Go(func(open context.Context) {
		defer context.AfterFunc(open, func() { stop(redlatch.ErrClosed) })()
		r.engine.everyBeat(ctx, func(ctx context.Context) {
			// Other errors may pass, and the rebuild is sound for as long as no shard has dropped it.
			if err := r.onAll(ctx, "renew"); errors.Is(err, errInterrupted) {
				stop(err)
			}
		})
	})

	bits, err := r.gather(ctx, keys)
	if err != nil {
		return err
	}
	if err := r.upload(ctx, bits); err != nil {
		return err
	}
	return r.onAll(ctx, "publish")
}

func (r *rebuild) step(name string, shard, room int) *script.Call {
	return r.call(rebuildScript, shard, 2+room).Text(name).Ref(&r.id)
}

func (r *rebuild) begin(shard int) *script.Call {
	l := r.layout
	return r.step("begin", shard, 2).Int(r.engine.lease.Microseconds()).
		Text(fmt.Sprintf("%d %d %s %d %g", l.blocks, l.hashes, r.id, l.Capacity, l.FalsePositiveRate))
}

// onAll takes every shard through a step that needs no argument but the lease.
func (r *rebuild) onAll(ctx context.Context, step string) error {
	return r.visit(ctx, errand{
		shards:  allShards,
		call:    func(shard int) *script.Call { return r.step(step, shard, 1).Int(r.engine.lease.Microseconds()) },
		outcome: stepOutcome,
	})
}

func stepOutcome(_ int, r row) (again bool, err error) {
	switch r.result {
	case "done", "more":
		return r.result == "more", nil
	case "taken":
		return false, ErrRebuilding
	case "gone":
		return false, errInterrupted
	}
	return false, errReply
}

// gather returns the blocks of each shard.
func (r *rebuild) gather(ctx context.Context, keys iter.Seq2[string, error]) (*[keyspace.Shards][]byte, error) {
	var bits [keyspace.Shards][]byte
	for shard := range bits {
		bits[shard] = make([]byte, r.layout.blocks*blockBytes)
	}
	for key, err := range keys {
		if err != nil {
			return nil, fmt.Errorf("bloom: list the keys: %w", err)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		shard, probe, err := locate(key)
		if err != nil {
			return nil, err
		}
		probe.set(bits[shard], r.layout)
	}
	return &bits, nil
}

func (r *rebuild) upload(ctx context.Context, bits *[keyspace.Shards][]byte) error {
	var stored, lastTaken [keyspace.Shards]int
	return r.visit(ctx, errand{
		shards: allShards,
		call: func(shard int) *script.Call {
			// Redis takes fewer blocks where adds have been, so the offer follows what it took last.
			first := stored[shard]
			count := min(2*lastTaken[shard]+16, uploadBlocks, r.layout.blocks-first)
			call := r.step("upload", shard, 1+count).Int(int64(first))
			for block := first; block < first+count; block++ {
				call.Text(string(bits[shard][block*blockBytes:][:blockBytes]))
			}
			return call
		},
		outcome: func(shard int, reply row) (bool, error) {
			taken, err := strconv.Atoi(reply.result)
			if err != nil {
				return false, errInterrupted
			}
			stored[shard], lastTaken[shard] = stored[shard]+taken, taken
			return stored[shard] < r.layout.blocks, nil
		},
	})
}

// finish gives the shards back and frees the unused blocks, in the background once ctx has ended.
func (r *rebuild) finish(ctx context.Context) {
	done := make(chan struct{})
	r.cleaning.Store(&done)
	r.engine.client.Go(func(open context.Context) {
		defer close(done)
		_ = r.onAll(open, "finish") // what this leaves, tending removes once the lease has run out
	})
	r.awaitCleaning(ctx)
}

func (r *rebuild) awaitCleaning(ctx context.Context) {
	if done := r.cleaning.Load(); done != nil {
		select {
		case <-*done:
		case <-ctx.Done():
		case <-r.engine.closed:
		}
	}
}
