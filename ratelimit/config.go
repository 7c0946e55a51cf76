package ratelimit

import (
	"cmp"
	"fmt"
	"time"
)

// Algorithm is a way to count permits.
type Algorithm uint8

const (
	// GCRA gives each key a bucket of Burst permits that refills evenly, by Rate in each Per. A span of Per can thus see
	// a full bucket and its refill: up to Burst + Rate permits.
	GCRA Algorithm = iota

	// StrictWindow never grants a key more than Rate permits in any span of Per. A permit comes back Per after it was
	// taken; with a Rate above 128, up to Per/128 later still.
	StrictWindow
)

// The values that zero fields of a Config stand for.
const (
	DefaultPer          = time.Second
	DefaultLocalShare   = 0.1
	DefaultRedisTimeout = 500 * time.Millisecond
)

const (
	mostPermits             = 1_000_000_000
	shortestPer, longestPer = time.Millisecond, 366 * 24 * time.Hour
	// longestRefill keeps every time in a script far below 2^53 microseconds.
	longestRefill                   = 10 * longestPer
	leastShare                      = 0.0001
	shortestTimeout, longestTimeout = time.Millisecond, time.Hour
)

// Config configures a Limiter. Only Rate is required.
type Config struct {
	// Rate is the number of permits that a key gets in each Per, from 1 to a billion.
	Rate int

	// Per is from 1 ms to 366 days. The default is one second.
	Per time.Duration

	// Burst is the most permits that an idle key can take at once, up to a billion. The default is Rate, and a
	// StrictWindow can have no other.
	Burst int

	// Algorithm is GCRA by default.
	Algorithm Algorithm

	// LocalShare is the share of Rate and Burst that this process grants by itself while Redis is unavailable, from 0.0001
	// to 1. Use one over the number of processes. The default is 0.1, with which ten together keep to the rate.
	LocalShare float64

	// FailClosed makes calls fail with redlatch.ErrUnavailable while Redis is unavailable, instead of deciding locally.
	FailClosed bool

	// RedisTimeout is how long Redis may take to answer before it counts as unavailable, from 1 ms to an hour. Later
	// calls then do not wait for it at all, until it is back. The default is 500 ms.
	RedisTimeout time.Duration
}

// complete fills in the defaults, and checks the result.
func (c Config) complete() (Config, error) {
	c.Per, c.Burst = cmp.Or(c.Per, DefaultPer), cmp.Or(c.Burst, c.Rate)
	c.LocalShare, c.RedisTimeout = cmp.Or(c.LocalShare, DefaultLocalShare), cmp.Or(c.RedisTimeout, DefaultRedisTimeout)
	switch {
	case c.Rate < 1 || c.Rate > mostPermits:
		return c, fmt.Errorf("ratelimit: Config.Rate is %d; use 1 to %d", c.Rate, mostPermits)
	case c.Per < shortestPer || c.Per > longestPer:
		return c, fmt.Errorf("ratelimit: Config.Per is %v; use %v to 366 days", c.Per, shortestPer)
	case c.Burst < 1 || c.Burst > mostPermits:
		return c, fmt.Errorf("ratelimit: Config.Burst is %d; use 1 to %d", c.Burst, mostPermits)
	case c.Algorithm > StrictWindow:
		return c, fmt.Errorf("ratelimit: Config.Algorithm is %d; use GCRA or StrictWindow", c.Algorithm)
	case c.Algorithm == StrictWindow && c.Burst != c.Rate:
		return c, fmt.Errorf("ratelimit: Config.Burst is %d, but a StrictWindow's burst is its Rate; leave it out", c.Burst)
	case float64(c.Burst)/float64(c.Rate)*float64(c.Per) > float64(longestRefill):
		return c, fmt.Errorf("ratelimit: Config.Burst is %d, which takes over ten years to refill; use a smaller one", c.Burst)
	case !(c.LocalShare >= leastShare && c.LocalShare <= 1): // also NaN
		return c, fmt.Errorf("ratelimit: Config.LocalShare is %v; use %v to 1, or FailClosed", c.LocalShare, leastShare)
	case c.RedisTimeout < shortestTimeout || c.RedisTimeout > longestTimeout:
		return c, fmt.Errorf("ratelimit: Config.RedisTimeout is %v; use %v to %v", c.RedisTimeout, shortestTimeout, longestTimeout)
	}
	return c, nil
}
