package outbox

import (
	"log/slog"
	"time"

	"github.com/redlatch/redlatch/internal/backoff"
)

const warnEvery = time.Minute

// newPause doubles each time, up to eight times its first length.
func newPause(first time.Duration) backoff.Pause {
	return backoff.Pause{First: first, Longest: 8 * first}
}

// troubleLog warns when failures begin and then once a minute, and says when they have ended.
type troubleLog struct {
	logger *slog.Logger
	warned time.Time // zero while all is well
}

func (l *troubleLog) note(err error) {
	switch {
	case err == nil && !l.warned.IsZero():
		l.logger.Info("outbox: the relay has recovered")
		l.warned = time.Time{}
	case err != nil && (l.warned.IsZero() || time.Since(l.warned) >= warnEvery):
		l.logger.Warn("outbox: the relay has failed and will try again; no row is lost", "error", err)
		l.warned = time.Now()
	}
}
