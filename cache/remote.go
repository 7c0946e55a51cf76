package cache

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

const (
	// The weights at which batches overlap. They measured best, on loopback and with a longer round trip.
	eagerReads, eagerFills = 100, 48
)

// remote is the tier in Redis. Each script has a batcher of its own, so that no invalidation waits behind reads.
type remote struct {
	*shards
	timeout time.Duration

	reads, claims, settles, erases *batch.Batcher[*op]
	scale                          scale
	// On one server all shards have the same breaker.
	breakers      [keyspace.Shards]*breaker
	refusalLogged atomic.Bool
}

func newRemote(s *shards, timeout time.Duration, life *lifetime) *remote {
	r := &remote{shards: s, timeout: timeout}
	batcherOf := func(source *script.Script) *batch.Batcher[*op] {
		return batch.New(s.client, s.keys.Shards, func(groups []batch.Group[*op]) (*script.Call, func()) {
			return r.encode(source, groups)
		})
	}
	r.reads, r.erases = batcherOf(readScript).Eager(eagerReads), batcherOf(eraseScript)
	r.claims, r.settles = batcherOf(claimScript).Eager(eagerFills), batcherOf(settleScript).Eager(eagerFills)

	for shard := range r.breakers {
		if r.breakers[shard] = r.breakers[0]; shard == 0 || !s.client.Settings().OneServer() {
			r.breakers[shard] = newBreaker(life, s.client.Settings().Logger.With("key", s.keys.Shards[shard]), func(ctx context.Context) error {
				return r.probe(ctx, shard)
			})
		}
	}
	// So that a wait needs no context to end with the client.
	context.AfterFunc(life.lingering, func() {
		for _, b := range r.breakers {
			b.trip()
		}
	})
	return r
}

// send starts an op, for the caller to await. All but an invalidation fail at once while the breaker is open.
func (r *remote) send(k kind, p place, args ...string) *op {
	o := newOp(k, p, args...)
	if k < opDelete {
		if o.tripped = r.breakers[p.shard].watch(); o.tripped == nil {
			o.finish(answer{err: errBypassed})
			return o
		}
	}
	r.enqueue(o)
	return o
}

func (r *remote) enqueue(o *op) {
	switch {
	case o.kind == opRead:
		r.reads.Add(o, o.shard, batch.Bulk, r.scale.guess())
	case o.kind <= opReclaim:
		r.claims.Add(o, o.shard, batch.Bulk, r.scale.guess())
	case o.kind <= opStoreVersion:
		r.settles.Add(o, o.shard, batch.Bulk, weightOf(entry(o.args[1])))
	case o.kind <= opWaive:
		r.settles.Add(o, o.shard, batch.Urgent, 1)
	case o.kind == opTags:
		r.erases.Add(o, o.shard, batch.Urgent, 1+len(o.args[0])/tagDigits)
	default:
		r.erases.Add(o, o.shard, batch.Urgent, 1)
	}
}

// encode is the batchers' Encoder. The time-out runs for each request, not each op, so that a long queue in front of a
// healthy server sends nobody to the database.
func (r *remote) encode(source *script.Script, groups []batch.Group[*op]) (*script.Call, func()) {
	req := r.newRequest(source, groups)
	if req == nil {
		return nil, nil
	}
	breaker := r.breakers[req.ops[0].shard]
	overdue := time.AfterFunc(r.timeout, breaker.trip)
	return req.call, func() {
		overdue.Stop()
		entries, weight := 0, 0
		err := r.deliver(req, func(o *op, a answer) {
			if len(a.verdict) >= tagsAt {
				entries, weight = entries+1, weight+weightOf(entry(a.verdict))
			}
			if k, p := o.kind, o.place; !o.finish(a) && a.verdict == verdictLeased && k != opRead && k != opSeize {
				r.send(opRelease, p, req.id)
			}
		})
		if err != nil {
			r.fail(req, breaker, err)
		} else if source == readScript || source == claimScript {
			r.scale.note(entries, weight)
		}
	}
}

// fail deals with a request that has no reply. Its ops may get one more try; invalidations have tries of their own.
func (r *remote) fail(req *request, breaker *breaker, err error) {
	worthResending := script.ReplyLost(err) || script.HasCode(err, "CROSSSLOT")
	failed := false
	for _, o := range req.ops {
		if !worthResending || o.resent || o.kind >= opDelete {
			failed = failed || o.kind < opDelete
			o.finish(answer{err: err})
			continue
		}
		if o.kind == opClaim {
			o.kind, o.args = opReclaim, append(o.args, reclaimTerms("", 0))
		}
		if o.kind == opReclaim {
			o.args[0] += req.id
		}
		o.resent = true
		r.enqueue(o)
	}
	switch {
	case !failed, script.HasCode(err, "TRYAGAIN"): // a slot is migrating, and other keys may be served
	case script.Transient(err):
		breaker.trip()
	case !r.refusalLogged.Swap(true):
		r.client.Settings().Logger.Warn("redlatch: Redis refuses a cache's requests, so its reads go to the loader", "error", err)
	}
}

// reclaimTerms are the argument of an opReclaim: an entry to pass over, if any, and since when the caller waits, if it does.
func reclaimTerms(rejected string, since int64) string {
	if rejected == "" {
		rejected = formatTime(0)
	}
	if since == 0 {
		since = 1e16 - 1
	}
	return rejected + formatTime(since)
}

// probe goes through each batcher that readers need, because one whose requests all hang serves nobody.
func (r *remote) probe(ctx context.Context, shard int) error {
	header := r.header(shard)
	for _, o := range []*op{newOp(opRead, header), newOp(opPeek, header), newOp(opRelease, header, r.id)} {
		ctx, cancel := context.WithTimeout(ctx, r.timeout)
		r.enqueue(o)
		err := o.await(ctx).err
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}
