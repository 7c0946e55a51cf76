package httpcache

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/core"
)

// Cache holds the responses of one site. It is safe for concurrent use, and lives until its client is closed.
type Cache struct {
	config Config
	store  *cache.Cache[*entry]
	clock  *clock
	logger *slog.Logger

	passes passes
	// unconfirmed says that the last invalidation by an unsafe method was not confirmed in time.
	unconfirmed atomic.Bool
}

// New returns a cache. Processes share it if they have the same prefix and name, which no cache.Cache may also have. It does
// not wait for Redis.
func New(client *redlatch.Client, name string, config Config) (*Cache, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	store, err := cache.New(client, name, cache.Config[*entry]{
		Lifetime:       func(_ string, e *entry) time.Duration { return e.keepFor },
		Tags:           func(_ string, e *entry) []string { return e.tags },
		Immutable:      true,
		DisableRefresh: true,          // a handler can run only for a request
		MaxLoads:       math.MaxInt32, // a cap would also queue the requests that turn out to be uncacheable
		LoadTimeout:    longestRun,
		MaxValueBytes:  config.MaxBodyBytes + 4*largestHeader,
		RedisTimeout:   config.RedisTimeout,
		DisableLocal:   config.DisableLocal,
		LocalBytes:     config.LocalBytes,
	})
	if err != nil {
		return nil, fmt.Errorf("httpcache: %w", err)
	}
	inner := (*core.Client)(client)
	return &Cache{config: config, store: store, clock: newClock(inner), logger: inner.Settings().Logger}, nil
}

// Handler returns next with the cache in front of it. A hit does not reach next, so put authorisation outside.
func (c *Cache) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodHead:
			c.serveRead(w, r, next)
		case http.MethodOptions, http.MethodTrace, http.MethodConnect, "QUERY":
			report(w.Header(), statusMethod)
			next.ServeHTTP(w, r)
		default:
			c.serveUnsafe(w, r, next)
		}
	})
}

// Purge removes every variant of the given absolute URLs, under any scheme and host. Once it has returned nil, no request that
// starts in any process gets an older response. It waits and fails as [cache.Cache.Invalidate] does.
func (c *Cache) Purge(ctx context.Context, urls ...string) error {
	tags := make([]string, len(urls))
	for i, text := range urls {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("httpcache: cannot purge %q; use a URL such as https://example.com/path", text)
		}
		tags[i] = urlTag(u)
	}
	return c.store.InvalidateTags(ctx, tags...)
}

// PurgeTags is Purge for every response whose Cache-Tag header listed one of the tags.
func (c *Cache) PurgeTags(ctx context.Context, tags ...string) error {
	return c.store.InvalidateTags(ctx, tags...)
}

// Clear is Purge for every URL, in constant time.
func (c *Cache) Clear(ctx context.Context) error {
	c.passes.clear()
	return c.store.Clear(ctx)
}
