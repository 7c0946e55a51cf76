package redistest

import (
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

// Main runs a package's tests, and fails if they leave a goroutine behind.
func Main(m goleak.TestingM) {
	logging.Disable()
	// After failed dials go-redis probes once a second, and learns only on waking that its client was closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}
