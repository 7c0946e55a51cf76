package httpcache_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
)

// early is outer middleware that sets the lines in the request's X-Early, and has those in X-Late set inside WriteHeader.
func early(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), r.Header["X-Early"]...)
		next.ServeHTTP(late{w, r.Header["X-Late"]}, r)
	})
}

type late struct {
	http.ResponseWriter
	lines []string
}

func (l late) WriteHeader(status int) {
	add(l.Header(), l.lines...)
	l.ResponseWriter.WriteHeader(status)
}

func TestOuterHeadersAreNotStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Frame-Options", "SAMEORIGIN")
		w.Header().Del("X-Powered-By")
		numbered(fresh, "Link: inner")(w, r)
	}, early)
	get := func(id string, more ...string) reply {
		return s.get("/", append(more, "X-Early: X-Request-Id: "+id, "X-Early: Link: "+id, "X-Early: X-Frame-Options: DENY", "X-Early: X-Powered-By: Go")...)
	}
	first, second := get("1", "X-Early: Access-Control-Allow-Origin: a", "X-Late: X-Took: 1"), get("2")
	same(t, "body", first, second, true)
	for name, want := range map[string]string{
		"X-Request-Id": "[2]", "Link": "[2 inner]", "X-Frame-Options": "[SAMEORIGIN]", "X-Powered-By": "[]",
		"Access-Control-Allow-Origin": "[]", "X-Took": "[]",
	} {
		expect.Equal(t, name, fmt.Sprint(second.Header[name]), want)
	}
}

func TestOuterMiddlewareCanMarkAResponsePrivate(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		clear(w.Header())
		numbered(fresh)(w, r)
	}, early)
	for _, when := range []string{"X-Early: ", "X-Late: "} {
		for _, mark := range []string{"Cache-Control: private", "Cache-Control: no-store", "Set-Cookie: a=b", "Vary: *"} {
			target := fmt.Sprint("/", serial.Add(1))
			same(t, when+mark, s.get(target, when+mark), s.get(target), false)
		}
	}
	shared := s.get("/")
	same(t, "a hit for a private request", shared, s.get("/", "X-Early: Cache-Control: private"), false)
	same(t, "a hit for a new session", shared, s.get("/", "X-Early: Set-Cookie: a=b"), false)
}

func TestAnOuterCookieIsNeverStoredWithAPublicResponse(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/dropped" {
			w.Header().Del("Set-Cookie")
		}
		numbered(public)(w, r)
	}, early)
	same(t, "dropped by the handler", s.get("/dropped", "X-Early: Set-Cookie: a=1"), s.get("/dropped"), false)
	same(t, "stored", s.get("/", "X-Early: Set-Cookie: a=1"), s.get("/"), false)
	got := s.get("/", "X-Early: Set-Cookie: a=2")
	expect.Equal(t, "a hit", fmt.Sprint(got.cacheStatus(), got.Header["Set-Cookie"]), hit+"[a=2]")
}

func TestOuterVary(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Accept")
		numbered(public)(w, r)
	}, early)
	for target, vary := range map[string]string{"/early": "X-Early: Vary: Origin", "/late": "X-Late: Vary: Origin"} {
		s.apart([]string{target, vary, "Origin: a"}, []string{target, vary, "Origin: b"})
	}
}

func TestOuterMiddlewareCanGiveFreshness(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, numbered(), early)
	s.apart([]string{"/", "X-Early: " + fresh})
}

func TestOuterMiddlewareCannotChangeWhatIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, numbered(fresh, "X-A: 1"), func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r)
			w.Header()["X-A"][0] = "changed"
		})
	})
	for range 3 {
		expect.Equal(t, "X-A", s.get("/").Header.Get("X-A"), "1")
	}
}

// http.TimeoutHandler has a header map of its own, and holds the response back.
func TestBufferingMiddlewareInTheDocumentedPlaces(t *testing.T) {
	t.Parallel()
	buffer := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Hour, "") }
	for name, s := range map[string]*site{
		"inside":    newSite(t, config{}, buffer(numbered(public)).ServeHTTP, early),
		"outermost": newSite(t, config{}, numbered(public), early, buffer),
	} {
		s.apart([]string{"/", "X-Early: Vary: X-User", "X-User: a"}, []string{"/", "X-Early: Vary: X-User", "X-User: b"})
		same(t, name, s.get("/form", "X-Late: Set-Cookie: a=b"), s.get("/form"), false)
	}
}
