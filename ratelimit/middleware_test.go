package ratelimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

// site returns a function that makes a request from an address, with headers as names and values in turn.
func (p *peer) site(config ratelimit.MiddlewareConfig) func(from string, headers ...string) *httptest.ResponseRecorder {
	handler := expect.Must(p.Middleware(config))(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	}))
	return func(from string, headers ...string) *httptest.ResponseRecorder {
		response, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		request.RemoteAddr = from
		for pair := range slices.Chunk(headers, 2) {
			request.Header.Add(pair[0], pair[1])
		}
		handler.ServeHTTP(response, request)
		return response
	}
}

func networks(texts ...string) (prefixes []netip.Prefix) {
	for _, text := range texts {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
}

func TestDeniedRequestIsToldWhenToComeBack(t *testing.T) {
	t.Parallel()
	server, config := redistest.Start(t), daily(1, ratelimit.GCRA)
	config.Per = 2 * time.Second
	p := newPeer(t, server.Addr, config)
	get, clock := p.site(ratelimit.MiddlewareConfig{}), newClock(server, p)
	expect.Equal(t, "status", get("192.0.2.1:1").Code, http.StatusNoContent)
	for _, want := range []string{"2", "2", "1"} {
		response := get("192.0.2.1:2")
		expect.Equal(t, "status", response.Code, http.StatusTooManyRequests)
		expect.Equal(t, "Retry-After", response.Header().Get("Retry-After"), want)
		clock.pass(999_999 * time.Microsecond)
	}
	get = p.site(ratelimit.MiddlewareConfig{Denied: http.NotFoundHandler()})
	get("192.0.2.2:1")
	response := get("192.0.2.2:1")
	expect.Equal(t, "own response", fmt.Sprint(response.Code, " ", response.Header().Get("Retry-After")), "404 2")
}

func TestWhoIsTheClient(t *testing.T) {
	t.Parallel()
	const xff, proxy = "X-Forwarded-For", "10.0.0.1:1"
	p := newPeer(t, redistest.Start(t).Addr, daily(1, ratelimit.GCRA))
	direct, behind := ratelimit.MiddlewareConfig{}, ratelimit.MiddlewareConfig{TrustedProxies: networks("10.0.0.0/8", "fe80::/10")}
	realIP := ratelimit.MiddlewareConfig{TrustedProxies: behind.TrustedProxies, ForwardedHeader: "x-real-ip"}
	for i, c := range []struct {
		config    ratelimit.MiddlewareConfig
		key, from string
		headers   []string
	}{
		{direct, "10.0.0.1", proxy, []string{xff, "192.0.2.9", "X-Real-IP", "192.0.2.9", "Forwarded", "for=192.0.2.9"}},
		{direct, "192.0.2.1", "[::ffff:192.0.2.1]:1", nil},
		{direct, "192.0.2.1", "[64:ff9b::192.0.2.1]:1", nil},
		{direct, "2001:db8:0:1::/64", "[2001:db8:0:1:2:3:4:5]:1", nil},
		{ratelimit.MiddlewareConfig{IPv6PrefixBits: 48}, "2001:db8::/48", "[2001:db8:0:1::5]:1", nil},
		{behind, "unknown", "@", []string{xff, "192.0.2.9"}},
		{behind, "192.0.2.1", "192.0.2.1:1", []string{xff, "192.0.2.9"}},
		{behind, "10.0.0.1", proxy, nil},
		{behind, "192.0.2.1", proxy, []string{xff, "192.0.2.9, 192.0.2.1:77 ,10.0.0.2"}},
		{behind, "192.0.2.1", proxy, []string{xff, "192.0.2.9", xff, "192.0.2.1", xff, "10.0.0.2"}},
		{behind, "10.0.0.2", proxy, []string{xff, "192.0.2.9, junk, 10.0.0.2"}},
		{behind, "10.0.0.1", proxy, []string{xff, "192.0.2.9,"}},
		{behind, "2001:db8::/64", "[fe80::1%eth0]:1", []string{xff, "[2001:db8::1]"}},
		{realIP, "192.0.2.1", proxy, []string{xff, "192.0.2.9", "X-Real-IP", "192.0.2.1"}},
	} {
		p := p.with(strconv.Itoa(i), daily(1, ratelimit.GCRA))
		p.site(c.config)(c.from, c.headers...)
		if p.peek(c.key).Allowed {
			t.Errorf("a request from %s with %q did not count against %s", c.from, c.headers, c.key)
		}
	}
}

func TestOwnKeysOfAnyFormShareNothingWithAddresses(t *testing.T) {
	t.Parallel()
	p := newPeer(t, redistest.Start(t).Addr, daily(1, ratelimit.GCRA))
	get := p.site(ratelimit.MiddlewareConfig{Key: func(r *http.Request) string { return r.Header.Get("User") }})
	long := strings.Repeat("x", ratelimit.MaxKeyLength)
	for _, want := range []int{http.StatusNoContent, http.StatusTooManyRequests} {
		for _, user := range []string{"ada", "192.0.2.1", "\x00192.0.2.1", "", long + "a", long + "b"} {
			expect.Equal(t, "status", get("192.0.2.1:1", "User", user).Code, want)
		}
		expect.Equal(t, "status from another address", get("192.0.2.2:1").Code, want)
	}
	expect.Equal(t, "the key is the limiter's", p.peek("ada").Allowed, false)
}

func TestNoRequestPassesWithoutADecision(t *testing.T) {
	t.Parallel()
	config := daily(10, ratelimit.GCRA)
	p, server := restrictedPeer(t, "~other:* +@all", config)
	get := p.site(ratelimit.MiddlewareConfig{})
	for range 3 {
		response := get("192.0.2.1:1")
		expect.Equal(t, "response", fmt.Sprint(response.Code, " ", response.Body), "500 Internal Server Error\n")
	}
	expect.Equal(t, "errors in the log", p.log.Count("NOPERM"), 1)

	server.Kill()
	expect.Equal(t, "status within the share", get("192.0.2.1:1").Code, http.StatusNoContent)
	expect.Equal(t, "status beyond the share", get("192.0.2.1:1").Code, http.StatusTooManyRequests)
	config.FailClosed = true
	expect.Equal(t, "status", p.with("api", config).site(ratelimit.MiddlewareConfig{})("192.0.2.1:1").Code, http.StatusServiceUnavailable)
}

func TestBadMiddlewareConfigIsRefusedByName(t *testing.T) {
	t.Parallel()
	p, proxies := newPeer(t, "127.0.0.1:"+redistest.ReservePort(t), daily(1, ratelimit.GCRA)), networks("10.0.0.0/8")
	for field, configs := range map[string][]ratelimit.MiddlewareConfig{
		"TrustedProxies": {{TrustedProxies: []netip.Prefix{{}}}, {TrustedProxies: networks("0.0.0.0/0")}, {TrustedProxies: networks("::ffff:10.0.0.0/104")}},
		"IPv6PrefixBits": {{IPv6PrefixBits: -1}, {IPv6PrefixBits: 129}},
		"ForwardedHeader": {
			{ForwardedHeader: "X-Real-IP"}, {TrustedProxies: proxies, ForwardedHeader: "a b"}, {TrustedProxies: proxies, ForwardedHeader: "forwarded"},
		},
	} {
		for _, config := range configs {
			_, err := p.Middleware(config)
			expect.Text(t, err, "MiddlewareConfig."+field)
		}
	}
}
