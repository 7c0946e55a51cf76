package ratelimit

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// MiddlewareConfig configures Limiter.Middleware. The zero value limits each address that connects, and trusts no header.
type MiddlewareConfig struct {
	// Key returns the key of a request, such as its authenticated user; it may have any length. Where Key is nil or returns
	// "", the request counts against the client's address. Do not return what a client can make up at will.
	Key func(*http.Request) string

	// TrustedProxies are the networks of your own reverse proxies. Only on a connection from one of them is
	// ForwardedHeader read: the client is its last address that is not in these networks.
	TrustedProxies []netip.Prefix

	// ForwardedHeader is the header in which the trusted proxies set or append the address that connected to them, in a
	// list with commas. The default is X-Forwarded-For.
	ForwardedHeader string

	// IPv6PrefixBits is how many leading bits of an IPv6 address make one client, from 1 to 128. The default is 64, since a
	// subscriber has at least such a network to pick addresses from.
	IPv6PrefixBits int

	// Denied writes the response to a request over the limit, status included. Retry-After is already set.
	// The default is a 429 in plain text.
	Denied http.Handler
}

// madeKey starts the keys that the middleware makes beside those of MiddlewareConfig.Key.
const madeKey = "\x00"

// Middleware returns a wrapper that takes one permit for each request. A request over the limit gets 429, with Retry-After
// in whole seconds, rounded up. Without a decision no request passes: it gets 503 if Redis is unavailable and the limiter
// fails closed, and 500 after a permanent error, which is logged at most once a minute.
func (l *Limiter) Middleware(config MiddlewareConfig) (func(http.Handler) http.Handler, error) {
	clients, err := config.addressing()
	if err != nil {
		return nil, err
	}
	m := &middleware{limiter: l, key: config.Key, clients: clients, denied: config.Denied}
	if m.denied == nil {
		m.denied = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusTooManyRequests) })
	}
	return m.wrap, nil
}

type middleware struct {
	limiter *Limiter
	key     func(*http.Request) string
	clients addressing
	denied  http.Handler
	logged  atomic.Int64 // a lease.Instant, or 0
}

func (m *middleware) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, err := m.limiter.Allow(r.Context(), m.keyOf(r))
		switch {
		case d.Allowed:
			next.ServeHTTP(w, r)
		case err == nil:
			setRetryAfter(w, d.RetryAfter)
			m.denied.ServeHTTP(w, r)
		case errors.Is(err, redlatch.ErrUnavailable), errors.Is(err, redlatch.ErrClosed), r.Context().Err() != nil:
			setRetryAfter(w, localRecheck)
			refuse(w, http.StatusServiceUnavailable)
		default:
			m.log(err)
			refuse(w, http.StatusInternalServerError)
		}
	})
}

func (m *middleware) log(err error) {
	last, now := m.logged.Load(), lease.Now()
	if (last == 0 || now.Sub(lease.Instant(last)) >= time.Minute) && m.logged.CompareAndSwap(last, int64(now)) {
		logger := m.limiter.engine.client.Settings().Logger
		logger.Error("redlatch: a rate limiter fails, so its requests get 500", "limiter", m.limiter.name, "error", err)
	}
}

// keyOf never gives the same key for an address and for a result of Key, so that no user can spend an address's permits.
func (m *middleware) keyOf(r *http.Request) string {
	if m.key == nil {
		return m.clients.keyOf(r)
	}
	key := m.key(r)
	switch {
	case key == "":
		return madeKey + m.clients.keyOf(r)
	case len(key) > MaxKeyLength, key[:1] == madeKey:
		sum := sha256.Sum256([]byte(key))
		return madeKey + "#" + string(sum[:])
	}
	return key
}

func setRetryAfter(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10))
}

func refuse(w http.ResponseWriter, status int) {
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, http.StatusText(status), status)
}
