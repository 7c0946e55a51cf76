package outbox

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	maxDoublings = 3
	warnEvery    = time.Minute
)

// backoff is a pause that doubles each time, up to eight times its first length.
type backoff struct {
	first     time.Duration
	doublings int
}

func (b *backoff) reset() { b.doublings = 0 }

// next is between half and all of the current length, so that instances which start together drift apart.
func (b *backoff) next() time.Duration {
	length := b.first << b.doublings
	b.doublings = min(b.doublings+1, maxDoublings)
	return length - rand.N(length/2) //nolint:gosec // jitter needs no secrecy
}

// wait returns false if ctx ends first.
func (b *backoff) wait(ctx context.Context) bool {
	select {
	case <-time.After(b.next()):
		return true
	case <-ctx.Done():
		return false
	}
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
