package cache

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

const (
	probeEvery = 200 * time.Millisecond
	// Blips are logged once in blipPeriod, if there are more than one in it.
	blipPeriod = time.Minute
)

var errBypassed = fmt.Errorf("%w: it has not answered in time", redlatch.ErrUnavailable)

// breaker keeps readers away from a server that does not answer. It is not a library's, which would let a reader's own call
// find out whether the server is back, and could not release those who already wait.
type breaker struct {
	life   *lifetime
	logger *slog.Logger
	probe  func(ctx context.Context) error

	tripped atomic.Pointer[chan struct{}] // nil while the breaker is open

	// Only recover uses these.
	blipsSince lease.Instant
	blips      int
}

func newBreaker(life *lifetime, logger *slog.Logger, probe func(ctx context.Context) error) *breaker {
	b := &breaker{life: life, logger: logger, probe: probe}
	b.reset()
	return b
}

// watch returns a channel that is closed when the breaker trips, or nil if it is open.
func (b *breaker) watch() <-chan struct{} {
	if tripped := b.tripped.Load(); tripped != nil {
		return *tripped
	}
	return nil
}

func (b *breaker) reset() { b.tripped.Store(new(make(chan struct{}))) }

func (b *breaker) trip() {
	if tripped := b.tripped.Swap(nil); tripped != nil {
		close(*tripped)
		b.life.start(b.recover)
	}
}

// recover probes until the server answers. A blip, which the first probe finds over, is not worth a line in the log
// unless it comes again.
func (b *breaker) recover() {
	ctx := b.life.open
	if err := b.probe(ctx); err != nil && ctx.Err() == nil {
		b.logger.Warn("redlatch: Redis does not answer, so reads of a cache go to its loader", "error", err)
		for err != nil {
			if !sleep(ctx, probeEvery) {
				return
			}
			err = b.probe(ctx)
		}
		b.logger.Info("redlatch: Redis answers again, and a cache uses it")
	} else if err == nil {
		b.noteBlip()
	}
	if b.reset(); b.life.lingering.Err() != nil {
		b.trip()
	}
}

func (b *breaker) noteBlip() {
	if now := lease.Now(); b.blips == 0 || now.Sub(b.blipsSince) > blipPeriod {
		b.blipsSince, b.blips = now, 0
	}
	if b.blips++; b.blips == 2 {
		b.logger.Warn("redlatch: requests of a cache keep failing or timing out, and its reads then go to the loader; " +
			"if values are large or Redis is far, raise Config.RedisTimeout")
	}
}
