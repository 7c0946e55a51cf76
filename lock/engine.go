package lock

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/notify"
	"github.com/redlatch/redlatch/internal/script"
)

// drainPatience is how long Close waits for the next release to be confirmed.
const drainPatience = time.Second

// engine is the lock state of one client, shared by its Lockers. docs/architecture.md follows a call through it.
type engine struct {
	client          *core.Client
	id              string
	keys            keyspace.Keys
	maxLease, inbox string // the first arguments of every script
	batcher         *batch.Batcher[*claim]
	start           func() // starts the background work, on the first acquire
	tendNow         chan struct{}
	pauseLogged     atomic.Int64 // the end of the last pause that was logged

	mu         mutex // guards the rest, and every line and claim
	lines      map[lineKey]*line
	mostLines  int // since lines was made
	schedule   *lease.Schedule[*claim]
	tables     [keyspace.Shards]table
	anyOffset  time.Duration // for a table that has not answered yet
	ids        uint32        // made so far
	subscribed bool
	closed     bool
	unfinished int           // lost holds, releases and rounds of tending that Close waits for
	progress   chan struct{} // tells Close that one has finished
}

// table is what the client knows of one lock table's server.
type table struct {
	epoch.Witness               // needs no mutex
	heard         lease.Instant // its last reply
	offset        time.Duration // its clock less ours, too high by at most a round trip
}

func engineOf(client *redlatch.Client) (*engine, error) {
	if client == nil {
		return nil, errors.New("lock: the client is nil; make one with redlatch.New or redlatch.Open")
	}
	hub, err := notify.For((*core.Client)(client))
	if err != nil {
		return nil, err
	}
	return core.Shared((*core.Client)(client), func(client *core.Client) *engine { return newEngine(client, hub) })
}

func newEngine(client *core.Client, hub *notify.Hub) *engine {
	settings := client.Settings()
	e := &engine{
		client:   client,
		id:       newClientID(),
		keys:     settings.Keys.Locks(),
		maxLease: strconv.FormatInt(settings.MaxLease.Microseconds(), 10),
		inbox:    settings.Keys.Inbox(""),
		tendNow:  make(chan struct{}, 1),
		lines:    map[lineKey]*line{},
		progress: make(chan struct{}, 1),
	}
	e.batcher = batch.New(client, e.keys, e.encode)
	e.schedule = lease.NewSchedule(&e.mu, e.ring)
	e.start = sync.OnceFunc(func() {
		client.Go(e.schedule.Run)
		client.Go(e.tend)
		hub.Listen(settings.Keys.Inbox(e.id), e)
	})
	return e
}

// call starts a call of one of the lock scripts.
func (e *engine) call(s *script.Script, keys []string, room int) *script.Call {
	return s.Call(keys, 2+room).Ref(&e.maxLease).Ref(&e.inbox)
}

// callOn starts a call of a script that begins with single.lua.
func (e *engine) callOn(s *script.Script, shard int) *script.Call {
	return e.call(s, e.keys[shard:shard+1], 3).Int(e.tables[shard].Seen())
}

// serverTime returns what the table's clock shows at the given instant, or later. Before any reply it returns a time long
// past, so that the first acquire is refused as late and brings a reading.
func (e *engine) serverTime(shard int, at lease.Instant) int64 {
	return (time.Duration(at) + cmp.Or(e.tables[shard].offset, e.anyOffset)).Microseconds()
}

// heardFrom records a reply, and the server's time if it has one.
func (e *engine) heardFrom(shard int, stamp int64, sent, now lease.Instant) {
	t := &e.tables[shard]
	t.heard = now
	if stamp == 0 {
		return
	}
	if e.anyOffset == 0 {
		e.requestTending()
	}
	t.offset = time.Duration(stamp)*time.Microsecond - time.Duration(sent)
	e.anyOffset = t.offset
}

// notePause logs a pause once, and starts it on the other tables. It must not have the mutex.
func (e *engine) notePause(stamp, opens int64, cause epoch.Cause) {
	// The tables of one server notice a loss at slightly different times. A later end alone is no new loss.
	logged := e.pauseLogged.Load()
	if stamp < logged || !e.pauseLogged.CompareAndSwap(logged, opens+time.Second.Microseconds()) {
		return
	}
	settings := e.client.Settings()
	settings.Logger.Warn("redlatch: no new lock is granted until any holder that Redis forgot has run out",
		"cause", cause.String(), "wait", (time.Duration(opens-stamp) * time.Microsecond).Round(time.Millisecond),
		"prefix", string(settings.Keys))
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requestTending()
}

// forget drops an empty line. A Go map never shrinks, so after a peak it is replaced.
func (e *engine) forget(l *line) {
	e.mostLines = max(e.mostLines, len(e.lines))
	delete(e.lines, l.lineKey)
	if e.mostLines > 4096 && len(e.lines) < e.mostLines/8 {
		lines := make(map[lineKey]*line, len(e.lines))
		maps.Copy(lines, e.lines)
		e.lines, e.mostLines = lines, 0
	}
}

// Message takes a notice from the client's inbox.
func (e *engine) Message(payload string) {
	n, ok := parseNotice(payload)
	if !ok {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	l, now := e.lines[n.line], lease.Now()
	switch {
	case l == nil || len(n.id) != idLength || !strings.HasPrefix(l.claim.ticket, n.id): // the claim is over
	case n.tokens > 0 && l.claim.phase == asking:
		l.claim.recorded = true
		e.offered(l.claim, n, now)
	case n.tokens == 0 && l.claim.phase == holding:
		e.lose(l.claim, errForced, now)
	}
}

// Subscribed has every waiter ask again, because a notice may have been missed.
func (e *engine) Subscribed(live bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if live == e.subscribed {
		return
	}
	e.subscribed = live
	now := lease.Now()
	for _, l := range e.lines {
		if c := l.claim; c.phase == asking && c.recorded {
			e.send(c, now)
		}
	}
}

// Drain ends every hold and wait, and waits for the releases for as long as they make progress. Do sends its own, once its
// function has returned.
func (e *engine) Drain() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	now := lease.Now()
	for _, l := range maps.Clone(e.lines) {
		e.refuseAll(l, redlatch.ErrClosed)
		if l.holder != nil {
			e.lose(l.claim, errClosed, now)
		} else {
			e.dropIfUnwanted(l, now)
		}
	}
	for _, c := range e.schedule.Items() {
		if c.phase == lost && !c.working {
			c.setTerm(lease.Term{Sent: now})
			e.release(c, now)
		}
	}
	for stuck := false; e.unfinished > 0 && !stuck; {
		e.mu.Unlock()
		select {
		case <-e.progress:
		case <-time.After(drainPatience):
			stuck = true
		}
		e.mu.Lock()
	}

	var err error
	for _, c := range e.schedule.Items() {
		if c.phase == lost {
			err = errStillWorking
		} else if c.recorded {
			err = unconfirmed(fmt.Errorf("%w at Close", errSilent))
		}
		e.finish(c, unconfirmed(redlatch.ErrClosed))
	}
	return err
}

func (e *engine) finishOne() {
	e.unfinished--
	if e.closed {
		select {
		case e.progress <- struct{}{}:
		default:
		}
	}
}
