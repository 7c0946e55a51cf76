package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// Config configures a Cache. The zero value is ready to use, and never serves a stale value.
type Config[V any] struct {
	// TTL is the longest that a value is kept. The default is 10 minutes.
	TTL time.Duration
	// NotFoundTTL is the same for the absence of a key. The default is 30 s, or TTL if that is less.
	NotFoundTTL time.Duration
	// Jitter is the share of a TTL, below 1, that may be cut off at random, so that values loaded together do not expire
	// together. The default is 0.1; a negative number turns it off.
	Jitter float64
	// Lifetime gives a value a TTL of its own. Zero means TTL, and a negative time that the value is not to be cached.
	Lifetime func(key string, value V) time.Duration
	// DisableRefresh stops a key that is in use from being loaded again in the last fifth of its life.
	DisableRefresh bool

	// Tags names the groups that a value belongs to, for InvalidateTags. Empty names are passed over.
	Tags func(key string, value V) []string
	// Version returns a value's version or timestamp, for SetIfNewer.
	Version func(value V) int64
	// Guard, such as a *bloom.Filter, is asked before a load, and keeps keys that cannot exist from the database.
	Guard Guard

	// MaxLoads is the most loader calls that run at once, for this cache in this process. The default is 128.
	MaxLoads int
	// LoadWait is how long a load waits for its turn before it fails with ErrOverloaded. The default is 5 s.
	LoadWait time.Duration
	// LoadTimeout bounds a load, that wait included. The default is 30 s.
	LoadTimeout time.Duration
	// RedisTimeout is how long a read waits for Redis. After that, reads go straight to the loader until Redis is back.
	// The default is 500 ms.
	RedisTimeout time.Duration

	// DisableLocal turns the tier in memory off.
	DisableLocal bool
	// LocalBytes bounds the tier in memory, by the encoded size of its values. The default is 64 MiB.
	LocalBytes int64
	// Immutable promises that nobody changes a value once it is returned by a loader or the cache. Values with pointers,
	// slices or maps are then shared, where each hit would decode a copy.
	Immutable bool

	// MaxStaleness, 100 ms or more, lets this process serve a value from memory for that long after it was invalidated
	// elsewhere. In return no invalidation waits for this process.
	MaxStaleness time.Duration
	// StaleFor keeps a value for that long past its expiry, to be returned if its load fails. An invalidated value is never
	// returned.
	StaleFor time.Duration
	// SoftTimeout also returns such a value if the load takes longer than this. The load goes on. It needs StaleFor.
	SoftTimeout time.Duration

	// Codec encodes values. The default keeps Go values exactly, and takes one that another shape of V wrote for a miss.
	Codec Codec[V]
	// MaxValueBytes is the size, encoded, above which a value is returned but not cached. The default is 4 MiB, the most
	// 256 MiB.
	MaxValueBytes int
	// DisableCompression stores large values as they are. By default those of 2 KiB or more are compressed.
	DisableCompression bool
}

// Guard knows which keys cannot exist.
type Guard interface {
	// MayContainMany answers false for each key that certainly does not exist. After an error all keys are loaded.
	MayContainMany(ctx context.Context, keys []string) ([]bool, error)
}

const (
	shortestTTL, longestTTL = time.Millisecond, 10 * 365 * 24 * time.Hour
	largestValue            = 256 << 20
)

// withDefaults returns the config that is in force.
func (c Config[V]) withDefaults() (Config[V], error) {
	c.TTL = cmp.Or(c.TTL, 10*time.Minute)
	c.NotFoundTTL = cmp.Or(c.NotFoundTTL, min(c.TTL, 30*time.Second))
	c.Jitter = max(cmp.Or(c.Jitter, 0.1), 0)
	c.MaxLoads = cmp.Or(c.MaxLoads, 128)
	c.LoadWait = cmp.Or(c.LoadWait, 5*time.Second)
	c.LoadTimeout = cmp.Or(c.LoadTimeout, 30*time.Second)
	c.RedisTimeout = cmp.Or(c.RedisTimeout, 500*time.Millisecond)
	c.LocalBytes = cmp.Or(c.LocalBytes, 64<<20)
	c.MaxValueBytes = cmp.Or(c.MaxValueBytes, 4<<20)

	for _, field := range []struct {
		name         string
		value, least time.Duration
	}{
		{"TTL", c.TTL, shortestTTL},
		{"NotFoundTTL", c.NotFoundTTL, shortestTTL},
		{"LoadWait", c.LoadWait, 1},
		{"LoadTimeout", c.LoadTimeout, time.Millisecond},
		{"RedisTimeout", c.RedisTimeout, time.Millisecond},
		{"MaxStaleness", c.MaxStaleness, lease.Shortest},
		{"StaleFor", c.StaleFor, shortestTTL},
		{"SoftTimeout", c.SoftTimeout, 1},
	} {
		if field.value != 0 && (field.value < field.least || field.value > longestTTL) {
			return c, fmt.Errorf("cache: Config.%s is %v; use %v to 10 years", field.name, field.value, field.least)
		}
	}
	switch {
	case !(c.Jitter < 1):
		return c, fmt.Errorf("cache: Config.Jitter is %v; use a share below 1", c.Jitter)
	case c.MaxLoads < 0:
		return c, fmt.Errorf("cache: Config.MaxLoads is %d; use 1 or more", c.MaxLoads)
	case c.LocalBytes < 0:
		return c, fmt.Errorf("cache: Config.LocalBytes is %d; use 1 or more, or DisableLocal", c.LocalBytes)
	case c.MaxValueBytes < 0 || c.MaxValueBytes > largestValue:
		return c, fmt.Errorf("cache: Config.MaxValueBytes is %d; use 1 to %d", c.MaxValueBytes, largestValue)
	case c.SoftTimeout > 0 && c.StaleFor == 0:
		return c, errors.New("cache: Config.SoftTimeout has no value to return without Config.StaleFor; set both")
	case c.MaxStaleness > 0 && c.DisableLocal:
		return c, errors.New("cache: Config.MaxStaleness is about the tier that Config.DisableLocal turns off; set one of them")
	}
	return c, nil
}
