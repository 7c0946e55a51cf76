package lock

import (
	"slices"

	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// The columns of a row in batch.lua's reply.
const (
	atPosition = iota
	atVerdict
	atA
	atB
	atClock
	atOpens
	atCause
	replyColumns
)

// finish takes the outcome of the call.
func (r *request) finish() {
	reply, err := r.call.Ints()
	if err != nil {
		r.fail(err)
		return
	}
	stamp, blind, rows := reply[0], reply[1] == 1, reply[2:]
	if blind {
		r.engine.client.WarnOnce(epoch.BlindWarning)
	}
	for row := range slices.Chunk(rows, replyColumns) {
		if row[atOpens] != 0 {
			r.engine.notePause(stamp, row[atOpens], epoch.Cause(row[atCause]))
		}
	}
	r.apply(stamp, rows)
}

func (r *request) apply(stamp int64, rows []int64) {
	e := r.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	now, position := lease.Now(), int64(0)
	for _, t := range r.tables {
		e.heardFrom(t.shard, stamp, r.sent, now)
		clock := int64(0)
		for _, op := range t.operations {
			c, ans := op.claim, answer{stamp: stamp, sent: r.sent}
			if len(rows) > 0 && rows[atPosition] == position {
				ans.verdict, ans.a, ans.b, ans.pause = verdict(rows[atVerdict]), rows[atA], rows[atB], epoch.Cause(rows[atCause])
				clock, rows = max(clock, rows[atClock]), rows[replyColumns:]
			} else if op.phase == asking {
				ans.verdict, ans.a, ans.b = granted, stamp, 1
				clock = max(clock, stamp)
			}
			position++

			if op.phase == asking {
				c.unanswered--
				queued := op.kind != opTry && (ans.verdict == busy || ans.verdict == again)
				c.recorded = c.recorded || ans.verdict == granted || queued
			}
			if c.phase == op.phase {
				e.answered(c, op.kind, ans, now)
			}
		}
		e.tables[t.shard].Saw(clock)
	}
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
		} else if op.phase == releasing && unsent {
			c.releases--
		}
		if c.phase == op.phase {
			e.failed(c, err, transient, now)
		} else if c.phase == releasing && !c.recorded && c.unanswered == 0 {
			e.finish(c, nil) // Redis never heard of it
		}
	}
}
