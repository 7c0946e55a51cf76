package redisson

import (
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/script"
	"github.com/redlatch/redlatch/lock"
)

// pollInterval is how often a waiter asks while no message can tell it of a release.
const pollInterval = 100 * time.Millisecond

var (
	errLate      = fmt.Errorf("%w: a request for the lock took too long to reach it", redlatch.ErrUnavailable)
	errNoLock    = errors.New("redisson: the key of this name is neither a hash nor a string, so it is no lock; use another name")
	errNoCounter = errors.New("redisson: this name's key under redisson_lock_token is not a whole number from 0 to 2^53 - 2; " +
		"set it to the highest token in use")
	errTwoSlots = errors.New("redisson: the braces in this name make no hash tag, which puts the lock and its counter in " +
		"different Cluster slots; with Config.Fenced, use a name without braces or with a tag such as {order}:42")
)

// store carries out the engine's operations on Redisson's layout.
type store struct {
	client  *core.Client
	fenced  bool
	watcher *watcher
	batcher *batch.Scatter[*request]

	clocks   [batch.Lanes]clock
	courtesy courtesy
	strays   strays
}

// request is one operation on its way.
type request struct {
	claim    lockstore.Claim // nil for a release of the store's own
	name     string
	op       lockstore.Op // zero until it has been fetched from the claim
	priority batch.Priority
}

func (r *request) acquires() bool {
	return r.op.Action == lockstore.Try || r.op.Action == lockstore.Lock
}

func newStore(client *core.Client, watcher *watcher, fenced bool) *store {
	s := &store{client: client, fenced: fenced, watcher: watcher}
	s.courtesy = courtesy{send: s.send, turns: map[string]*turn{}}
	s.strays = strays{send: s.send, claims: map[lockstore.Claim]*stray{}}
	return s
}

// Traits implements lockstore.Store.
func (s *store) Traits() lockstore.Traits {
	longest := s.client.Settings().MaxLease
	return lockstore.Traits{
		Name:         "Redisson's locks",
		DefaultLease: min(lock.DefaultLease, longest),
		MaxLease:     longest,
		MaxLeaseName: "MaxLease",
	}
}

// Start implements lockstore.Store.
func (s *store) Start() { s.batcher = batch.NewScatter[*request](s.client, s) }

// Queue implements lockstore.Store.
func (s *store) Queue(c lockstore.Claim, priority batch.Priority) {
	s.send(&request{claim: c, name: c.Name(), priority: priority})
}

func (s *store) send(r *request) { s.batcher.Add(r, r.name, r.priority, 2+len(r.name)/256) }

// Prepare implements batch.ScatterEncoder.
func (s *store) Prepare(r *request) (due bool) {
	if r.op.Action != 0 { // it has been here before
		return true
	}
	if r.op, due = r.claim.Next(); !due {
		return false
	}
	if r.op.Action == lockstore.Release {
		s.courtesy.releasing(r.name)
		s.strays.releasing(r.claim)
	}
	return !r.acquires() || !s.courtesy.holdBack(r)
}

// Encode implements batch.ScatterEncoder.
func (s *store) Encode(lane int, requests []*request) (*script.Call, func()) {
	sent := lease.Now()
	deadline, over := s.clocks[lane].deadline(sent)
	call := s.call(requests, deadline)
	return call, func() {
		stamp, results, err := readReply(call, len(requests))
		if err != nil {
			for _, r := range requests {
				s.failed(r, err, over)
			}
			return
		}
		s.clocks[lane].read(stamp, sent)
		for i, r := range requests {
			if results[i].verdict == late && deadline == 0 {
				s.send(r) // now that the clock is known
			} else {
				s.answered(r, results[i], sent)
			}
		}
	}
}

// failed reports the error of a call, whose acquires cannot take effect after over.
func (s *store) failed(r *request, err error, over lease.Instant) {
	answer := lockstore.Answer{Err: err, Transient: script.Transient(err), Unsent: script.Unsent(err)}
	switch {
	case r.claim == nil:
		return
	case script.HasCode(err, "CROSSSLOT"): // of a request that went alone
		answer = refusal(errTwoSlots)
	case script.HasCode(err, "NOPERM"):
		answer = refusal(fmt.Errorf("%w; a Redisson lock's key is its bare name, so allow that too", err))
	case r.acquires() && script.ReplyLost(err):
		s.strays.note(r, over)
	}
	if r.op.Action == lockstore.Release {
		s.watcher.forget(keyspace.RedissonChannel(r.name), r.claim)
		s.courtesy.released(r.name, false, 0)
	}
	r.claim.Answer(r.op, answer)
}

func refusal(err error) lockstore.Answer { return lockstore.Answer{Err: err, Unsent: true} }

func (s *store) answered(r *request, result result, sent lease.Instant) {
	if r.claim == nil {
		return
	}
	var answer lockstore.Answer
	switch result.verdict {
	case granted:
		answer = lockstore.Answer{Verdict: lockstore.Granted, Token: result.number, Tokens: s.tokens(r.op)}
		s.watcher.forget(keyspace.RedissonChannel(r.name), r.claim)
	case busy, busySilent:
		s.wait(r, result, sent)
		return
	case done:
		answer.Verdict = lockstore.Done
	case gone:
		answer.Verdict = lockstore.Gone
	case late:
		answer = lockstore.Answer{Err: errLate, Transient: true, Unsent: true}
	case noLock:
		answer = refusal(errNoLock)
	case noCounter:
		answer = refusal(errNoCounter)
	}
	if r.op.Action == lockstore.Release {
		own := s.watcher.forget(keyspace.RedissonChannel(r.name), r.claim)
		s.courtesy.released(r.name, result.number > own, lease.Now().Sub(sent))
	}
	r.claim.Answer(r.op, answer)
}

// wait answers that the lock is held, and sees to it that a waiter asks again when that may have changed.
func (s *store) wait(r *request, result result, sent lease.Instant) {
	answer := lockstore.Answer{Verdict: lockstore.Busy}
	if result.number >= 0 {
		answer.Left = time.Duration(min(result.number+1, time.Hour.Milliseconds())) * time.Millisecond
	}
	var live, missed bool
	if r.op.Action == lockstore.Lock && result.verdict == busy {
		live, missed = s.watcher.watch(keyspace.RedissonChannel(r.name), r.claim, sent)
	}
	if !live && (answer.Left == 0 || answer.Left > pollInterval) {
		answer.Left = pollInterval
	}
	r.claim.Answer(r.op, answer)
	if missed {
		r.claim.Wake()
	}
}
