package lock

import (
	"cmp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/notify"
	"github.com/redlatch/redlatch/internal/script"
)

// tables is an engine whose store is a prefix's lock tables in Redis.
type tables struct {
	*engine
	hub             *notify.Hub
	keys            keyspace.Keys
	maxLease, inbox string // the first arguments of every script
	batcher         *batch.Batcher[*claim]
	tendNow         chan struct{}
	pauseLogged     atomic.Int64 // the end of the last pause that was logged
	server          atomic.Int64 // tells the last one that answered from others, alike in every process
	witnesses       [keyspace.Shards]epoch.Witness

	// Guarded by the engine's mutex.
	claims    shrinkingMap[claimKey, *claim] // that a notice may be for, and that no open line leads to
	offsets   [keyspace.Shards]time.Duration // the server's clock less ours, too high by at most a round trip
	anyOffset time.Duration                  // for a table that has not answered yet
}

// claimKey is the number of a claim's id, and the hash of its name.
type claimKey struct{ number, hash uint64 }

func tablesOf(client *redlatch.Client) (*tables, error) {
	inner, err := coreClient(client)
	if err != nil {
		return nil, err
	}
	hub, err := notify.For(inner)
	if err != nil {
		return nil, err
	}
	return core.Shared(inner, func(client *core.Client) *tables {
		settings := client.Settings()
		t := &tables{
			hub:      hub,
			keys:     settings.Keys.Locks(),
			maxLease: strconv.FormatInt(settings.MaxLease.Microseconds(), 10),
			inbox:    settings.Keys.Inbox(""),
			tendNow:  make(chan struct{}, 1),
		}
		t.engine, t.batcher = newEngine(client, t), batch.New(client, t.keys, t.encode)
		return t
	})
}

func (t *tables) open() {
	t.client.Go(t.tend)
	t.hub.Listen(t.client.Settings().Keys.Inbox(t.id), t)
}

func (t *tables) queue(c *claim, priority batch.Priority) {
	// What the operation costs Redis, beside taking a free lock with a short name.
	weight := 1 + len(c.line.name)/256
	if c.phase == holding || c.place.stamp != 0 {
		weight *= 3
	}
	t.batcher.Add(c, c.line.shard(), priority, weight)
}

func (t *tables) reached(l *line, floor int64) bool { return t.witnesses[l.shard()].Seen() >= floor }

// index makes sure that a notice finds c.
func (t *tables) index(c *claim) {
	if !c.indexed && (!c.line.open || c.line.claim != c) {
		c.indexed = true
		t.claims.set(claimKey{uint64(c.number), c.line.hash}, c)
	}
}

func (t *tables) forget(c *claim) {
	if c.indexed {
		t.claims.delete(claimKey{uint64(c.number), c.line.hash})
	}
}

// call starts a call of one of the lock scripts.
func (t *tables) call(s *script.Script, keys []string, room int) *script.Call {
	return s.Call(keys, 2+room).Ref(&t.maxLease).Ref(&t.inbox)
}

// callOn starts a call of a script that begins with single.lua.
func (t *tables) callOn(s *script.Script, shard int) *script.Call {
	return t.call(s, t.keys[shard:shard+1], 3).Int(t.witnesses[shard].Seen())
}

// serverTime returns what the table's clock shows at the given instant, or later. Before any reply it returns a time long
// past, so that the first acquire is refused as late and brings a reading.
func (t *tables) serverTime(shard int, at lease.Instant) int64 {
	return (time.Duration(at) + cmp.Or(t.offsets[shard], t.anyOffset)).Microseconds()
}

// heardFrom records a reply, and the server's time if it has one.
func (t *tables) heardFrom(shard int, stamp int64, sent, now lease.Instant) {
	t.heard[shard] = now
	if stamp == 0 {
		return
	}
	if t.anyOffset == 0 {
		t.requestTending()
	}
	t.anyOffset = time.Duration(stamp)*time.Microsecond - time.Duration(sent)
	t.offsets[shard] = t.anyOffset
}

// notePause logs a pause once, and starts it on the other tables. It must not have the mutex.
func (t *tables) notePause(stamp, opens int64, cause epoch.Cause) {
	// The tables of one server notice a loss at slightly different times. A later end alone is no new loss.
	logged := t.pauseLogged.Load()
	if stamp < logged || !t.pauseLogged.CompareAndSwap(logged, opens+time.Second.Microseconds()) {
		return
	}
	settings := t.client.Settings()
	settings.Logger.Warn("redlatch: no new lock is granted until any holder that Redis forgot has run out",
		"cause", cause.String(), "wait", (time.Duration(opens-stamp) * time.Microsecond).Round(time.Millisecond),
		"prefix", string(settings.Keys))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requestTending()
}

// Message takes a notice from the client's inbox.
func (t *tables) Message(payload string) {
	n, ok := parseNotice(payload)
	if !ok {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	hash := xxh3.HashString(n.name)
	c, now := t.claims.get(claimKey{n.number, hash}), lease.Now()
	if l := t.lines.get(lineKey{lease: n.lease}.slot(hash)); c == nil && l != nil {
		c = l.claim
	}
	switch {
	case c == nil || c.line.name != n.name || !strings.HasPrefix(c.ticket, n.id): // the claim is over
	case n.tokens > 0 && c.phase == asking:
		c.recorded = true
		t.offered(c, n, now)
	case n.tokens == 0 && c.phase == holding:
		t.lose(c, errForced, now)
	}
}

// Subscribed has every waiter ask again, and every holder renew, because a notice may have been missed.
func (t *tables) Subscribed(live bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if live == t.subscribed {
		return
	}
	t.subscribed = live
	now := lease.Now()
	for _, c := range t.schedule.Items() {
		if c.phase == asking && c.recorded {
			t.send(c, now)
		} else if c.phase == holding && live {
			t.refreshSoon(c, now)
		}
	}
}
