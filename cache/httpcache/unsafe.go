package httpcache

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/redlatch/redlatch"
)

// heldAnswer is about as much as net/http itself would buffer.
const heldAnswer = 4 << 10

// changer is the ResponseWriter of a request with an unsafe method. It holds a short response back until the handler returns,
// since a handler may commit after it has written.
type changer struct {
	holder
	cache  *Cache
	ctx    context.Context
	target *url.URL
	// forwarded has the lines of X-Forwarded-Host.
	forwarded []string
}

func (c *Cache) serveUnsafe(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ch := &changer{cache: c, ctx: r.Context(), target: targetOf(r), forwarded: r.Header["X-Forwarded-Host"]}
	ch.holder = holder{ResponseWriter: w, steward: ch, limit: heldAnswer}
	// A handler that panics may have written to the database all the same.
	defer func() {
		if ch.released {
			ch.invalidate() // again, for what it has changed since
		}
		_ = ch.release()
	}()
	next.ServeHTTP(ch, r)
}

func (ch *changer) holds(status int) bool { return status >= 200 && status < 400 }

func (ch *changer) leaving() bool {
	ch.invalidate()
	report(ch.Header(), statusMethod)
	return false
}

// invalidate follows RFC 9111, 4.4.
func (ch *changer) invalidate() {
	if ch.status >= 400 {
		return
	}
	tags := []string{urlTag(ch.target)}
	for _, name := range []string{"Location", "Content-Location"} {
		if reference := firstLine(ch.Header(), name); reference != "" {
			if u, err := ch.target.Parse(reference); err == nil && ch.sameOrigin(u) {
				tags = append(tags, urlTag(u))
			}
		}
	}
	ch.cache.invalidate(ch.ctx, tags...)
}

// sameOrigin counts the host that the client asked a proxy for as well as the request's own.
func (ch *changer) sameOrigin(u *url.URL) bool {
	same := hostOf(u) == hostOf(ch.target)
	for host := range members(ch.forwarded) {
		same = same || hostOf(u) == hostOf(&url.URL{Host: host})
	}
	return same && u.Scheme == ch.target.Scheme
}

// invalidate purges tags for a request, and reports whether that is confirmed. If not, it goes on in the background. Once one
// wait has been in vain, the others do not wait until Redis is back.
func (c *Cache) invalidate(ctx context.Context, tags ...string) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.config.InvalidateWait)
	defer cancel()
	if c.unconfirmed.Load() {
		if _, err := c.store.Peek(ctx, "probe"); errors.Is(err, redlatch.ErrUnavailable) {
			cancel()
		}
	}
	err := c.store.InvalidateTags(ctx, tags...)
	if known := c.unconfirmed.Swap(err != nil); err != nil && !known {
		c.logger.Warn("redlatch: responses to unsafe methods go out before their invalidation is confirmed", "cache", c.store.Name(), "error", err)
	}
	return err == nil
}
