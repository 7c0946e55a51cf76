package httpcache

import (
	"cmp"
	"fmt"
	"net/http"
	"time"
)

// Config configures a Cache. The zero value is ready to use, and stores only what the handler says may be shared.
type Config struct {
	// DefaultTTL is the freshness of a response that has no s-maxage, max-age or Expires. By default it is not stored.
	DefaultTTL time.Duration
	// MaxTTL is the longest that any response is kept. The default is 24 hours.
	MaxTTL time.Duration
	// MaxBodyBytes is the size above which a body is streamed and not stored. The default is 1 MiB, the most 128 MiB.
	MaxBodyBytes int

	// CredentialHeaders names request headers, such as X-Api-Key, that identify a user as Cookie does.
	CredentialHeaders []string
	// Bypass picks GET and HEAD requests that go straight to the handler.
	Bypass func(*http.Request) bool
	// AllowReload lets a request's no-cache, max-age or min-fresh replace a stored response. By default they are ignored,
	// because they would let any client make the handler run.
	AllowReload bool

	// MaxWait is how long a request waits for another's response before it runs the handler itself. The default is 10 s, the
	// most a minute.
	MaxWait time.Duration
	// PassFor is how long requests do not wait for each other after a response that could not be stored. It is longer after
	// a slow handler, and ends with the first response that could be stored. The default is 10 s.
	PassFor time.Duration
	// InvalidateWait is how long the response to an unsafe method is held back for its invalidation, which then goes on in
	// the background. The default is 3 s, which outlasts the wait for a process that has died.
	InvalidateWait time.Duration

	// RedisTimeout, DisableLocal and LocalBytes are those of cache.Config.
	RedisTimeout time.Duration
	DisableLocal bool
	LocalBytes   int64
}

const (
	// longestRun is how long a handler may take over a response that is stored. Redis remembers a purge for that long.
	longestRun  = time.Minute
	year        = 365 * 24 * time.Hour
	largestBody = 128 << 20
)

// withDefaults returns the config that is in force. Package cache checks the fields that are its own.
func (c Config) withDefaults() (Config, error) {
	c.MaxTTL = cmp.Or(c.MaxTTL, 24*time.Hour)
	c.MaxBodyBytes = cmp.Or(c.MaxBodyBytes, 1<<20)
	c.MaxWait = cmp.Or(c.MaxWait, 10*time.Second)
	c.PassFor = cmp.Or(c.PassFor, 10*time.Second)
	c.InvalidateWait = cmp.Or(c.InvalidateWait, 3*time.Second)

	for _, field := range []struct {
		name        string
		value, most time.Duration
	}{
		{"MaxTTL", c.MaxTTL, year},
		{"DefaultTTL", c.DefaultTTL, c.MaxTTL},
		{"MaxWait", c.MaxWait, longestRun},
		{"PassFor", c.PassFor, time.Hour},
		{"InvalidateWait", c.InvalidateWait, time.Hour},
	} {
		if field.value != 0 && (field.value < time.Millisecond || field.value > field.most) {
			return c, fmt.Errorf("httpcache: Config.%s is %v; use 1ms to %v", field.name, field.value, field.most)
		}
	}
	if c.MaxBodyBytes < 0 || c.MaxBodyBytes > largestBody {
		return c, fmt.Errorf("httpcache: Config.MaxBodyBytes is %d; use 1 to %d", c.MaxBodyBytes, largestBody)
	}
	names := []string{"Authorization", "Cookie", "Proxy-Authorization"}
	for _, name := range c.CredentialHeaders {
		if !isToken(name) {
			return c, fmt.Errorf("httpcache: Config.CredentialHeaders has %q; use the name of a header", name)
		}
		names = append(names, http.CanonicalHeaderKey(name))
	}
	c.CredentialHeaders = names
	return c, nil
}
