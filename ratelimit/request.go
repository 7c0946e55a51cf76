package ratelimit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// request is one call on its way to Redis. Its batch or its timer settles it, whichever comes first.
type request struct {
	errand
	timer *time.Timer   // runs onTimer, if the caller sets it
	done  chan struct{} // gets one value, once decision and err are set
}

// errand is the part of a request that starts afresh with each use.
type errand struct {
	question
	key     string // in Redis
	shard   int
	limiter string // its name
	gate    *gate  // nil for a probe
	queued  lease.Instant

	// Requests with the same question and key in one batch are a chain. Its first has the last and the length.
	next, last *request
	length     int

	sent                      atomic.Int64 // a lease.Instant, or 0
	abandoned, timed, settled atomic.Bool  // timed says that the timer has fired
	decision                  Decision
	err                       error
	reusable                  bool // its timer never fired, so its batch has settled it and let go
}

var requests sync.Pool

func newRequest(q question, key string, shard int, g *gate) *request {
	r, reused := requests.Get().(*request)
	if !reused {
		r = &request{done: make(chan struct{}, 1)}
		r.timer = time.AfterFunc(longestTimeout, r.onTimer)
		r.timer.Stop()
	}
	r.question, r.key, r.shard, r.gate, r.queued = q, key, shard, g, lease.Now()
	return r
}

// recycle keeps a settled request for another call, if nothing else will touch it.
func (r *request) recycle() {
	if r.reusable {
		r.errand = errand{}
		requests.Put(r)
	}
}

// settle gives the caller an outcome, unless it has one. r must not be touched afterwards.
func (r *request) settle(d Decision, err error) {
	if !r.settled.CompareAndSwap(false, true) {
		return
	}
	if err != nil && script.Transient(err) {
		if r.gate != nil {
			r.gate.fail(r, err)
		}
		if r.sent.Load() != 0 && !script.Unsent(err) && r.op != opPeek {
			err = inDoubt(err)
		}
	}
	r.decision, r.err = d, err
	r.reusable = r.timer.Stop() && !r.timed.Load()
	r.done <- struct{}{}
}

// onTimer fails a request that Redis has kept waiting. Time in the queue of a server that keeps answering does not count,
// or a flood of calls would switch the shared limit off.
func (r *request) onTimer() {
	r.timed.Store(true)
	since := lease.Instant(r.sent.Load())
	if since == 0 {
		since = max(r.queued, lease.Instant(r.gate.answered.Load()))
	}
	if left := r.gate.health.timeout - lease.Now().Sub(since); left > 0 && !r.settled.Load() {
		r.timer.Reset(left)
		return
	}
	r.settle(Decision{}, errTimeout)
}
