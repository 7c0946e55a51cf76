package main

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

// A contender that is set up wrongly would make the comparison meaningless. The rounds check for overlaps themselves.
func TestEveryContenderLocksAndExcludes(t *testing.T) {
	*rounds, *duration = 1, 300*time.Millisecond
	server := redistest.Start(t)
	hot := workload{clients: 2, goroutines: 2, names: 1, held: 50 * time.Microsecond}
	for _, r := range race(&harness{}, server, server.Addr, hot, contenders()) {
		if m := r.median(); m.calls <= m.failures {
			t.Errorf("%s never got the lock: %+v", r.name, m)
		}
	}
}
