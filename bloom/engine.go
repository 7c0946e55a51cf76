package bloom

import (
	"context"
	"embed"
	"strconv"
	"sync"
	"time"
	"weak"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

//go:embed lua
var lua embed.FS

var (
	batchScript   = script.Load("batch.lua", lua, epoch.Lua)
	rebuildScript = script.Load("rebuild.lua", lua, epoch.Lua)
	statusScript  = script.Load("status.lua", lua, epoch.Lua)
	tendScript    = script.Load("tend.lua", lua, epoch.Lua)
)

// A rebuild's lease is the client's MaxLease, within these bounds. Nothing's safety rests on it.
const shortestLease, longestLease = time.Second, time.Minute

// engine is what the filters of one client share, so that goroutines do not grow with the number of filters.
type engine struct {
	client   *core.Client
	maxLease string // the first argument of every script
	lease    time.Duration
	batcher  *batch.Batcher[*piece]
	closed   chan struct{}

	mu     sync.Mutex // guards stores
	stores map[string]weak.Pointer[store]
}

func newEngine(client *core.Client) *engine {
	settings := client.Settings()
	e := &engine{
		client:   client,
		maxLease: strconv.FormatInt(settings.MaxLease.Microseconds(), 10),
		lease:    min(max(settings.MaxLease, shortestLease), longestLease),
		closed:   make(chan struct{}),
		stores:   map[string]weak.Pointer[store]{},
	}
	// A shard is in the same slot whatever the filter's name.
	e.batcher = batch.New(client, settings.Keys.Bloom(""), e.encode)
	client.Go(func(ctx context.Context) { e.everyBeat(ctx, e.tend) })
	return e
}

// Drain fails the waiting calls.
func (e *engine) Drain() error {
	close(e.closed)
	return nil
}

// open returns the client's one store of that name.
func (e *engine) open(name string) *store {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.stores[name].Value()
	if s == nil {
		s = &store{engine: e, name: name, keys: e.client.Settings().Keys.Bloom(name)}
		e.stores[name] = weak.Make(s)
	}
	return s
}

// inUse returns the stores that a Filter still points to, and forgets the others.
func (e *engine) inUse() (stores []*store) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name, pointer := range e.stores {
		if s := pointer.Value(); s != nil {
			stores = append(stores, s)
		} else {
			delete(e.stores, name)
		}
	}
	return stores
}

// beat is the time between renewals, and between rounds of tending.
func (e *engine) beat() time.Duration { return e.lease / 3 }

func (e *engine) everyBeat(ctx context.Context, work func(context.Context)) {
	lease.Every(ctx, e.beat(), func() { work(ctx) })
}

// tend runs tend.lua on every filter in use.
func (e *engine) tend(ctx context.Context) {
	for _, s := range e.inUse() {
		// Callers meet the same errors, and the next round tries again.
		_ = s.visit(ctx, errand{
			shards:  allShards,
			call:    func(shard int) *script.Call { return s.call(tendScript, shard, 1).Int(e.beat().Microseconds() / 2) },
			outcome: stepOutcome,
		})
	}
}
