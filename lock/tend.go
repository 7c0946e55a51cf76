package lock

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

// tendInterval is how often a client that takes locks sweeps the tables.
const tendInterval = 10 * time.Second

// requestTending has every table visited: on first use, and after a loss so that all their pauses run at once.
// It needs the mutex.
func (e *engine) requestTending() {
	select {
	case e.tendNow <- struct{}{}:
		e.unfinished++
	default:
	}
}

// tend runs tend.lua on all tables when asked to, and now and then while the client is in use.
func (e *engine) tend(ctx context.Context) {
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	var idsSeen uint32
	var more bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			e.mu.Lock()
			if more || e.ids != idsSeen {
				idsSeen = e.ids
				e.requestTending()
			}
			e.mu.Unlock()
		case <-e.tendNow:
			more = e.tendTables(ctx)
			e.mu.Lock()
			e.finishOne()
			e.mu.Unlock()
			if more {
				ticker.Reset(10 * time.Millisecond)
			} else {
				ticker.Reset(tendInterval)
			}
		}
	}
}

// tendTables makes one round, and reports whether much is left to sweep. What fails waits for the next round.
func (e *engine) tendTables(ctx context.Context) (more bool) {
	calls := make([]*script.Call, len(e.keys))
	for shard := range calls {
		calls[shard] = e.callOn(tendScript, shard)
	}
	script.Run(ctx, e.client.Settings().Redis, calls...)
	for shard, call := range calls {
		if reply, err := call.Ints(); err == nil {
			e.tables[shard].Saw(reply[0])
			more = more || reply[1] == 1
		}
	}
	return more
}
