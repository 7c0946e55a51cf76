package ratelimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

const firstProbe, slowestProbes = 50 * time.Millisecond, 500 * time.Millisecond

// probeQuestion is always granted, so it writes, which a replica or a full server refuses.
var probeQuestion = question{newGCRA(Config{Rate: mostPermits, Per: time.Second, Burst: mostPermits}), opTake, 1}

// health keeps calls away from servers that do not answer within a time-out. A probe in the background, never a caller,
// finds out when they are back.
type health struct {
	engine  *engine
	timeout time.Duration
	// One server has only the first gate. A Cluster has one for each shard, so that a lost node affects only its own.
	gates     [keyspace.Shards]gate
	oneServer bool

	mu   sync.Mutex // guards shut, the gates' plain fields, and changes of their outage
	shut int        // gates with an outage
}

type gate struct {
	health   *health
	outage   atomic.Pointer[error] // its cause, or nil
	answered atomic.Int64          // the lease.Instant of the last reply

	probing  bool
	reopened lease.Instant
}

func newHealth(e *engine, timeout time.Duration) *health {
	h := &health{engine: e, timeout: timeout, oneServer: e.client.Settings().OneServer()}
	for i := range h.gates {
		h.gates[i].health = h
	}
	return h
}

func (h *health) gateOf(shard int) *gate {
	if h.oneServer {
		shard = 0
	}
	return &h.gates[shard]
}

// fail notes that r has met a transient error.
func (g *gate) fail(r *request, cause error) {
	h := g.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.queued < g.reopened || h.engine.life.Err() != nil { // old news
		return
	}
	// One broken connection says little about the server, so the probe decides.
	if !script.ReplyLost(cause) {
		g.close(cause)
	}
	if !g.probing {
		// The probe takes the empty key of the same limiter, which no caller can use.
		shard := r.shard
		key := h.engine.client.Settings().Keys.Buckets(r.limiter)[shard]
		g.probing = h.engine.client.Go(func(ctx context.Context) { g.probe(ctx, key, shard) })
	}
}

// close begins an outage. The caller holds the lock.
func (g *gate) close(cause error) {
	if !g.outage.CompareAndSwap(nil, &cause) {
		return
	}
	if g.health.shut++; g.health.shut == 1 {
		g.health.engine.client.Settings().Logger.Warn(
			"redlatch: Redis is unavailable, so rate limiters decide locally, or refuse if they fail closed", "error", cause)
	}
}

// probe runs until Redis answers in time. It takes the callers' way, so that its success means that theirs is clear, and
// it has no timer, so that probes do not pile up behind a hung one.
func (g *gate) probe(ctx context.Context, key string, shard int) {
	h, pause := g.health, backoff.Pause{First: firstProbe, Longest: slowestProbes}
	for pause.Wait(ctx) {
		start := lease.Now()
		_, err := h.engine.submit(ctx, newRequest(probeQuestion, key, shard, nil))
		if h.engine.life.Err() != nil {
			return
		}
		if err == nil && lease.Now().Sub(start) > h.timeout {
			err = errTimeout
		}
		if g.conclude(err) {
			return
		}
	}
}

// conclude acts on a probe's outcome, and returns whether probing is over. A permanent error is for the callers to see.
func (g *gate) conclude(err error) (over bool) {
	h := g.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if script.Transient(err) {
		g.close(err)
		return false
	}
	g.probing = false
	if g.outage.Swap(nil) != nil {
		g.reopened = lease.Now()
		if h.shut--; h.shut == 0 {
			h.engine.client.Settings().Logger.Info("redlatch: Redis answers again, and rate limiters use it")
		}
	}
	return true
}
