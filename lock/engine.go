package lock

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
)

// drainPatience is how long Close waits for the next release to be confirmed.
const drainPatience = time.Second

// store carries out an engine's operations: on the lock tables, or on another back end.
type store interface {
	// open starts the background work.
	open()
	// queue has c's next operation sent soon. It is called with the engine's mutex, as are the rest.
	queue(c *claim, priority batch.Priority)
	// reached reports whether the tokens of l's name are known to have come up to floor.
	reached(l *line, floor int64) bool
	// forget drops what the store has on a claim that is finished.
	forget(c *claim)
}

// engine does the waiting, renewal and loss for all Lockers of one client and store. docs/architecture.md follows a call
// through it.
type engine struct {
	client *core.Client
	store  store
	id     string
	start  func() // starts the background work, on the first acquire

	silentSince atomic.Int64 // the tables' first request since their last reply, as a lease.Instant

	mu         mutex                       // guards the rest, and every line, claim and seat
	lines      shrinkingMap[uint64, *line] // that others may join, by their slot
	crowds     shrinkingMap[crowdKey, *line]
	schedule   *lease.Schedule[*claim] // has every claim that is not finished
	heard      [keyspace.Shards]lease.Instant
	ids        uint32 // made so far
	subscribed bool
	closed     bool
	unfinished int           // lost holds, releases and rounds of tending that Close waits for
	progress   chan struct{} // tells Close that one has finished
}

func newEngine(client *core.Client, s store) *engine {
	e := &engine{client: client, store: s, id: newClientID(), progress: make(chan struct{}, 1)}
	e.schedule = lease.NewSchedule(&e.mu, e.ring)
	e.start = sync.OnceFunc(func() {
		client.Go(e.schedule.Run)
		s.open()
	})
	return e
}

// silence returns for how long Redis has owed a reply and given none.
func (e *engine) silence(now lease.Instant) time.Duration {
	if since := e.silentSince.Load(); since != 0 {
		return now.Sub(lease.Instant(since))
	}
	return 0
}

// newTicket returns a ticket for c's first acquire, with a new id.
func (e *engine) newTicket(c *claim) string {
	e.ids++
	return c.terms().ticket(e.id, e.ids, c.marks())
}

// Drain ends every hold and wait, and waits for the releases for as long as they make progress. Do sends its own, once its
// function has returned.
func (e *engine) Drain() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	now := lease.Now()
	for _, c := range e.schedule.Items() {
		for s := c.line.waiters.first; s != nil; s = s.next {
			s.stake.check(errClosed) // a quorum's hold that has not heard from this server yet
		}
		e.refuseAll(c.line, redlatch.ErrClosed)
	}
	for _, c := range e.schedule.Items() {
		switch c.phase {
		case asking:
			e.dropIfUnwanted(c.line, now)
		case holding:
			e.lose(c, errClosed, now)
		default:
		}
		if c.phase == lost && !c.working() {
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
