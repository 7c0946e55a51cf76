package lock

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// acquireWindow is how long an acquire may be on its way. After that Redis refuses it, which bounds how long Redis must
// remember that it was cancelled.
const acquireWindow = 2 * time.Second

// kind is an operation's number in batch.lua.
type kind byte

const (
	opTry kind = iota + 1
	opLock
	opLockMany // asks for a block of tokens
	opRenew
	opRelease
	opCancel // a release that an acquire may still follow
)

// operation is what one claim has in a request.
type operation struct {
	claim  *claim
	phase  phase
	kind   kind
	ticket byte // its number in the request, from 1
}

// request is one call of batch.lua.
type request struct {
	engine     *engine
	call       *script.Call
	sent       lease.Instant
	deadline   int64 // of the acquires, on the server's clock
	full       bool  // Redis has just refused one of the operations for lack of memory
	tables     []requestTable
	operations []operation
	tickets    []string
	issued     []issued
}

type requestTable struct {
	shard      int
	operations []operation
}

// issued is the ticket that a request gives to all new claims of one Locker. Sharing it saves Redis a string for each.
type issued struct {
	terms  *terms
	ticket string
}

// encode is the engine's batch.Encoder. What a claim sends is decided only now, so a claim that was withdrawn while it
// waited for a batch costs nothing.
func (e *engine) encode(groups []batch.Group[*claim]) (*script.Call, func()) {
	count := 0
	for _, g := range groups {
		count += len(g.Items)
	}
	r := &request{engine: e, operations: make([]operation, 0, count), tables: make([]requestTable, 0, len(groups))}
	r.gather(groups)
	if len(r.operations) == 0 {
		return nil, nil
	}

	keys, program := make([]string, 0, keyspace.Shards), make([]byte, 2, 2+keyspace.Shards+2*batch.MaxWeight)
	program[1] = byte(len(r.tickets))
	if r.full {
		program[0] = 1
	}
	for _, t := range r.tables {
		keys, program = append(keys, e.keys[t.shard]), append(program, byte(len(t.operations)))
		for _, op := range t.operations {
			program = append(program, byte(op.kind), op.ticket)
		}
	}
	r.call = e.call(batchScript, keys, 2+len(r.tickets)+len(keys)+len(r.operations)).Int(r.deadline).Text(string(program))
	for i := range r.tickets {
		r.call.Ref(&r.tickets[i])
	}
	for _, t := range r.tables {
		r.call.Int(e.tables[t.shard].Seen())
		for _, op := range t.operations {
			r.call.Ref(&op.claim.line.field)
		}
	}
	return r.call, r.finish
}

func (r *request) gather(groups []batch.Group[*claim]) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	r.sent = lease.Now()
	r.deadline = e.serverTime(groups[0].Shard, r.sent.Add(acquireWindow))
	for _, g := range groups {
		start := len(r.operations)
		for _, c := range g.Items {
			due := c.queued != 0 && c.phase != lost && c.phase != finished
			c.queued = 0
			if due && c.phase == asking && hasRival(r.operations[start:], c.line) {
				e.send(c, r.sent) // with the next batch
			} else if due {
				r.add(c)
			}
		}
		if len(r.operations) > start {
			r.tables = append(r.tables, requestTable{g.Shard, r.operations[start:]})
		}
	}
}

// hasRival reports whether another line of this client acquires the same name, which one request must not do twice.
func hasRival(operations []operation, l *line) bool {
	for _, op := range operations {
		if other := op.claim.line; op.phase == asking && other.lease != l.lease && other.name == l.name {
			return true
		}
	}
	return false
}

func (r *request) add(c *claim) {
	op, l := operation{claim: c, phase: c.phase}, c.line
	var ticket string
	switch c.phase {
	case asking:
		op.kind, ticket = r.acquire(c)
	case holding:
		op.kind, ticket = opRenew, l.holder.locker.terms.reissue(c.ticket, l.waiters, int(c.served)-1)
	default:
		op.kind, ticket = opRelease, c.ticket[:idLength]
		if c.unanswered > 0 {
			op.kind, ticket = opCancel, cancelTicket(ticket, c.deadline)
		}
		c.releases++
	}
	// Tickets that recur do so close together.
	recent := max(len(r.tickets)-8, 0)
	if i := slices.Index(r.tickets[recent:], ticket); i >= 0 {
		op.ticket = byte(recent + i + 1)
	} else {
		r.tickets = append(r.tickets, ticket)
		op.ticket = byte(len(r.tickets))
	}
	r.operations = append(r.operations, op)
	r.full = r.full || c.failure != nil && script.HasCode(c.failure, "OOM")
}

func (r *request) acquire(c *claim) (kind, string) {
	l := c.line
	terms := &l.first.locker.terms
	if c.ticket == "" {
		c.ticket = r.issue(terms)
	}
	c.unanswered++
	c.deadline = max(c.deadline, r.deadline)
	switch {
	case l.tries == l.waiters && !c.recorded:
		return opTry, c.ticket
	case l.waiters > 1:
		return opLockMany, terms.reissue(c.ticket, l.waiters-1, 0)
	case c.recorded:
		return opLock, terms.reissue(c.ticket, 0, 0)
	}
	return opLock, c.ticket
}

func (r *request) issue(t *terms) string {
	for _, earlier := range r.issued {
		if earlier.terms == t {
			return earlier.ticket
		}
	}
	r.engine.ids++
	ticket := t.ticket(r.engine.id, r.engine.ids)
	r.issued = append(r.issued, issued{t, ticket})
	return ticket
}
