package lock

import (
	"slices"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// acquireWindow is how long an acquire may be on its way. After that Redis refuses it, which bounds how long Redis must
// remember that it was cancelled.
const acquireWindow = 2 * time.Second

// opcode is an operation's number in batch.lua and serve.lua.
type opcode byte

const (
	opTry opcode = iota + 1
	opLock
	opLockLong // goes the long way, which also gives a block of tokens
	opRenew
	opRelease
	opCancel // a release that an acquire may still follow
	opKeep   // a release that honours AtLeast
	opTryLong
)

// request is one call of batch.lua.
type request struct {
	store      *tables
	call       *script.Call
	sent       lease.Instant
	deadline   int64 // of the acquires, on the server's clock
	tables     []requestTable
	operations []operation
	riders     []operation
	program    []byte
	tickets    []string
	issued     []*claim // whose new tickets others may share
}

type requestTable struct {
	shard      int
	operations []operation
}

// encode is the batch.Encoder of the tables.
func (t *tables) encode(groups []batch.Group[*claim]) (*script.Call, func()) {
	count := 0
	for _, g := range groups {
		count += len(g.Items)
	}
	r := &request{
		store: t, operations: make([]operation, 0, count), tables: make([]requestTable, 0, len(groups)),
		program: make([]byte, 2, 2+len(groups)+2*count),
	}
	r.gather(groups)
	if len(r.operations) == 0 {
		return nil, nil
	}
	t.silentSince.CompareAndSwap(0, int64(r.sent))

	keys := make([]string, 0, keyspace.Shards)
	for _, table := range r.tables {
		keys = append(keys, t.keys[table.shard])
	}
	r.program[1] = byte(len(r.tickets))
	r.call = t.call(batchScript, keys, 2+len(r.tickets)+len(keys)+len(r.operations)).Int(r.deadline).Text(string(r.program))
	for i := range r.tickets {
		r.call.Ref(&r.tickets[i])
	}
	for _, table := range r.tables {
		r.call.Int(t.witnesses[table.shard].Seen())
		for _, op := range table.operations {
			r.call.Ref(&op.claim.line.field)
		}
	}
	return r.call, r.finish
}

func (r *request) gather(groups []batch.Group[*claim]) {
	t := r.store
	t.mu.Lock()
	defer t.mu.Unlock()
	r.sent = lease.Now()
	r.deadline = t.serverTime(groups[0].Shard, r.sent.Add(acquireWindow))
	for _, g := range groups {
		start, countAt := len(r.operations), len(r.program)
		acquires := slices.ContainsFunc(g.Items, func(c *claim) bool { return c.phase == asking && c.queued != 0 })
		r.program = append(r.program, 0)
		for _, c := range g.Items {
			if c.due() && !r.ride(c, acquires) {
				r.add(t.depart(c, r.sent), r.operations[start:])
			}
		}
		if count := len(r.operations) - start; count > 0 {
			r.tables, r.program[countAt] = append(r.tables, requestTable{g.Shard, r.operations[start:]}), byte(count)
		} else {
			r.program = r.program[:countAt]
		}
	}
}

// ride spares Redis the renewal of a claim that only wants its table's clock raised, as an acquire beside it will most likely do that.
func (r *request) ride(c *claim, besideAnAcquire bool) bool {
	if c.phase != holding || !c.changed().mayRide {
		return false
	}
	if c.changes.mayRide = false; besideAnAcquire {
		r.riders = append(r.riders, operation{claim: c, revision: c.changes.revision})
	}
	return besideAnAcquire
}

// add appends op after the earlier ones of its table.
func (r *request) add(op operation, earlier []operation) {
	c := op.claim
	var what opcode
	var ticket string
	switch op.phase {
	case asking:
		rival := slices.ContainsFunc(earlier, func(o operation) bool { return o.phase == asking && o.claim.line.hash == c.line.hash })
		what, ticket = r.acquire(op, rival)
	case holding:
		what, ticket = opRenew, c.reissue(op.term().End().Sub(op.sent), r.limitMark(c))
	default:
		what, ticket = opRelease, c.ticket[:idLength]
		if c.unanswered > 0 {
			what, ticket = opCancel, cancelTicket(ticket, c.deadline)
		}
		if c.changed().kept || c.line.intent.imports() {
			what = opKeep
		}
	}
	if op.phase != releasing {
		r.store.index(c)
	}
	// Tickets that recur do so close together.
	number := max(len(r.tickets)-8, 0)
	if i := slices.Index(r.tickets[number:], ticket); i >= 0 {
		number += i + 1
	} else {
		r.tickets = append(r.tickets, ticket)
		number = len(r.tickets)
	}
	r.operations, r.program = append(r.operations, op), append(r.program, byte(what), byte(number))
	if c.failure != nil && script.HasCode(c.failure, "OOM") {
		r.program[0] = 1
	}
}

// limitMark keeps a renewal that is slow on its way from reaching past AtMost.
func (r *request) limitMark(c *claim) string {
	if limit := c.changed().limit; limit != 0 {
		return ",e" + strconv.FormatInt(r.store.serverTime(c.line.shard(), limit)+1, 10)
	}
	return ""
}

// acquire takes whether an earlier operation of the request acquires the same name.
func (r *request) acquire(op operation, rival bool) (opcode, string) {
	c := op.claim
	if c.ticket == "" {
		r.issue(c, rival)
	}
	c.deadline = max(c.deadline, r.deadline)
	ticket, crowd := c.ticket, c.line.waiters.count > 1
	if !op.try && (crowd || c.recorded) {
		ticket = c.reissue(c.line.lease, "")
	}
	switch {
	case op.try && (rival || c.line.intent.imports()):
		return opTryLong, ticket
	case op.try:
		return opTry, ticket
	case rival || crowd && !c.line.read:
		return opLockLong, ticket
	}
	return opLock, ticket
}

// issue gives c its ticket. New claims of one kind on different names share one, which saves Redis a string for each.
func (r *request) issue(c *claim, rival bool) {
	t, shareable := r.store, !rival && c.line.intent == ""
	like := slices.IndexFunc(r.issued, func(other *claim) bool { return other.terms() == c.terms() && other.line.share == c.line.share })
	if shareable && like >= 0 {
		c.ticket, c.number = r.issued[like].ticket, r.issued[like].number
	} else {
		c.ticket = t.newTicket(c)
		c.number = t.ids
		if shareable {
			r.issued = append(r.issued, c)
		}
	}
}
