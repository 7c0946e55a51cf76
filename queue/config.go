package queue

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// The values that a zero Config stands for.
const (
	DefaultConcurrency = 16
	DefaultMaxAttempts = 20
	DefaultBackoff     = time.Second
	DefaultMaxBackoff  = 10 * time.Minute
	DefaultLease       = 30 * time.Second
	DefaultGrace       = 10 * time.Second
	DefaultRetention   = 24 * time.Hour
)

const (
	mostConcurrency = 1000
	// round is what a ticket counts attempts up to. It is ROUND in queue.lua.
	round = 1_000_000
)

// Config says how jobs are run and remembered. Give every client of a queue the same MaxAttempts and Retention.
// The zero value is ready to use.
type Config struct {
	// Concurrency is how many handlers one call of Work runs at a time, up to 1,000. The default is 16.
	Concurrency int

	// MaxAttempts is how often a job is tried before it becomes a dead letter, up to 999,999. The default is 20.
	MaxAttempts int

	// Backoff is the pause after a job's first failure. It doubles with each further one, up to MaxBackoff, and up to half
	// of it is taken off at random. The defaults are 1 s and 10 min, each moved as far as the other needs.
	Backoff, MaxBackoff time.Duration

	// Lease is how long a worker may be out of touch with Redis before its jobs go to others, from 1 s to 1 h. It does not
	// limit how long a job may run. The default is 30 s.
	Lease time.Duration

	// Grace is how long running jobs get to finish once Work has been told to stop. The default is 10 s.
	Grace time.Duration

	// Retention is how long after its job has finished an id is still a duplicate, from 1 s. The default is 24 h.
	Retention time.Duration
}

// complete fills in the defaults and checks the ranges.
func (c Config) complete() (Config, error) {
	c.Concurrency, c.MaxAttempts = cmp.Or(c.Concurrency, DefaultConcurrency), cmp.Or(c.MaxAttempts, DefaultMaxAttempts)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(DefaultMaxBackoff, c.Backoff))
	c.Backoff = cmp.Or(c.Backoff, min(DefaultBackoff, c.MaxBackoff))
	c.Lease, c.Grace, c.Retention = cmp.Or(c.Lease, DefaultLease), cmp.Or(c.Grace, DefaultGrace), cmp.Or(c.Retention, DefaultRetention)
	return c, errors.Join(
		checkRange("Config.Concurrency", c.Concurrency, 1, mostConcurrency),
		checkRange("Config.MaxAttempts", c.MaxAttempts, 1, round-1),
		checkRange("Config.Backoff", c.Backoff, time.Millisecond, MaxDelay),
		checkRange("Config.MaxBackoff", c.MaxBackoff, max(c.Backoff, time.Millisecond), MaxDelay),
		checkRange("Config.Lease", c.Lease, time.Second, time.Hour),
		checkRange("Config.Grace", c.Grace, time.Nanosecond, MaxDelay),
		checkRange("Config.Retention", c.Retention, time.Second, MaxDelay),
	)
}

func checkRange[N int | time.Duration](what string, value, lowest, highest N) error {
	if value < lowest || value > highest {
		return fmt.Errorf("queue: %s is %v; use %v to %v", what, value, lowest, highest)
	}
	return nil
}
