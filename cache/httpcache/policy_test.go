package httpcache_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/cache/httpcache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// stores reports whether the same request twice gets the same response. Both arguments are lines, with | between them.
func (s *site) stores(request, response string) bool {
	s.t.Helper()
	lines := strings.FieldsFunc(request, func(r rune) bool { return r == '|' })
	for line := range strings.FieldsFuncSeq(response, func(r rune) bool { return r == '|' }) {
		lines = append(lines, "X-Reply: "+line)
	}
	target := fmt.Sprint("/", serial.Add(1))
	s.get(target, lines...)
	return s.get(target, lines...).cacheStatus() == hit
}

func TestWhatIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{CredentialHeaders: []string{"x-api-key"}}, obedient)
	date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
	for _, c := range []struct {
		request, response string
		want              bool
	}{
		{"", "", false},
		{"", "Cache-Control: public", false},
		{"", "Last-Modified: " + date(-time.Hour), false},
		{"", fresh, true},
		{"", `cache-control: MAX-AGE="600"`, true},
		{"", "Cache-Control: max-age=99999999999999999999", true},
		{"", "Cache-Control: max-age=0", false},
		{"", "Cache-Control: max-age=-1", false},
		{"", "Cache-Control: max-age=soon|Expires: " + date(time.Hour), false},
		{"", fresh + "|Cache-Control: max-age=0", false},
		{"", "Cache-Control: max-age=0, s-maxage=600", true},
		{"", fresh + ", s-maxage=0", false},
		{"", fresh + "|Age: 599999", false},
		{"", fresh + "|Age: 600, 1", false},
		{"", fresh + "|Age: old", true},
		{"", fresh + "|Expires: 0", true},
		{"", "Expires: " + date(time.Hour), true},
		{"", "Expires: " + date(-time.Hour), false},
		{"", "Expires: " + date(-time.Hour) + "|Date: " + date(-2*time.Hour), true},
		{"", "Expires: " + date(time.Hour) + "|Date: " + date(2*time.Hour), false},
		{"", "Expires: 0", false},
		{"", "Expires: " + date(time.Hour) + "|Pragma: no-cache", false},

		{"", public + ", no-store", false},
		{"", public + ",PRIVATE", false},
		{"", public + ", No-Cache", false},
		{"", public + `, private="X-A, X-B"`, false},
		{"", public + `, no-cache=X-A`, false},
		{"", public + "|Cache-Control: private", false},
		{"", public + "|cache-control: private", false},
		{"", public + `, note="a\", private, b"`, true},
		{"", public + `, note="open, private`, false},
		{"", "Cache-Control: max-age=600, public; private", false},
		{"", public + "|Set-Cookie: a=b", false},
		{"", public + "|set-cookie: a=b", false},
		{"", public + "|Vary: Accept|Vary: Origin, *", false},
		{"", public + "|Trailer: X-Sum", false},
		{"", public + "|X-Big: " + strings.Repeat("x", 70<<10), false},
		{"", public + "|Cache-Tag: " + strings.Join(expect.Numbered("t", 63), ","), true},
		{"", public + "|Cache-Tag: " + strings.Join(expect.Numbered("t", 64), ","), false},
		{"", public + "|Cache-Tag: " + strings.Repeat("x", cache.MaxKeyLength), true},
		{"", public + "|Cache-Tag: " + strings.Repeat("x", cache.MaxKeyLength+1), false},

		{"Authorization: a", fresh, false},
		{"Authorization: a", fresh + ", proxy-revalidate", false},
		{"Authorization: a", public, true},
		{"Authorization: a", "Cache-Control: s-maxage=600", true},
		{"Authorization: a", fresh + ", must-revalidate", false},
		{"Cookie: a=b", fresh, false},
		{"Cookie: a=b", fresh + ", must-revalidate", false},
		{"Cookie: a=b", public, true},
		{"X-Api-Key: a", fresh, false},
		{"Cache-Control: no-store", public, false},
		{"If-Match: *", public, false},

		{"X-Status: 204", fresh, true},
		{"X-Status: 302", fresh, true},
		{"X-Status: 404", fresh, true},
		{"X-Status: 206", fresh, false},
		{"X-Status: 304", fresh, false},
		{"X-Status: 403", fresh, false},
		{"X-Status: 500", fresh, false},
	} {
		if got := s.stores(c.request, c.response); got != c.want {
			t.Errorf("request %q, response %.99q: stored is %v", c.request, c.response, got)
		}
	}
}

func TestDefaultTTL(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{DefaultTTL: time.Hour}, obedient)
	expect.Equal(t, "plain", s.stores("", ""), true)
	expect.Equal(t, "max-age=0", s.stores("", "Cache-Control: max-age=0"), false)
	expect.Equal(t, "private", s.stores("", "Cache-Control: private"), false)
	expect.Equal(t, "with a cookie", s.stores("Cookie: a=b", ""), false)
	expect.Equal(t, "302", s.stores("X-Status: 302", ""), false)
}

