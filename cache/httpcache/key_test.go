package httpcache_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// apart checks that each request, a target and lines, has a stored response of its own.
func (s *site) apart(requests ...[]string) {
	s.t.Helper()
	var first []reply
	for _, r := range requests {
		first = append(first, s.get(r[0], r[1:]...))
		expect.Equal(s.t, "first of "+strings.Join(r, " "), first[len(first)-1].cacheStatus(), miss)
	}
	for i, r := range requests {
		same(s.t, strings.Join(r, " "), first[i], s.get(r[0], r[1:]...), true)
	}
}

func TestURLsAreKeptApart(t *testing.T) {
	t.Parallel()
	s, long := newSite(t, config{}, numbered(fresh)), "/"+strings.Repeat("x", 10_000)
	s.apart([]string{"/a/b"}, []string{"/a%2Fb"}, []string{"/a/b?"}, []string{"/a/b?c"}, []string{"/a/b%3Fc"},
		[]string{long + "1"}, []string{long + "2"}, []string{"/a/b", "Host: other.test"},
		[]string{"/a/b", "X-Forwarded-Proto: https"}, []string{"/a/b", "X-Forwarded-Host: other.test"})
	expect.Equal(t, "the case of a host", s.get("/a/b", "Host: Example.TEST").cacheStatus(), hit)

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "https://example.test/a/b", nil)
	r.RequestURI = "/a/b"
	s.Handler(numbered(fresh)).ServeHTTP(w, r)
	expect.Equal(t, "over TLS", w.Header().Get("Cache-Status"), miss)
}

func TestRewrittenURLsAreKeptApart(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, numbered(fresh), func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.URL.Path = "/" + r.Header.Get("X-Tenant")
			next.ServeHTTP(w, r)
		})
	})
	s.apart([]string{"/a"}, []string{"/b"}, []string{"/a", "X-Tenant: 1"})
	expect.Nil(t, s.Purge(expect.Patient(t), "http://example.test/a"))
	expect.Equal(t, "purged by its public URL", s.get("/a").cacheStatus(), miss)
}

func TestVary(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("X-A")
		numbered(fresh, "Vary: x-a", "vary: X-B , X-C")(w, r)
	})
	s.apart([]string{"/", "X-A: 1"}, []string{"/"}, []string{"/", "X-A:"}, []string{"/", "X-B: 1"}, []string{"/", "X-C: 1"},
		[]string{"/", "X-A: 1", "X-A: 2"}, []string{"/", "X-A: 12"}, []string{"/", "X-A: 1", "X-B: 2"})
	expect.Equal(t, "another field", s.get("/", "X-D: 1").cacheStatus(), hit)
}

func TestVaryThatChanges(t *testing.T) {
	t.Parallel()
	var vary atomic.Value
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) { numbered(fresh, vary.Load().(string))(w, r) })
	vary.Store("Vary: X-A")
	s.get("/", "X-A: 1")
	vary.Store("Vary: X-A, X-B")
	s.apart([]string{"/", "X-A: 2", "X-B: 1"}, []string{"/", "X-A: 2", "X-B: 2"}, []string{"/", "X-A: 2"})
}

func TestAnEncodedResponseVariesOnAcceptEncoding(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, numbered(fresh, "Content-Encoding: br"))
	s.apart([]string{"/", "Accept-Encoding: br"}, []string{"/"})
}

func TestRedisHoldsNoSecret(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := siteOn(t, server.Addr, config{}, obedient)
	for _, user := range []string{"secret1", "secret2"} {
		s.get("/?token=secret", "Authorization: "+user, "X-Reply: "+public, "X-Reply: Vary: Authorization")
	}
	s.get("/private", "X-Reply: Cache-Control: private", "X-Reply: X-Name: secret")
	s.get("/private")
	for _, key := range expect.Must(server.Admin.Keys(t.Context(), "*").Result()) {
		expect.Equal(t, "a secret in "+key, strings.Contains(key+server.Admin.Get(t.Context(), key).Val(), "secret"), false)
	}
}
