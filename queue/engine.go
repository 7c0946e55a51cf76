package queue

import (
	"embed"
	"sync"
	"sync/atomic"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/notify"
	"github.com/redlatch/redlatch/internal/script"
)

//go:embed lua
var lua embed.FS

var (
	enqueueScript = script.Load("enqueue.lua", lua)
	settleScript  = script.Load("settle.lua", lua)
	pollScript    = script.Load("poll.lua", lua)
	leaveScript   = script.Load("leave.lua", lua)
	statsScript   = script.Load("stats.lua", lua)
	deadScript    = script.Load("dead.lua", lua)
)

// How many arguments enqueue.lua and settle.lua take for each job.
const enqueueWidth, settleWidth = 3, 5

// engine is what the queues of one client share, so that goroutines and subscriptions do not grow with their number.
type engine struct {
	client             *core.Client
	channel            string
	enqueues, verdicts *sender
	// Workers stop at closing. Other calls go on until closed, so that their handlers can still enqueue.
	closing, closed chan struct{}
	listen          func() error
	hinted          atomic.Bool // hints arrive

	mu      sync.Mutex // guards workers, and orders working against closing
	workers map[*worker]struct{}
	working sync.WaitGroup
}

func newEngine(client *core.Client) *engine {
	e := &engine{
		client:   client,
		channel:  client.Settings().Keys.QueueHints(),
		enqueues: newSender(client, enqueueScript, enqueueWidth, batch.Bulk),
		verdicts: newSender(client, settleScript, settleWidth, batch.Urgent),
		closing:  make(chan struct{}),
		closed:   make(chan struct{}),
		workers:  map[*worker]struct{}{},
	}
	e.listen = sync.OnceValue(func() error {
		hub, err := notify.For(client)
		if err == nil {
			hub.Listen(e.channel, e)
		}
		return err
	})
	return e
}

// Hosts makes the engine a core.Host.
func (*engine) Hosts() {}

// Drain stops the workers gracefully, and then fails the waiting calls.
func (e *engine) Drain() error {
	e.mu.Lock()
	close(e.closing)
	e.mu.Unlock()
	e.working.Wait()
	close(e.closed)
	return nil
}

// join makes w hear hints, and Drain wait for it to leave.
func (e *engine) join(w *worker) error {
	if err := e.listen(); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if isClosed(e.closing) {
		return redlatch.ErrClosed
	}
	e.workers[w] = struct{}{}
	e.working.Add(1)
	return nil
}

func (e *engine) leave(w *worker) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.workers, w)
	e.working.Done()
}

// Message wakes the workers of the named queue, or all for no name.
func (e *engine) Message(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for w := range e.workers {
		if name == "" || name == w.name {
			w.hint.raise()
		}
	}
}

// Subscribed wakes all workers when hints start or stop arriving, since they may have missed one.
func (e *engine) Subscribed(live bool) {
	if e.hinted.Swap(live) != live {
		e.Message("")
	}
}

// signal tells one goroutine that something has happened since it last looked.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
