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
func (t *tables) requestTending() {
	select {
	case t.tendNow <- struct{}{}:
		t.unfinished++
	default:
	}
}

// tend runs tend.lua on all tables when asked to, and now and then while the client is in use.
func (t *tables) tend(ctx context.Context) {
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	var idsSeen uint32
	var more bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			t.mu.Lock()
			if more || t.ids != idsSeen {
				idsSeen = t.ids
				t.requestTending()
			}
			t.mu.Unlock()
		case <-t.tendNow:
			more = t.tendTables(ctx)
			t.mu.Lock()
			t.finishOne()
			t.mu.Unlock()
			if more {
				ticker.Reset(10 * time.Millisecond)
			} else {
				ticker.Reset(tendInterval)
			}
		}
	}
}

// tendTables makes one round, and reports whether much is left to sweep. What fails waits for the next round.
func (t *tables) tendTables(ctx context.Context) (more bool) {
	calls := make([]*script.Call, len(t.keys))
	for shard := range calls {
		calls[shard] = t.callOn(tendScript, shard)
	}
	script.Run(ctx, t.client.Settings().Redis, calls...)
	for shard, call := range calls {
		if reply, err := call.Ints(); err == nil {
			t.witnesses[shard].Saw(reply[0])
			more = more || reply[1] == 1
		}
	}
	return more
}
