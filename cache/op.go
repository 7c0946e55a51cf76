package cache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// kind is what an op does. The numbers are those of the scripts, which also state the arguments and verdicts.
type kind byte

const (
	opRead kind = iota + 1 // read.lua

	opPeek // claim.lua
	opClaim
	opReclaim

	opStore // settle.lua
	opStoreVersion
	opRenew
	opRelease
	opFail
	opWaive

	opDelete // erase.lua
	opRevoke
	opSeize
	opTags
	opClear
)

// Verdicts, other than an entry or nothing.
const (
	verdictLeased = "l"
	verdictBusy   = "b"
	verdictFailed = "f"
	verdictWaived = "u"
	verdictFull   = "x"
	verdictStood  = "y"
)

// place is where a key lives.
type place struct {
	shard int
	key   string // in Redis
}

// op is one operation on its way to Redis and back.
type op struct {
	kind kind
	place
	args     []string
	argSpace [4]string
	resent   bool

	tripped <-chan struct{} // its breaker's; nil if it has none
	over    atomic.Bool     // set by whoever is first: the worker with an answer, or the caller who gives up
	done    chan struct{}
	answer  answer
}

// answer is how an op went.
type answer struct {
	verdict string
	at      *moment
	err     error
}

// moment is one shard as one call found it.
type moment struct {
	id                string // of the leases that the call took
	generation, clock string
	now               int64 // on the server's clock, some time from sent to received
	sent, received    lease.Instant
}

// instant returns the earliest that it can be the given time on the server.
func (m *moment) instant(micros int64) lease.Instant {
	return m.sent.Add(time.Duration(min(micros-m.now, longestTTL.Microseconds())) * time.Microsecond)
}

// serverTime returns the least that the server's clock can show now.
func (m *moment) serverTime() int64 { return m.now + lease.Now().Sub(m.received).Microseconds() }

var ops = sync.Pool{New: func() any { return &op{done: make(chan struct{}, 1)} }}

func newOp(k kind, p place, args ...string) *op {
	o, _ := ops.Get().(*op)
	o.kind, o.place, o.args = k, p, append(o.argSpace[:0], args...)
	return o
}

// finish delivers the answer, after which the op must not be touched. It returns false if the caller has given up.
func (o *op) finish(a answer) bool {
	if !o.over.CompareAndSwap(false, true) {
		return false
	}
	o.answer = a
	o.done <- struct{}{}
	return true
}

// await returns the answer, or gives up when ctx ends or the breaker trips. The op must not be touched afterwards.
func (o *op) await(ctx context.Context) answer {
	if o.over.Load() { // as most of a batch are, once the first is
		<-o.done
		return o.recycle()
	}
	var err error
	select {
	case <-o.done:
		return o.recycle()
	case <-o.tripped:
		err = errBypassed
	case <-ctx.Done():
		err = ctx.Err()
	}
	if o.over.CompareAndSwap(false, true) {
		return answer{err: err}
	}
	<-o.done
	return o.recycle()
}

func (o *op) recycle() answer {
	a := o.answer
	*o = op{done: o.done}
	ops.Put(o)
	return a
}
