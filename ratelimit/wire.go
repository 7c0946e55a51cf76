package ratelimit

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// rowLength is the length of a row in the reply of batch.lua: a key's number, and its state.
const rowLength = 1 + len(state{})

// part is the chains of a batch that have the same question, each on a key of its own.
type part struct {
	question
	chains []*request
}

type chainID struct {
	part int
	key  string
}

var chainIndexes = sync.Pool{New: func() any { return map[chainID]*request{} }}

// encode is the engine's batch.Encoder.
func (e *engine) encode(groups []batch.Group[*request]) (*script.Call, func()) {
	parts := arrange(groups)
	if len(parts) == 0 {
		return nil, nil
	}
	call := e.batchCall(parts)
	return call, func() { e.finish(parts, call) }
}

// arrange chains the requests that somebody still waits for, so that a hot key costs the server no more than any other.
func arrange(groups []batch.Group[*request]) (parts []part) {
	index, _ := chainIndexes.Get().(map[chainID]*request)
	defer chainIndexes.Put(index)
	defer clear(index)
	now := int64(lease.Now())
	for _, g := range groups {
		for _, r := range g.Items {
			r.sent.Store(now) // first, so that a timer that settles it from here on reports the doubt
			if r.abandoned.Load() || r.settled.Load() {
				r.settle(Decision{}, context.Canceled)
				continue
			}
			at := slices.IndexFunc(parts, func(p part) bool { return p.question == r.question })
			if at < 0 {
				at, parts = len(parts), append(parts, part{r.question, make([]*request, 0, len(g.Items)*len(groups))})
			}
			if first := index[chainID{at, r.key}]; first != nil {
				first.last.next, first.last, first.length = r, r, first.length+1
			} else {
				index[chainID{at, r.key}], r.last, r.length = r, r, 1
				parts[at].chains = append(parts[at].chains, r)
			}
		}
	}
	return parts
}

func countChains(parts []part) (count int) {
	for _, p := range parts {
		count += len(p.chains)
	}
	return count
}

func (e *engine) batchCall(parts []part) *script.Call {
	call := e.script.BulkCall(countChains(parts), len(parts)*(2+ruleArguments))
	for _, p := range parts {
		for _, r := range p.chains {
			call.Ref(&r.key)
		}
	}
	lengths := make([]byte, 0, batch.MaxWeight)
	for _, p := range parts {
		lengths = lengths[:0]
		for _, r := range p.chains {
			lengths = append(lengths, byte(r.length))
		}
		p.rule.describe(call.Text(string(p.op)).Text(string(lengths)), p.permits)
	}
	return call
}

func (e *engine) finish(parts []part, call *script.Call) {
	texts, err := call.Texts()
	// Redis gives these before the script runs, so nothing is charged twice.
	refused := script.HasCode(err, "TRYAGAIN") || script.HasCode(err, "CROSSSLOT") || script.HasCode(err, "NOPERM")
	if refused && countChains(parts) > 1 {
		e.sendSingly(parts)
		return
	}
	var rows []row
	if err == nil {
		rows, err = parseRows(texts)
	}
	number, now := int64(0), lease.Now()
	for _, p := range parts {
		for _, first := range p.chains {
			var s state
			if number++; len(rows) > 0 && rows[0].number == number {
				s, rows = rows[0].state, rows[1:]
			}
			if err == nil && first.gate != nil {
				first.gate.answered.Store(int64(now))
			}
			p.answer(first, s, err)
		}
	}
}

// sendSingly gives each key a call of its own, which works while its slot migrates, and fails alone.
func (e *engine) sendSingly(parts []part) {
	var singles [][]part
	var calls []*script.Call
	for _, p := range parts {
		for chain := range slices.Chunk(p.chains, 1) {
			single := []part{{p.question, chain}}
			singles, calls = append(singles, single), append(calls, e.batchCall(single))
		}
	}
	if e.client.Run(context.Background(), calls...) == nil { // else the client is closed, as the callers see
		for i, single := range singles {
			e.finish(single, calls[i])
		}
	}
}

// answer settles a chain, in the order in which its requests came.
func (q question) answer(r *request, s state, err error) {
	if err == nil && s[0] < 0 {
		err = errForeign
	}
	for taken := 0; r != nil; {
		var d Decision
		if err == nil {
			d = q.decide(s, taken)
		}
		if d.Allowed && q.op == opTake {
			taken += q.permits
		}
		next := r.next
		r.settle(d, err)
		r = next
	}
}

type row struct {
	number int64
	state  state
}

func parseRows(texts []string) ([]row, error) {
	if len(texts)%rowLength != 0 {
		return nil, errReply
	}
	rows := make([]row, 0, len(texts)/rowLength)
	for fields := range slices.Chunk(texts, rowLength) {
		var numbers [rowLength]int64
		for i, text := range fields {
			var err error
			if numbers[i], err = strconv.ParseInt(text, 10, 64); err != nil {
				return nil, errReply
			}
		}
		rows = append(rows, row{numbers[0], state(numbers[1:])})
	}
	return rows, nil
}
