package stock

import (
	"context"
	"strconv"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/script"
)

// eagerLines is how many waiting lines are worth a second request, so that the client and the server work at the same time.
const eagerLines = 64

// run is the steps of a batch that do the same to one item, or the step of one cart.
type run struct {
	verb  *verb
	steps []*step
}

// encode is the shelf's batch.Encoder.
func (s *Shelf) encode(groups []batch.Group[*step]) (*script.Call, func()) {
	type kind struct {
		verb *verb
		item string
	}
	var runs []run
	places := map[kind]int{}
	for _, st := range groups[0].Items {
		if st.ctx.Err() != nil || !st.taken.CompareAndSwap(false, true) && !st.resent {
			continue
		}
		k := kind{st.verb, st.lines[0].item}
		i, found := places[k]
		if !found || len(st.lines) > 1 {
			i, runs = len(runs), append(runs, run{verb: st.verb})
		}
		if !found && len(st.lines) == 1 {
			places[k] = i
		}
		runs[i].steps = append(runs[i].steps, st)
	}
	if len(runs) == 0 {
		return nil, nil
	}
	r := s.newRequest(runs)
	return r.call, r.finish
}

// request is one call of lua/batch.lua.
type request struct {
	shelf  *Shelf
	runs   []run
	items  []string
	places map[string]int // in items
	lines  int
	call   *script.Call
}

func (s *Shelf) newRequest(runs []run) *request {
	r := &request{shelf: s, runs: runs, places: map[string]int{}}
	for _, run := range runs {
		r.lines += len(run.steps) * len(run.steps[0].lines)
		for _, l := range run.steps[0].lines {
			if _, found := r.places[l.item]; !found {
				r.places[l.item], r.items = len(r.items), append(r.items, l.item)
			}
		}
	}
	keys, seen := s.locate(r.items)
	r.call = s.call(batchScript, keys, 1+len(keys)+3*len(runs)+2*r.lines).Ref(&s.holdFor)
	for _, clock := range seen {
		r.call.Int(clock)
	}
	for _, run := range runs {
		var places []byte
		for _, l := range run.steps[0].lines {
			places = append(strconv.AppendInt(places, int64(r.places[l.item]+1), 10), ' ')
		}
		r.call.Ref(&run.verb.name).Int(int64(len(run.steps) * len(run.steps[0].lines))).Text(string(places))
		for _, st := range run.steps {
			for i := range st.lines {
				r.call.Ref(&st.lines[i].field).Ref(&st.lines[i].text)
			}
		}
	}
	return r
}

func (r *request) finish() {
	texts, err := r.call.Texts()
	if len(r.runs) > 1 && (script.HasCode(err, "TRYAGAIN") || script.HasCode(err, "OOM") || script.HasCode(err, "NOPERM")) {
		r.sendSingly()
		return
	}
	var reports []*report
	if err == nil {
		reports, err = r.shelf.heard(r.items, texts[min(r.lines, len(texts)):])
	}
	for _, run := range r.runs {
		for _, st := range run.steps {
			if script.ReplyLost(err) && !st.resent {
				st.resent = true
				r.shelf.requeue(st)
				continue
			}
			for i := 0; err == nil && i < len(st.lines); i++ {
				l := &st.lines[i]
				l.answer, l.report, texts = texts[0], reports[r.places[l.item]], texts[1:]
			}
			st.done <- err
		}
	}
}

// sendSingly gives each run a call of its own, which works while the slot migrates, and fails alone.
func (r *request) sendSingly() {
	requests, calls := make([]*request, len(r.runs)), make([]*script.Call, len(r.runs))
	for i := range r.runs {
		requests[i] = r.shelf.newRequest(r.runs[i : i+1])
		calls[i] = requests[i].call
	}
	if r.shelf.client.Run(context.Background(), calls...) != nil {
		return // the client is closed, which the callers see for themselves
	}
	for _, single := range requests {
		single.finish()
	}
}