func TestResponsesExpire(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]*site{
		"by Age":    newSite(t, config{}, numbered(fresh, "Age: 599")),
		"by MaxTTL": newSite(t, config{MaxTTL: 50 * time.Millisecond}, numbered(fresh)),
	} {
		first := s.get("/")
		redistest.Eventually(t, "it expires "+name, func() bool { return s.get("/").body != first.body })
	}
}

func TestAgeFollowsTheClockOfRedis(t *testing.T) {
	t.Parallel()
	addr, handler := redistest.Start(t).Addr, numbered("Cache-Control: max-age=86400", "Age: 100")
	a, b := siteOn(t, addr, config{}, handler), siteOn(t, addr, config{}, handler)
	a.get("/")
	b.Skew(time.Hour)
	redistest.Eventually(t, "the age is right", func() bool {
		age := expect.Must(time.ParseDuration(b.get("/").Header.Get("Age") + "s"))
		return age > 100*time.Second && age < 200*time.Second
	})
}

func TestAUserGetsOnlyWhatIsMarkedAsShared(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, obedient)
	anonymous := s.get("/", "X-Reply: "+fresh)
	same(t, "cookie", anonymous, s.get("/", "Cookie: a=b"), false)
	same(t, "Authorization", anonymous, s.get("/", "Authorization: a"), false)
	same(t, "anonymous", anonymous, s.get("/"), true)

	same(t, "must-revalidate", s.get("/me", "Authorization: a", "X-Reply: "+fresh+", must-revalidate"), s.get("/me"), false)

	shared := s.get("/shared", "Authorization: a", "X-Reply: "+public)
	same(t, "shared, cookie", shared, s.get("/shared", "Cookie: a=b"), true)
	same(t, "shared, anonymous", shared, s.get("/shared"), true)
}

func TestAClientCertificateIsACredential(t *testing.T) {
	t.Parallel()
	handler := newCache(t, redistest.Start(t).Addr, config{}).Handler(numbered(fresh))
	get := func() string {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}
		handler.ServeHTTP(w, r)
		return w.Body.String()
	}
	first := get()
	expect.Equal(t, "the same response", get() == first, false)
}

func TestRequestDirectives(t *testing.T) {
	t.Parallel()
	reloads := []string{"Cache-Control: no-cache", "Cache-Control: max-age=50", "Cache-Control: min-fresh=550", "Pragma: no-cache"}
	s := newSite(t, config{}, numbered(fresh, "Age: 100"))
	expect.Equal(t, "only-if-cached", s.get("/", "Cache-Control: only-if-cached").StatusCode, http.StatusGatewayTimeout)
	first := s.get("/")
	for _, line := range append(reloads, "Cache-Control: only-if-cached", "Cache-Control: no-store") {
		same(t, line, first, s.get("/", line), true)
	}

	s = newSite(t, config{AllowReload: true}, numbered(fresh, "Age: 100"))
	last := s.get("/")
	same(t, "a max-age that is met", last, s.get("/", "Cache-Control: max-age=500"), true)
	for _, line := range reloads {
		reloaded := s.get("/", line)
		same(t, line, last, reloaded, false)
		last = s.get("/")
		same(t, "after "+line, last, reloaded, true)
	}
}

func TestBypass(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{Bypass: func(r *http.Request) bool { return r.Header["X-Staff"] != nil }}, numbered(public))
	first := s.get("/")
	expect.Equal(t, "picked", s.get("/", "X-Staff: 1").cacheStatus(), bypass)
	same(t, "others", first, s.get("/"), true)

	handler := s.Handler(numbered(public))
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", strings.NewReader("a query")))
	expect.Equal(t, "with a body", w.Header().Get("Cache-Status"), bypass)
}

func TestInvalidConfig(t *testing.T) {
	t.Parallel()
	for field, c := range map[string]config{
		"DefaultTTL":        {DefaultTTL: time.Hour, MaxTTL: time.Minute},
		"MaxTTL":            {MaxTTL: -1},
		"MaxBodyBytes":      {MaxBodyBytes: -1},
		"MaxWait":           {MaxWait: time.Hour},
		"PassFor":           {PassFor: 5},
		"InvalidateWait":    {InvalidateWait: -1},
		"CredentialHeaders": {CredentialHeaders: []string{"X-Key:"}},
	} {
		_, err := httpcache.New(nil, "site", c)
		expect.Text(t, err, "Config."+field)
	}
	_, err := httpcache.New(nil, "site", config{})
	expect.Text(t, err, "the client is nil")
}
