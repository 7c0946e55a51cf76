package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// The most bytes that a limiter's name and a key may have. Any bytes will do.
const (
	MaxNameLength = 256
	MaxKeyLength  = 1024
)

// Decision is the answer to a request for permits. With an error it is the zero value, which allows nothing.
type Decision struct {
	// Allowed says that the permits were taken. A denied call takes none.
	Allowed bool
	// Remaining is the number of permits that the key could take right after this call.
	Remaining int
	// RetryAfter is how long until a denied call would be allowed, if nobody takes permits meanwhile. It is 0 if Allowed.
	RetryAfter time.Duration
	// ResetAfter is how long until the key has its whole burst again.
	ResetAfter time.Duration
	// Local says that Redis was unavailable, so the decision and its numbers are those of this process's share.
	Local bool
}

// Limiter is a limit for each key, which all clients of a prefix share by the limiter's name. It is safe for concurrent use.
type Limiter struct {
	engine *engine
	health *health
	name   string
	config Config
	rule   rule
	starts keyspace.Keys // of the Redis keys
	lines  lines
}

// New returns the limiter of that name. It does no I/O, and the Limiter needs no closing.
func New(client *redlatch.Client, name string, config Config) (*Limiter, error) {
	if client == nil {
		return nil, errors.New("ratelimit: the client is nil; make one with redlatch.New or redlatch.Open")
	}
	if name == "" || len(name) > MaxNameLength {
		return nil, fmt.Errorf("ratelimit: the name has %d bytes; use 1 to %d", len(name), MaxNameLength)
	}
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	e, err := core.Shared((*core.Client)(client), newEngine)
	if err != nil {
		return nil, err
	}
	l := &Limiter{engine: e, health: e.healthWithin(config.RedisTimeout), name: name, config: config}
	if space := e.client.Settings().Keys; config.Algorithm == StrictWindow {
		w := newWindow(config)
		l.rule, l.starts = w, space.Windows(name, w.micros)
	} else {
		l.rule, l.starts = newGCRA(config), space.Buckets(name)
	}
	return l, nil
}

// Allow takes one permit for key, if there is one. A denial is no error.
func (l *Limiter) Allow(ctx context.Context, key string) (Decision, error) {
	return l.AllowN(ctx, key, 1)
}

// AllowN takes n permits for key, or none. More than the burst is ErrExceedsBurst.
//
// A call that ends with its context may have taken the permits, as its request may have been on its way.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Decision, error) {
	if err := l.checkPermits(n); err != nil {
		return Decision{}, err
	}
	return l.decide(ctx, key, opTake, n)
}

// Peek tells whether Allow would succeed just now, and takes nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Decision, error) {
	return l.decide(ctx, key, opPeek, 1)
}

// Reset gives key its whole burst again. While Redis is unavailable it resets only this process's share, and returns
// redlatch.ErrUnavailable.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	if err := l.checkCall(ctx, key); err != nil {
		return err
	}
	l.engine.local.forget(l, key)
	_, err := l.ask(ctx, key, opReset, 1)
	return err
}

func (l *Limiter) decide(ctx context.Context, key string, op operation, n int) (Decision, error) {
	if err := l.checkCall(ctx, key); err != nil {
		return Decision{}, err
	}
	d, err := l.ask(ctx, key, op, n)
	if err != nil && script.Transient(err) && !l.config.FailClosed {
		return l.engine.local.decide(l, key, op, n), nil
	}
	return d, err
}

// ask puts a question to Redis, unless that is known to be unavailable.
func (l *Limiter) ask(ctx context.Context, key string, op operation, n int) (Decision, error) {
	shard := keyspace.ShardOf(key)
	gate := l.health.gateOf(shard)
	if cause := gate.outage.Load(); cause != nil {
		return Decision{}, *cause
	}
	r := newRequest(question{l.rule, op, n}, l.starts[shard]+key, shard, gate)
	r.limiter = l.name
	r.timer.Reset(l.config.RedisTimeout)
	return l.engine.submit(ctx, r)
}

func (l *Limiter) checkPermits(n int) error {
	switch {
	case n < 1:
		return fmt.Errorf("ratelimit: %d permits were asked for; ask for at least 1, or use Peek", n)
	case n > l.config.Burst:
		return fmt.Errorf("%w: %d were asked for, and the burst is %d", ErrExceedsBurst, n, l.config.Burst)
	}
	return nil
}

func (l *Limiter) checkCall(ctx context.Context, key string) error {
	if key == "" || len(key) > MaxKeyLength {
		return fmt.Errorf("ratelimit: the key has %d bytes; use 1 to %d", len(key), MaxKeyLength)
	}
	if l.engine.life.Err() != nil {
		return redlatch.ErrClosed
	}
	return ctx.Err()
}
