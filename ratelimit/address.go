package ratelimit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// noAddress is the key of all requests that did not come over IP, such as those on a Unix socket.
const noAddress = "unknown"

var (
	headerName = regexp.MustCompile(`^[\w-]+$`)
	// nat64 holds IPv4 clients whom a translator has given IPv6 addresses (RFC 6052). They are not one subscriber.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// addressing finds the client of a request.
type addressing struct {
	proxies []netip.Prefix
	header  string
	v6Bits  int
}

func (c MiddlewareConfig) addressing() (addressing, error) {
	header := http.CanonicalHeaderKey(cmp.Or(c.ForwardedHeader, "X-Forwarded-For"))
	a := addressing{proxies: slices.Clone(c.TrustedProxies), header: header, v6Bits: cmp.Or(c.IPv6PrefixBits, 64)}
	for i, p := range a.proxies {
		switch {
		case !p.IsValid() || p.Addr().Is4In6():
			return a, fmt.Errorf("ratelimit: MiddlewareConfig.TrustedProxies[%d] is %v; use a network such as 10.0.0.0/8", i, p)
		case p.Bits() == 0:
			return a, fmt.Errorf("ratelimit: MiddlewareConfig.TrustedProxies[%d] is %v, with which every client could choose "+
				"its address; list only your proxies", i, p)
		}
	}
	switch {
	case a.v6Bits < 1 || a.v6Bits > 128:
		return a, fmt.Errorf("ratelimit: MiddlewareConfig.IPv6PrefixBits is %d; use 1 to 128", a.v6Bits)
	case !headerName.MatchString(header) || header == "Forwarded":
		return a, fmt.Errorf("ratelimit: MiddlewareConfig.ForwardedHeader is %q; name a header that lists plain addresses, "+
			"such as X-Forwarded-For or X-Real-IP", c.ForwardedHeader)
	case c.ForwardedHeader != "" && len(a.proxies) == 0:
		return a, fmt.Errorf("ratelimit: MiddlewareConfig.ForwardedHeader %q would never be read; set TrustedProxies too", c.ForwardedHeader)
	}
	return a, nil
}

// keyOf returns the client's IPv4 address, or its IPv6 network.
func (a addressing) keyOf(r *http.Request) string {
	client := a.clientOf(r)
	switch {
	case !client.IsValid():
		return noAddress
	case client.Is4():
		return client.String()
	case nat64.Contains(client):
		return netip.AddrFrom4([4]byte(client.AsSlice()[12:])).String()
	}
	return netip.PrefixFrom(client, a.v6Bits).Masked().String()
}

// clientOf walks back from the connection for as long as a trusted proxy vouches for the hop before it. Whatever stands
// further left is the client's own word. An entry that is no address leaves the request with the proxy that wrote it.
func (a addressing) clientOf(r *http.Request) netip.Addr {
	client := parseAddress(r.RemoteAddr)
	for _, hops := range slices.Backward(r.Header[a.header]) {
		for end := len(hops); end >= 0; {
			if !slices.ContainsFunc(a.proxies, func(p netip.Prefix) bool { return p.Contains(client) }) {
				return client
			}
			comma := strings.LastIndexByte(hops[:end], ',')
			hop := parseAddress(strings.TrimSpace(hops[comma+1 : end]))
			if !hop.IsValid() {
				return client
			}
			client, end = hop, comma
		}
	}
	return client
}

// parseAddress reads an address with or without a port, and returns the zero Addr for anything else.
func parseAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return addr.Unmap().WithZone("")
}
