package httpcache_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

const lastModified = "Tue, 01 Dec 2026 12:00:00 GMT"

// file serves content as a file server does: with ranges and conditions of its own.
func file(lines ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), lines...)
		http.ServeContent(w, r, "a.txt", expect.Must(time.Parse(http.TimeFormat, lastModified)), strings.NewReader("0123456789"))
	}
}

func TestAHitInAnotherProcessIsTheSameResponse(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	handler := func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), fresh, "X-Two: a", "X-Two: b", "Connection: x-hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Cache-Status: Inner; hit")
		numbered()(w, r)
		w.Header().Set("X-Late", "1")
	}
	first, second := siteOn(t, addr, config{}, handler).get("/"), siteOn(t, addr, config{DisableLocal: true}, handler).get("/")
	same(t, "body", first, second, true)
	expect.Equal(t, "the first status", first.cacheStatus(), "Inner; hit, "+miss)
	expect.Equal(t, "the second status", second.cacheStatus(), "Inner; hit, "+hit)
	for _, name := range []string{"X-Two", "Etag", "Date", "Content-Type", "Cache-Control"} {
		expect.Equal(t, name+" is there", first.Header[name] != nil, true)
		expect.Equal(t, name, fmt.Sprint(second.Header[name]), fmt.Sprint(first.Header[name]))
	}
	for _, name := range []string{"X-Hop", "Keep-Alive", "X-Late"} {
		expect.Equal(t, name, second.Header.Get(name), "")
	}
	expect.Equal(t, "a header set too late", first.Header.Get("X-Late"), "")
}

func TestConditions(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, file(fresh, `Etag: W/"a,b"`))
	for i, c := range []struct {
		lines []string
		want  int
	}{
		{[]string{`If-None-Match: W/"a,b"`}, 304},
		{[]string{`If-None-Match: "x", "a,b"`}, 304},
		{[]string{`If-None-Match: "x"`, `If-None-Match: "a,b"`}, 304},
		{[]string{`If-None-Match: *`}, 304},
		{[]string{`If-None-Match: "a"`}, 200},
		{[]string{"If-Modified-Since: " + lastModified}, 304},
		{[]string{"If-Modified-Since: Tue, 01 Dec 2026 11:59:59 GMT"}, 200},
		{[]string{"If-Modified-Since: yesterday"}, 200},
		{[]string{"If-Modified-Since: " + lastModified, `If-None-Match: "x"`}, 200},
	} {
		target := fmt.Sprint("/", i)
		for _, status := range []string{miss, hit} {
			got := s.get(target, c.lines...)
			expect.Equal(t, fmt.Sprint(c.lines), fmt.Sprint(got.StatusCode, got.cacheStatus()), fmt.Sprint(c.want, status))
			expect.Equal(t, "ETag", got.Header.Get("Etag"), `W/"a,b"`)
		}
		expect.Equal(t, "what is stored", s.get(target).body, "0123456789")
	}
}

func TestConditionsOnWhatIsNotStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, file("Cache-Control: private", `Etag: "a"`))
	for range 2 {
		expect.Equal(t, "status", s.get("/", `If-None-Match: "a"`).StatusCode, http.StatusNotModified)
	}
}

func TestAnETagIsGenerated(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, obedient)
	condition := "If-None-Match: " + s.get("/", "X-Reply: "+fresh).Header.Get("Etag")
	expect.Equal(t, "the same body", s.get("/", condition).StatusCode, http.StatusNotModified)
	expect.Nil(t, s.Clear(expect.Patient(t)))
	expect.Equal(t, "another body", s.get("/", condition, "X-Reply: "+fresh).StatusCode, http.StatusOK)

	s.get("/gone", "X-Reply: "+fresh, "X-Status: 404")
	expect.Equal(t, "no 304 for an error", s.get("/gone", "If-None-Match: *").StatusCode, http.StatusNotFound)
}

func TestRangeAndHead(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, file(fresh))
	for _, status := range []string{miss, hit} {
		part, head := s.get("/", "Range: bytes=2-4"), s.do(http.MethodHead, "/")
		expect.Equal(t, "part", fmt.Sprint(part.StatusCode, part.body, part.cacheStatus()), fmt.Sprint(206, "234", status))
		expect.Equal(t, "head", fmt.Sprint(head.ContentLength, head.body, head.cacheStatus()), fmt.Sprint(10, status))
		whole := s.get("/")
		expect.Equal(t, "whole", whole.body+whole.cacheStatus(), "0123456789"+status)
	}
	expect.Equal(t, "an If-Range that fails", s.get("/", "Range: bytes=2-4", `If-Range: "x"`).body, "0123456789")
}
