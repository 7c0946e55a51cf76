package main

import (
	"crypto/subtle"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/ratelimit"
)

const maxBody = 1 << 10

//go:embed web
var web embed.FS

func (s *shop) routes() (http.Handler, error) {
	page, err := fs.Sub(web, "web")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.FileServerFS(page))
	mux.Handle("GET /{file}", http.FileServerFS(page))
	mux.HandleFunc("GET /api/live", s.streamLive)
	mux.Handle("GET /api/delivery", endpoint(s.delivery.estimate))
	mux.Handle("GET /api/products/{product}", endpoint(s.showProduct))
	mux.Handle("GET /api/products/{product}/orders/{order}", endpoint(s.showOrder))
	mux.Handle("PUT /api/products/{product}/orders/{order}", endpoint(s.buy))
	mux.Handle("POST /api/products/{product}/orders/{order}/pay", endpoint(s.pay))
	mux.Handle("POST /api/products/{product}/orders/{order}/cancel", endpoint(s.cancel))
	if s.hasControls() {
		mux.Handle("POST /api/demo/crowd", endpointWithin(crowdTimeout+requestTimeout, s.sendCrowd))
		mux.Handle("PUT /api/demo/restocks/{id}", endpoint(s.restock))
		mux.Handle("PUT /api/demo/courier", endpoint(s.delivery.switchCourier))
	}

	limit, err := s.limiter.Middleware(ratelimit.MiddlewareConfig{Key: s.limitKey, TrustedProxies: s.config.proxies, Denied: errLimited})
	if err != nil {
		return nil, err
	}
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(errForeign)
	return s.guard(origins.Handler(limit(http.MaxBytesHandler(mux, maxBody)))), nil
}

// hasControls keeps the demo's controls, which ask for no password, from other machines. A host name or a proxy says that
// those reach even a listener on loopback.
func (s *shop) hasControls() bool {
	return s.config.controls || s.address.IP.IsLoopback() && len(s.config.hosts) == 0 && len(s.config.proxies) == 0
}

// limitKey limits each simulated buyer alone, as if it had an address of its own. All other requests get "", which means their
// address: a buyer's secret would be no key, since anybody can make up another.
func (s *shop) limitKey(r *http.Request) string {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get(crowdHeader)), []byte(s.crowdPass)) == 0 {
		return ""
	}
	buyer, _ := buyerOf(r) // "" if there is none
	return buyer
}

// guard refuses unknown host names. Otherwise another site could point its own name at this address (DNS rebinding), and its
// requests would pass for same-origin.
func (s *shop) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		if host == "localhost" || net.ParseIP(host) != nil || slices.Contains(s.config.hosts, host) {
			next.ServeHTTP(w, r)
		} else {
			errHost.ServeHTTP(w, r)
		}
	})
}
