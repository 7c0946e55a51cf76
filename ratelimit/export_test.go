package ratelimit

import (
	"context"
	"testing/fstest"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// LocalKeys is the bound on the keys that a client remembers for outages.
const LocalKeys = localKeys

// UseClock makes the script of l's client read the time, in microseconds, from the Redis key "clock".
func (l *Limiter) UseClock() {
	l.engine.script = script.Load("batch.lua", fstest.MapFS{"lua/clock.lua": {Data: []byte("now = call('GET', 'clock') + 0")}}, lua)
}

// RedisKey returns where key is stored.
func (l *Limiter) RedisKey(key string) string { return l.starts[keyspace.ShardOf(key)] + key }

// Remembered counts the keys that l's client remembers for outages.
func (l *Limiter) Remembered() int { return l.engine.local.meters.EstimatedSize() }

// InLine counts the waiters of key. It is -1 if no key has a line.
func (l *Limiter) InLine(key string) int {
	l.lines.mu.Lock()
	defer l.lines.mu.Unlock()
	if l.lines.byKey == nil {
		return -1
	}
	return l.lines.byKey[key].waiters.Len()
}

// Asking counts the waiters of key whose turn it is.
func (l *Limiter) Asking(key string) int {
	l.lines.mu.Lock()
	defer l.lines.mu.Unlock()
	return l.lines.byKey[key].asking
}

// Ask is one of the requests of a batch.
type Ask struct {
	Limiter *Limiter
	Key     string
	Permits int // or 0 to peek
}

// Together sends requests as one batch, and returns their outcomes.
func Together(asks ...Ask) (decisions []Decision, errs []error) {
	var items []*request
	for _, a := range asks {
		q := question{a.Limiter.rule, opTake, a.Permits}
		if a.Permits == 0 {
			q.op, q.permits = opPeek, 1
		}
		items = append(items, newRequest(q, a.Limiter.RedisKey(a.Key), 0, nil))
	}
	asks[0].Limiter.engine.sendNow(items...)
	for _, r := range items {
		decisions, errs = append(decisions, r.decision), append(errs, r.err)
	}
	return decisions, errs
}

func (e *engine) sendNow(items ...*request) {
	call, finish := e.encode([]batch.Group[*request]{{Items: items}})
	script.Run(context.Background(), e.client.Settings().Redis, call)
	finish()
}

// LocalMeter returns a key's share under config, as a function that takes permits at a time of the test's choice.
func LocalMeter(config Config) func(now time.Time, permits int) (allowed bool, wait time.Duration) {
	config, _ = config.complete()
	m := config.newMeter()
	return func(now time.Time, permits int) (bool, time.Duration) {
		free, wait := m.look(now, permits)
		if free >= permits {
			m.take(now, permits)
		}
		return free >= permits, wait
	}
}
