package main

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	in, ann := start(t, newSale(t).flags("-host", "Shop.Example")...), newBuyer()
	for _, c := range []struct{ header, value, outcome string }{
		{"Sec-Fetch-Site", "cross-site", "cross_origin"},
		{"Sec-Fetch-Site", "same-site", "cross_origin"},
		{"Origin", "http://other.example", "cross_origin"},
		{"Origin", in.url, "ok"},
		{"Host", "other.example:8080", "unknown_host"},
		{"Host", "localhost.other.example", "unknown_host"},
		{"Host", "localhost:8080", "ok"},
		{"Host", "[::1]:8080", "ok"},
		{"Host", "SHOP.example", "ok"},
	} {
		expect.Equal(t, c.header+": "+c.value, in.do("POST", ordersPath+"a/cancel", "", append(ann.header(), c.header, c.value)...).outcome, c.outcome)
	}
	page := in.do("GET", "/", "").want(t, "ok")
	expect.Equal(t, "the page has a policy", strings.Contains(page.header.Get("Content-Security-Policy"), "default-src 'self'"), true)
	in.do("POST", "/api/demo/crowd", `{"buyers": 1}`).want(t, "404 Not Found")
}

func TestControlsAreForThisMachine(t *testing.T) {
	t.Parallel()
	loopback := net.IPv4(127, 0, 0, 1)
	for i, c := range []struct {
		ip     net.IP
		config config
		want   bool
	}{
		{loopback, config{}, true},
		{loopback, config{proxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}, false},
		{net.IPv6unspecified, config{}, false},
		{net.IPv6unspecified, config{controls: true}, true},
	} {
		s := shop{config: c.config, address: &net.TCPAddr{IP: c.ip}}
		expect.Equal(t, fmt.Sprint("controls in case ", i), s.hasControls(), c.want)
	}
}

// limited makes requests that differ in every header that might name a client, and reports whether any was refused.
func limited(t *testing.T, in *instance) bool {
	for i := range 20 {
		headers := append(newBuyer().header(), "X-Forwarded-For", fmt.Sprint("192.0.2.", i), crowdHeader, string(newBuyer()))
		if r := in.do("GET", productPath, "", headers...); r.outcome != "ok" {
			expect.Equal(t, "Retry-After is set", r.want(t, "rate_limited").header.Get("Retry-After") != "", true)
			return true
		}
	}
	return false
}

func TestNoHeaderLiftsTheRateLimit(t *testing.T) {
	t.Parallel()
	s := newSale(t)
	expect.Equal(t, "limited", limited(t, start(t, s.flags("-rate", "1")...)), true)
	expect.Equal(t, "limited behind a trusted proxy", limited(t, start(t, s.flags("-rate", "1", "-proxy", "127.0.0.0/8")...)), false)
}

func TestCacheAndFilterShieldTheDatabase(t *testing.T) {
	t.Parallel()
	s := newSale(t)
	in, db, asked := start(t, s.flags()...), s.database.Open(t), 0
	// With its table away, any read of the database fails.
	rename := func(from, to string) { expect.Must(db.Exec("ALTER TABLE " + from + " RENAME TO " + to)) }
	for range 2 {
		redistest.Eventually(t, "the product is cached, and the filter turns away made-up ids", func() bool {
			in.do("GET", productPath, "").want(t, "ok")
			rename("shop_stock_items", "away")
			defer rename("away", "shop_stock_items")
			asked++
			return in.do("GET", productPath, "").outcome == "ok" && newBuyer().lookAt(in, fmt.Sprint("made-up-", asked)).outcome == "no_product"
		})
		s.redis.Restart()
	}
}

func (b buyer) lookAt(in *instance, item string) reply {
	return in.do("GET", "/api/products/"+item+"/orders/a", "", b.header()...)
}

func TestBreakerOpensAndCloses(t *testing.T) {
	t.Parallel()
	in := start(t, newSale(t).flags()...)
	ask := func() estimate { return parse[estimate](t, in.do("GET", "/api/delivery?town=Oslo", "")) }
	healthy := ask()
	expect.Equal(t, "a fallback at first", healthy.Fallback, false)

	in.do("PUT", "/api/demo/courier", `{"failing": true}`).want(t, "ok")
	for range breakerFailures - 1 {
		expect.Equal(t, "the estimate", ask(), estimate{"Oslo", fallbackDays, true, "closed", courier{true}})
	}
	expect.Equal(t, "the breaker", ask().Breaker, "open")
	in.do("PUT", "/api/demo/courier", `{"failing": false}`).want(t, "ok")
	redistest.Eventually(t, "the breaker closes", func() bool { return ask() == healthy })
}
