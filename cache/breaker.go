package cache

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
)

const probeEvery = 200 * time.Millisecond

var errBypassed = fmt.Errorf("%w: it has not answered in time", redlatch.ErrUnavailable)

// breaker keeps readers away from a server that does not answer. It is not a library's, which would let a reader's own call
// find out whether the server is back, and could not release those who already wait.
type breaker struct {
	life   *lifetime
	logger *slog.Logger
	probe  func(ctx context.Context) error

	tripped atomic.Pointer[chan struct{}] // nil while the breaker is open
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

// recover probes until the server answers. A blip that the first probe finds over is not worth a line in the log.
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
	}
	if b.reset(); b.life.lingering.Err() != nil {
		b.trip()
	}
}
