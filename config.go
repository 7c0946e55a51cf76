package redlatch

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
)

// The values that a zero Config stands for.
const (
	DefaultPrefix   = "redlatch"
	DefaultMaxLease = 10 * time.Second
)

const (
	maxPrefixLength = 256
	longestMaxLease = 24 * time.Hour
)

// Config configures a Client. The zero value is ready to use.
type Config struct {
	// Prefix starts every key and channel, followed by a colon. Clients share their state if they share a prefix.
	// It may have up to 256 bytes, and no braces. The default is "redlatch".
	Prefix string

	// MaxLease is the longest lease that any client of this prefix takes, and so the time for which no lock is granted
	// after Redis may have lost data. Give all clients of a prefix the same value, from 100 ms to 24 h.
	// The default is 10 s. It does not limit how long a lock can be held, because leases are renewed.
	MaxLease time.Duration

	// Logger gets a warning when grants pause, a cache goes past Redis, or a permission is missing.
	// The default is slog.Default().
	Logger *slog.Logger
}

func (c Config) settings() (core.Settings, error) {
	s := core.Settings{
		Keys:     keyspace.Space(cmp.Or(c.Prefix, DefaultPrefix)),
		MaxLease: cmp.Or(c.MaxLease, DefaultMaxLease),
		Logger:   cmp.Or(c.Logger, slog.Default()),
	}
	switch {
	case len(c.Prefix) > maxPrefixLength:
		return s, fmt.Errorf("redlatch: Config.Prefix has %d bytes; use at most %d", len(c.Prefix), maxPrefixLength)
	case strings.ContainsAny(c.Prefix, "{}"):
		return s, fmt.Errorf("redlatch: Config.Prefix %q has a brace, which Cluster reads as a hash tag; leave it out", c.Prefix)
	case s.MaxLease < lease.Shortest || s.MaxLease > longestMaxLease:
		return s, fmt.Errorf("redlatch: Config.MaxLease is %v; use %v to %v", c.MaxLease, lease.Shortest, longestMaxLease)
	}
	return s, nil
}
