package httpcache_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestUnsafeMethodsInvalidate(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	reader, writer := siteOn(t, addr, config{}, numbered(fresh, "Vary: X-A")), siteOn(t, addr, config{}, obedient)
	for _, c := range []struct {
		method, target, line string
		kept                 bool
	}{
		{"POST", "/a/b?q", "X-Status: 200", false},
		{"PUT", "/a/b?q", "X-Status: 204", false},
		{"DELETE", "/a/%62?q", "X-Status: 303", false},
		{"FROB", "/a/b?q", "X-Status: 200", false},
		{"POST", "/a/b?q", "X-Status: 403", true},
		{"POST", "/a/b?q", "X-Status: 500", true},
		{"OPTIONS", "/a/b?q", "X-Status: 200", true},
		{"POST", "/a/b", "X-Status: 200", true},
		{"POST", "/a/b?q", "Host: other.test", false},
		{"POST", "/a/c", "X-Reply: Location: b?q", false},
		{"POST", "/", "X-Reply: Content-Location: http://EXAMPLE.test:80/a/b?q#top", false},
		{"POST", "/", "X-Reply: Location: https://example.test/a/b?q", true},
	} {
		one, two := reader.get("/a/b?q", "X-A: 1"), reader.get("/a/b?q", "X-A: 2")
		writer.do(c.method, c.target, c.line)
		same(t, fmt.Sprint(c), one, reader.get("/a/b?q", "X-A: 1"), c.kept)
		same(t, fmt.Sprint(c), two, reader.get("/a/b?q", "X-A: 2"), c.kept)
	}
	before := reader.get("/")
	writer.do(http.MethodPost, "/form", "Host: other.test", "X-Reply: Location: http://example.test/")
	same(t, "from another origin", before, reader.get("/"), true)
}

func TestAStreamedAnswerInvalidatesBeforeAndAfter(t *testing.T) {
	t.Parallel()
	ended, end := gate(t)
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		if numbered(fresh)(w, r); r.Method == http.MethodPost {
			w.(http.Flusher).Flush()
			<-ended
		}
	})
	before := s.get("/")
	response := expect.Must(s.open(expect.Patient(t), http.MethodPost, "/"))
	defer response.Body.Close()
	during := s.get("/")
	same(t, "once the client has the header", before, during, false)
	end()
	expect.Must(io.ReadAll(response.Body))
	same(t, "once it has the body", during, s.get("/"), false)
}

func TestAHandlerThatPanicsInvalidates(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			panic("after the commit")
		}
		numbered(fresh)(w, r)
	})
	before := s.get("/")
	s.try(expect.Patient(t), http.MethodPost, "/")
	same(t, "after", before, s.get("/"), false)
}

func TestAResponseBegunBeforeAPurgeIsNotStored(t *testing.T) {
	t.Parallel()
	opened, open := gate(t)
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		numbered(fresh)(w, r)
		<-opened
	})
	slow := s.start(t.Context(), "/")
	s.awaitRuns(1)
	expect.Nil(t, s.Purge(expect.Patient(t), "http://example.test"))
	later := s.start(t.Context(), "/")
	open()
	old := expect.Event(t, slow)
	same(t, "for one who came after the purge", old, expect.Event(t, later), false)
	same(t, "afterwards", old, s.get("/"), false)
}

func TestPurging(t *testing.T) {
	t.Parallel()
	addr, ctx := redistest.Start(t).Addr, expect.Patient(t)
	s, other := siteOn(t, addr, config{}, obedient), newCache(t, addr, config{})
	statuses := func() string {
		return s.get("/a", "X-Reply: "+fresh, "X-Reply: Cache-Tag: x, y").cacheStatus() + s.get("/b", "X-Reply: "+fresh).cacheStatus()
	}
	statuses()
	expect.Nil(t, other.Purge(ctx, "https://example.test:443/b"))
	expect.Equal(t, "after Purge", statuses(), hit+miss)
	expect.Nil(t, other.PurgeTags(ctx, "y"))
	expect.Equal(t, "after PurgeTags", statuses(), miss+hit)
	expect.Nil(t, other.Clear(ctx))
	expect.Equal(t, "after Clear", statuses(), miss+miss)

	expect.Text(t, other.Purge(ctx, "/a"), "use a URL such as")
	expect.Text(t, other.PurgeTags(ctx, ""), "is empty")
}

func TestPurgingBehindAProxyThatRewritesHost(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, obedient)
	via := func(method, target, reply string) string {
		return s.do(method, target, "Host: app.internal:8080", "X-Forwarded-Host: example.test", "X-Forwarded-Proto: https", "X-Reply: "+reply).cacheStatus()
	}
	via(http.MethodGet, "/p", fresh)
	expect.Nil(t, s.Purge(expect.Patient(t), "https://example.test/p"))
	expect.Equal(t, "after Purge", via(http.MethodGet, "/p", fresh), miss)
	for origin, want := range map[string]string{
		"https://example.test": miss, "https://app.internal:8080": miss, "https://other.test": hit, "http://example.test": hit,
	} {
		via(http.MethodPost, "/form", "Location: "+origin+"/p")
		expect.Equal(t, "after a Location at "+origin, via(http.MethodGet, "/p", fresh), want)
	}
}
