package bloom

import (
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/script"
)

// part is the pieces of a batch that do the same to one shard of one filter.
type part struct {
	store     *store
	shard     int
	operation *operation
	pieces    []*piece
}

// encode is the engine's batch.Encoder.
func (e *engine) encode(groups []batch.Group[*piece]) (*script.Call, func()) {
	parts := make([]part, 0, len(groups))
	for _, g := range groups {
		first := len(parts)
		for _, p := range g.Items {
			if p.job.ctx.Err() != nil {
				continue
			}
			i := slices.IndexFunc(parts[first:], func(other part) bool {
				return other.store == p.job.store && other.operation == p.job.operation
			})
			if i < 0 {
				i = len(parts) - first
				parts = append(parts, part{p.job.store, g.Shard, p.job.operation, make([]*piece, 0, len(g.Items))})
			}
			parts[first+i].pieces = append(parts[first+i].pieces, p)
		}
	}
	if len(parts) == 0 {
		return nil, nil
	}
	call := e.batchCall(parts)
	return call, func() { e.finish(parts, call) }
}

func (e *engine) batchCall(parts []part) *script.Call {
	keys := make([]string, len(parts))
	for i, p := range parts {
		keys[i] = p.store.keys[p.shard]
	}
	call := batchScript.Call(keys, 1+3*len(parts)).Ref(&e.maxLease)
	probes := make([]byte, 0, pieceKeys*probeBytes)
	for _, p := range parts {
		probes = probes[:0]
		for _, piece := range p.pieces {
			probes = append(probes, piece.probes...)
		}
		call.Int(p.store.witnesses[p.shard].Seen()).Ref(&p.operation.name).Text(string(probes))
	}
	return call
}

func (e *engine) finish(parts []part, call *script.Call) {
	texts, err := call.Texts()
	if len(parts) > 1 && (script.HasCode(err, "TRYAGAIN") || script.HasCode(err, "CROSSSLOT") || script.HasCode(err, "NOPERM")) {
		e.sendSingly(parts)
		return
	}
	if err == nil && len(texts) != rowLength*len(parts) {
		err = errReply
	}
	for i, p := range parts {
		if err != nil {
			p.fail(err)
		} else {
			p.answer(texts[i*rowLength:][:rowLength])
		}
	}
}

// sendSingly gives each part a call of its own, which works while its slot migrates, and fails alone.
func (e *engine) sendSingly(parts []part) {
	calls := make([]*script.Call, len(parts))
	for i := range parts {
		calls[i] = e.batchCall(parts[i : i+1])
	}
	if e.client.Run(context.Background(), calls...) != nil {
		return // the client is closed, which the callers see for themselves
	}
	for i, call := range calls {
		e.finish(parts[i:i+1], call)
	}
}

func (p part) fail(err error) {
	for _, piece := range p.pieces {
		if script.ReplyLost(err) && !piece.resent {
			piece.resent = true
			piece.queue(p.shard)
		} else {
			piece.job.finishOne(err)
		}
	}
}

func (p part) answer(texts []string) {
	r, err := p.store.read(p.shard, texts)
	if err != nil {
		p.fail(err)
		return
	}
	if p.operation == opTest && !r.ready {
		p.store.noteDoubt(p.shard)
	}
	at := 0
	for _, piece := range p.pieces {
		for _, index := range piece.indexes {
			piece.job.answers[index] = at >= len(r.result) || r.result[at] != '0'
			at++
		}
		piece.job.finishOne(nil)
	}
}
