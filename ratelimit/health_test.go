package ratelimit

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/redistest"
)

// quietGate returns a gate whose probe is already at work, so that it starts none.
func quietGate(rdb redis.UniversalClient) *gate {
	client := core.New(core.Settings{Redis: rdb, Logger: slog.New(slog.DiscardHandler)})
	g := newEngine(client).healthWithin(time.Hour).gateOf(0)
	g.probing = true
	return g
}

func TestTimeInTheQueueOfAnAnsweringServerIsNoOutage(t *testing.T) {
	t.Parallel()
	g := quietGate(redistest.Start(t).Admin)
	r := newRequest(probeQuestion, "k", 0, g)
	defer r.timer.Stop()
	r.queued = lease.Now().Add(-2 * time.Hour)
	g.answered.Store(int64(r.queued))
	g.health.engine.sendNow(newRequest(probeQuestion, "other", 0, g))
	r.onTimer()
	expect.Equal(t, "a queued request has failed", r.settled.Load(), false)

	r.sent.Store(int64(r.queued))
	r.onTimer()
	expect.Is(t, r.err, errTimeout)
}

func TestFailureFromBeforeARecoveryStartsNoOutage(t *testing.T) {
	t.Parallel()
	g := quietGate(nil)
	first, late := newRequest(probeQuestion, "k", 0, g), newRequest(probeQuestion, "k", 0, g)
	late.queued--
	first.settle(Decision{}, errTimeout)
	expect.Equal(t, "outage", g.outage.Load() != nil, true)
	g.conclude(nil)
	g.probing = true
	late.settle(Decision{}, errTimeout)
	expect.Equal(t, "outage", g.outage.Load() != nil, false)
}

// The timer's function may still be running, and would fail the next caller.
func TestRequestWhoseTimerHasFiredIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	r := newRequest(probeQuestion, "k", 0, quietGate(nil))
	r.onTimer() // which sets the timer again
	r.settle(Decision{}, nil)
	r.recycle()
	expect.Equal(t, "key", r.key, "k")
}
