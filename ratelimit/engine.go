package ratelimit

import (
	"context"
	"embed"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

//go:embed lua
var lua embed.FS

var batchScript = script.Load("batch.lua", lua)

// engine is what the limiters of one client share, so that goroutines and memory do not grow with the number of limiters.
type engine struct {
	client  *core.Client
	script  *script.Script
	batcher *batch.Batcher[*request]
	local   local
	life    context.Context // ends when the client begins to close
	end     context.CancelFunc

	// healths has a *health for each RedisTimeout, so that an impatient limiter keeps no other from Redis.
	healths sync.Map
}

func newEngine(client *core.Client) *engine {
	e := &engine{client: client, script: batchScript}
	e.life, e.end = context.WithCancel(context.Background())
	// A shard is in the same slot whatever the limiter's name.
	e.batcher = batch.New(client, client.Settings().Keys.Buckets(""), e.encode)
	return e
}

// Drain fails the waiting calls.
func (e *engine) Drain() error {
	e.end()
	return nil
}

func (e *engine) healthWithin(timeout time.Duration) *health {
	stored, _ := e.healths.LoadOrStore(timeout, newHealth(e, timeout))
	h, _ := stored.(*health)
	return h
}

// submit queues r and waits for its outcome. It takes r over.
func (e *engine) submit(ctx context.Context, r *request) (Decision, error) {
	e.batcher.Add(r, r.shard, batch.Bulk, r.rule.weight())
	select {
	case <-r.done:
		d, err := r.decision, r.err
		r.recycle()
		return d, err
	case <-ctx.Done():
		// The timer runs on. Otherwise callers with short deadlines would never find out that Redis hangs.
		r.abandoned.Store(true)
		return Decision{}, ctx.Err()
	case <-e.life.Done():
		r.timer.Stop()
		return Decision{}, redlatch.ErrClosed
	}
}
