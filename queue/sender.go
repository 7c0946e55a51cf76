package queue

import (
	"context"
	"slices"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

// bytesPerWeight makes a batch of large jobs about a megabyte.
const bytesPerWeight = 4096

// sender batches a script that takes the same number of arguments for each job, and answers each with one character.
type sender struct {
	client   *core.Client
	script   *script.Script
	width    int
	priority batch.Priority
	batcher  *batch.Batcher[*request]
}

// request is the jobs of one caller, who waits for done.
type request struct {
	ctx     context.Context
	store   *store
	args    []string
	answers string
	done    chan error
}

// part is the requests of a batch that go to one queue.
type part struct {
	store    *store
	requests []*request
	size     int // arguments
}

func newSender(client *core.Client, lua *script.Script, width int, priority batch.Priority) *sender {
	s := &sender{client: client, script: lua, width: width, priority: priority}
	s.batcher = batch.New(client, client.Settings().Keys.Queues(), s.encode)
	return s
}

// weigh returns the cost of one job's arguments.
func weigh(args []string) int {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	return 1 + size/bytesPerWeight
}

// submit sends jobs in a batch. With an error, unsure says that the script may have run all the same.
func (s *store) submit(ctx context.Context, via *sender, args []string) (answers string, unsure bool, err error) {
	weight := 0
	for job := range slices.Chunk(args, via.width) {
		weight += weigh(job)
	}
	err = s.persist(ctx, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		r := &request{ctx: ctx, store: s, args: args, done: make(chan error, 1)}
		via.batcher.Add(r, s.keys.Shard, via.priority, weight)
		select {
		case err := <-r.done:
			err = explain(err)
			answers, unsure = r.answers, unsure || mayHaveRun(err)
			return err
		case <-ctx.Done():
			unsure = true
			return ctx.Err()
		case <-s.engine.closed:
			unsure = true
			return redlatch.ErrClosed
		}
	})
	return answers, unsure, err
}

// encode is the batch.Encoder. Each queue gets a call of its own, so that it fails alone.
func (s *sender) encode(groups []batch.Group[*request]) (*script.Call, func()) {
	var parts []part
	for _, g := range groups {
		for _, r := range g.Items {
			if r.ctx.Err() != nil {
				continue
			}
			i := slices.IndexFunc(parts, func(p part) bool { return p.store.name == r.store.name && p.store.retention == r.store.retention })
			if i < 0 {
				i, parts = len(parts), append(parts, part{store: r.store, requests: make([]*request, 0, len(g.Items))})
			}
			parts[i].requests, parts[i].size = append(parts[i].requests, r), parts[i].size+len(r.args)
		}
	}
	calls := make([]*script.Call, len(parts))
	for i, p := range parts {
		calls[i] = p.store.call(s.script, p.size)
		for _, r := range p.requests {
			for at := range r.args {
				calls[i].Ref(&r.args[at])
			}
		}
	}
	finish := func() {
		for i, p := range parts {
			s.answer(p, calls[i])
		}
	}
	if len(calls) == 1 {
		return calls[0], finish
	}
	// A batcher sends one call, so several go from here, as one pipeline. Callers see a closed client for themselves.
	if len(calls) > 1 && s.client.Run(context.Background(), calls...) == nil {
		finish()
	}
	return nil, nil
}

func (s *sender) answer(p part, call *script.Call) {
	texts, err := call.Texts()
	if err == nil && (len(texts) != 1 || len(texts[0]) != p.size/s.width) {
		err = errReply
	}
	at := 0
	for _, r := range p.requests {
		if count := len(r.args) / s.width; err == nil {
			r.answers, at = texts[0][at:at+count], at+count
		}
		r.done <- err
	}
}
