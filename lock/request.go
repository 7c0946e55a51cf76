package lock

import (
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// acquireWindow is how long an acquire may be on its way. After that Redis refuses it, which bounds how long Redis must
// remember that it was cancelled.
const acquireWindow = 2 * time.Second

// kind is an operation's letter in batch.lua.
type kind byte

const (
	opTry      kind = 't'
	opLock     kind = 'l'
	opLockMany kind = 'm' // asks for a block of tokens
	opRenew    kind = 'n'
	opRelease  kind = 'r'
	opCancel   kind = 'c' // a release that an acquire may still follow
)

// operation is what one claim has in a request.
type operation struct {
	claim  *claim
	phase  phase
	kind   kind
	ticket string
}

// request is one call of batch.lua.
type request struct {
	engine     *engine
	call       *script.Call
	sent       lease.Instant
	operations []operation
	tables     []requestTable
}

type requestTable struct {
	shard      int
	operations []operation
}

// encode is the engine's batch.Encoder. What a claim sends is decided only now, so a claim that was withdrawn while it
// waited for a batch costs nothing.
func (e *engine) encode(groups []batch.Group[*claim]) (*script.Call, func()) {
	count := 0
	for _, g := range groups {
		count += len(g.Items)
	}
	r := &request{engine: e, operations: make([]operation, 0, count), tables: make([]requestTable, 0, len(groups))}
	deadline := r.gather(groups)
	if len(r.operations) == 0 {
		return nil, nil
	}

	keys, kinds := make([]string, 0, keyspace.Shards), make([]byte, 0, batch.MaxWeight)
	for _, t := range r.tables {
		keys = append(keys, e.keys[t.shard])
	}
	for _, op := range r.operations {
		kinds = append(kinds, byte(op.kind))
	}
	r.call = e.call(batchScript, keys, 2+3*len(keys)+2*len(kinds)).Int(deadline).Text(string(kinds))
	for _, t := range r.tables {
		r.call.Int(e.tables[t.shard].Seen()).Int(int64(len(t.operations))).Text(epoch.Field)
		for i := range t.operations {
			r.call.Ref(&t.operations[i].claim.line.field)
		}
		for i := range t.operations {
			r.call.Ref(&t.operations[i].ticket)
		}
	}
	return r.call, r.finish
}

// gather collects the operations, and returns the deadline of the acquires among them.
func (r *request) gather(groups []batch.Group[*claim]) (deadline int64) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	r.sent = lease.Now()
	deadline = e.serverTime(groups[0].Shard, r.sent.Add(acquireWindow))
	for _, g := range groups {
		start := len(r.operations)
		for _, c := range g.Items {
			if c.queued != 0 && c.phase != lost && c.phase != finished {
				r.operations = append(r.operations, e.nextOperation(c, deadline))
			}
			c.queued = 0
		}
		if len(r.operations) > start {
			r.tables = append(r.tables, requestTable{g.Shard, r.operations[start:]})
		}
	}
	return deadline
}

func (e *engine) nextOperation(c *claim, deadline int64) operation {
	op, l := operation{claim: c, phase: c.phase}, c.line
	switch c.phase {
	case asking:
		op.kind, op.ticket = opLockMany, c.ticket
		if l.tries == l.waiters && !c.recorded {
			op.kind = opTry
		} else if l.waiters == 1 {
			op.kind = opLock
		}
		if c.recorded || l.waiters > 1 {
			op.ticket = l.first.locker.terms.reissue(c.ticket, l.waiters-1, 0)
		}
		c.unanswered++
		c.deadline = max(c.deadline, deadline)
	case holding:
		op.kind, op.ticket = opRenew, l.holder.locker.terms.reissue(c.ticket, l.waiters, c.served-1)
	default:
		op.kind, op.ticket = opRelease, c.ticket[:idLength]
		if c.unanswered > 0 {
			op.kind, op.ticket = opCancel, cancelTicket(op.ticket, c.deadline)
		}
		c.releases++
	}
	return op
}

// finish takes the outcome of the call.
func (r *request) finish() {
	reply, err := r.call.Ints()
	if err != nil {
		r.fail(err)
		return
	}
	r.engine.noteServer(reply[0], reply[1] == 1, reply[2], epoch.Cause(reply[3]))
	r.apply(reply[0], reply[4:4+2*len(r.tables)], reply[4+2*len(r.tables):])
}

func (r *request) fail(err error) {
	e, transient, unsent := r.engine, script.Transient(err), script.Unsent(err)
	e.mu.Lock()
	defer e.mu.Unlock()
	now := lease.Now()
	for _, op := range r.operations {
		c := op.claim
		if op.phase == asking && unsent {
			c.unanswered--
		}
		if c.phase == op.phase {
			e.failed(c, err, transient, now)
		} else {
			e.finishIfUnknown(c)
		}
	}
}

// apply takes a sequence and a token for each table, and four numbers for each operation that did not simply succeed.
func (r *request) apply(stamp int64, tables, exceptions []int64) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now, position := lease.Now(), int64(0)
	for i, t := range r.tables {
		e.tables[t.shard].Saw(tables[2*i])
		e.heardFrom(t.shard, stamp, r.sent, now)
		for _, op := range t.operations {
			c, ans := op.claim, answer{stamp: stamp, sent: r.sent}
			if len(exceptions) > 0 && exceptions[0] == position {
				ans.verdict, ans.a, ans.b = verdict(exceptions[1]), exceptions[2], exceptions[3]
				exceptions = exceptions[4:]
			} else if op.phase == asking {
				ans.verdict, ans.a, ans.b = granted, tables[2*i+1], 1
			}
			position++

			if op.phase == asking {
				c.unanswered--
				c.recorded = c.recorded || ans.verdict == granted || op.kind != opTry && ans.verdict <= again
			}
			if c.phase == op.phase {
				e.answered(c, op.kind, ans, now)
			}
		}
	}
}

// finishIfUnknown spares a withdrawn claim its release once it is certain that Redis never heard of it.
func (e *engine) finishIfUnknown(c *claim) {
	if c.phase == releasing && !c.recorded && c.unanswered == 0 {
		e.finish(c, nil)
	}
}
