package httpcache

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// askEvery is how often a clock that is in use asks Redis for the time.
const askEvery = 30 * time.Second

// instant is a time by the clock of Redis, in nanoseconds since 1970.
type instant int64

// clock follows that of Redis, so that processes agree on a response's age whatever their own wall clocks say. Those stand in
// until Redis has first answered. Expiry does not depend on it.
type clock struct {
	client  *core.Client
	started time.Time
	origin  atomic.Int64 // the instant of started
	nextAsk atomic.Int64 // a Duration since started
}

func newClock(client *core.Client) *clock {
	c := &clock{client: client, started: time.Now()}
	c.origin.Store(c.started.UnixNano())
	c.now()
	return c
}

func (c *clock) now() instant {
	elapsed := time.Since(c.started)
	if due := c.nextAsk.Load(); int64(elapsed) >= due && c.nextAsk.CompareAndSwap(due, int64(elapsed+askEvery)) {
		c.client.Go(c.ask)
	}
	return instant(c.origin.Load() + int64(elapsed))
}

func (c *clock) ask(ctx context.Context) {
	sent := time.Since(c.started)
	there, err := c.client.Settings().Redis.Time(ctx).Result()
	// A slow answer says too little about when it was true.
	if trip := time.Since(c.started) - sent; err == nil && trip < time.Second {
		c.origin.Store(there.UnixNano() - int64(sent+trip/2))
	}
}
