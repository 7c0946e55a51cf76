// Package epoch notices when Redis may have lost acknowledged writes. The rules are in lua/epoch.lua; this side keeps
// what the client has seen.
package epoch

import (
	"embed"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

// Lua has the files that a feature's scripts include: observe.lua, after it epoch.lua, and then declared.lua.
//
//go:embed lua
var Lua embed.FS

var fresh = script.Load("fresh.lua", Lua)

// BlindWarning is what a client logs, once, when it finds that it may not run INFO.
const BlindWarning = "redlatch: INFO is denied, so a failover or a restart from a snapshot is noticed only by clients that saw the lost writes; allow INFO"

// DeclareFresh returns a call that starts an absent hash with no pause.
func DeclareFresh(key string, maxLease time.Duration) *script.Call {
	return fresh.Call([]string{key}, 1).Int(maxLease.Microseconds())
}

// Cause is why writes may have been lost, numbered as in epoch.lua.
type Cause int64

var causes = map[Cause]string{
	1: "Redis has just started",
	2: "this server was promoted, or restarted from a snapshot",
	3: "Redis has evicted keys",
	4: "Redis has lost writes that this client saw",
	5: "there is no stored state, and without INFO its age is unknown",
}

func (c Cause) String() string { return causes[c] }

// Witness remembers the highest clock value seen in the header of one hash. A lower one later on proves a loss, even where INFO is
// denied. It is safe for concurrent use.
type Witness struct{ seen atomic.Int64 }

// Seen returns the number to send with a call.
func (w *Witness) Seen() int64 { return w.seen.Load() }

// Saw records the number from a reply.
func (w *Witness) Saw(clock int64) {
	for old := w.seen.Load(); clock > old && !w.seen.CompareAndSwap(old, clock); {
		old = w.seen.Load()
	}
}
