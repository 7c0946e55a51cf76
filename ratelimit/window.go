package ratelimit

import (
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

// windowSlots bounds the entries in a key's log. With a higher rate, the grants of one slot of time share an entry.
const windowSlots = 128

// window is the rule of window.lua. Its state is the permits in use; the wait of a request that the script denied; and
// the time until the newest permit comes back, all as the script left them but for the first.
type window struct {
	rate   int
	micros int64
	slot   int64 // in microseconds
}

func newWindow(c Config) *window {
	w := &window{rate: c.Rate, micros: (c.Per + time.Microsecond - 1).Microseconds(), slot: 1}
	if c.Rate > windowSlots {
		w.slot = w.micros / windowSlots
	}
	return w
}

func (*window) weight() int { return 2 }

func (w *window) describe(call *script.Call, permits int) {
	call.Text("window").Int(int64(w.rate)).Int(w.micros).Int(w.slot).Int(int64(permits)).Text("").Text("")
}

func (w *window) free(s state) int { return int(max(int64(w.rate)-s[0], 0)) }

func (w *window) resetAfter(s state, taken int) time.Duration {
	if taken > 0 {
		return micros(max(s[2], w.micros))
	}
	return micros(s[2])
}

func (w *window) retryAfter(s state, _, _ int) time.Duration {
	if s[1] == 0 { // the key was idle, and the same script call has used it up
		return micros(w.micros)
	}
	return micros(s[1])
}
