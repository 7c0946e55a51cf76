package lock

import (
	"context"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
)

// RelyOnHints turns off the timer of a client's latches and observers, and returns a function that says whether hints arrive.
func RelyOnHints(client *redlatch.Client) (subscribed func() bool) {
	f, _ := changeFeedOf(client)
	f.mu.Lock()
	f.quiet, f.deaf = time.Hour, 2*time.Hour
	f.mu.Unlock()
	return func() bool { return f.interval() == time.Hour }
}

// Followers counts the waits for a latch's round, and the observers, that a client has.
func Followers(client *redlatch.Client) (count int) {
	f, _ := changeFeedOf(client)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, followers := range f.followers {
		count += max(len(followers), 1) // an empty set is a leak
	}
	return count
}

// WaitsInAnOutage reports whether a wait of the latch's client has noticed that Redis is unavailable.
func WaitsInAnOutage(l *Latch) bool {
	all, _ := core.Shared(l.changes.client, newLatchWaits)
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, w := range all.byRound {
		if w.err != nil {
			return true
		}
	}
	return false
}

// CountDownWithin is CountDown with another time for the request to arrive in.
func CountDownWithin(ctx context.Context, l *Latch, limit time.Duration) (int64, error) {
	return l.countDown(ctx, "C"+newLatchID(), limit)
}
