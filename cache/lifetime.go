package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/lease"
)

// closeGrace is how long Close waits for loaders to return, and for Redis to confirm what is on its way.
const closeGrace = time.Second

// lifetime is what the caches of one client share: their goroutines, and the order in which those end.
type lifetime struct {
	// open ends when Close begins: loads are cancelled and members leave. lingering ends when the grace is over.
	open, lingering  context.Context
	close, stopGrace context.CancelFunc
	reporter         reporter

	alarmsMu sync.Mutex
	alarms   *lease.Schedule[*loadAlarm]

	mu      sync.RWMutex // orders enter against the end of open
	running sync.WaitGroup
}

func lifetimeOf(client *core.Client) (*lifetime, error) {
	return core.Shared(client, func(client *core.Client) *lifetime {
		l := &lifetime{reporter: reporter{client: client}}
		l.open, l.close = context.WithCancel(context.Background())
		l.lingering, l.stopGrace = context.WithCancel(context.Background())
		l.alarms = lease.NewSchedule(&l.alarmsMu, func(a *loadAlarm, _ lease.Instant) { a.ring() })
		client.Go(l.alarms.Run)
		l.start(func() { l.reporter.run(l) })
		return l
	})
}

func (l *lifetime) closed() bool { return l.open.Err() != nil }

// enter counts a goroutine that Close is to wait for. It returns false if Close has begun.
func (l *lifetime) enter() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed() {
		return false
	}
	l.running.Add(1)
	return true
}

// start runs work on such a goroutine.
func (l *lifetime) start(work func()) bool {
	if !l.enter() {
		return false
	}
	go func() {
		defer l.running.Done()
		work()
	}()
	return true
}

// Drain ends the caches' work. A loader that ignores its context is left to run, as nothing can stop it.
func (l *lifetime) Drain() error {
	l.mu.Lock()
	l.close()
	l.mu.Unlock()
	l.alarmsMu.Lock()
	for _, a := range l.alarms.Items() {
		l.alarms.Hasten(a, lease.Now())
	}
	l.alarmsMu.Unlock()

	ended := make(chan struct{})
	go func() {
		l.running.Wait()
		close(ended)
	}()
	grace := time.AfterFunc(closeGrace, l.stopGrace)
	defer l.stopGrace()
	defer grace.Stop()
	select {
	case <-ended:
	case <-time.After(2 * closeGrace):
		return errors.New("cache: a loader still runs, though its context has ended")
	}
	return l.reporter.undelivered()
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal sends on a channel with room for one, unless a signal is waiting there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
