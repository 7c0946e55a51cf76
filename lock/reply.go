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
	stamp, server, rows := reply[0], reply[1], reply[2:]
	if server != 0 {
		r.store.server.Store(server)
	} else if stamp != 0 {
		r.store.client.WarnOnce(epoch.BlindWarning)
	}
	for row := range slices.Chunk(rows, replyColumns) {
		if row[atOpens] != 0 {
			r.store.notePause(stamp, row[atOpens], epoch.Cause(row[atCause]))
		}
	}
	r.apply(stamp, rows)
}

func (r *request) apply(stamp int64, rows []int64) {
	t := r.store
	t.silentSince.Store(0)
	t.mu.Lock()
	defer t.mu.Unlock()
	now, position := lease.Now(), int64(0)
	for _, table := range r.tables {
		t.heardFrom(table.shard, stamp, r.sent, now)
		clock := int64(0)
		for _, op := range table.operations {
			ans := answer{stamp: stamp}
			if len(rows) > 0 && rows[atPosition] == position {
				ans.verdict, ans.a, ans.b, ans.pause = verdict(rows[atVerdict]), rows[atA], rows[atB], epoch.Cause(rows[atCause])
				clock, rows = max(clock, rows[atClock]), rows[replyColumns:]
			} else if op.phase == asking {
				ans.verdict, ans.a, ans.b = granted, stamp, 1
				clock = max(clock, stamp)
			}
			position++
			t.arrived(op, ans, now)
		}
		t.witnesses[table.shard].Saw(clock)
	}
	r.dropRiders(now)
}

func (r *request) fail(err error) {
	t, transient, unsent := r.store, script.Transient(err), script.Unsent(err)
	t.mu.Lock()
	defer t.mu.Unlock()
	now := lease.Now()
	for _, op := range r.operations {
		t.missed(op, err, transient, unsent, now)
	}
	r.dropRiders(now)
}

// dropRiders confirms the floors that have been reached, and has the others sent. A later revision is on its way by itself.
func (r *request) dropRiders(now lease.Instant) {
	for _, rider := range r.riders {
		if c := rider.claim; c.phase == holding && c.changes.revision == rider.revision {
			if r.store.reached(c.line, c.changes.floor) {
				r.store.tellAmenders(c, rider.revision, nil)
				r.store.refreshSoon(c, now)
			} else {
				r.store.send(c, now)
			}
		}
	}
}
