package httpcache_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache/httpcache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

const (
	hit    = "Redlatch; hit"
	miss   = "Redlatch; fwd=miss"
	bypass = "Redlatch; fwd=bypass"

	fresh  = "Cache-Control: max-age=600"
	public = "Cache-Control: public, max-age=600"
)

type (
	config     = httpcache.Config
	middleware = func(http.Handler) http.Handler
)

// newCache returns a cache with a client of its own, as a separate process would have. Unless the test says otherwise, a busy
// machine is not taken for a dead server, and no wait or pass runs out.
func newCache(t testing.TB, addr string, c config) *httpcache.Cache {
	t.Helper()
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	client := expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() {
		_ = rdb.Close()
		_ = client.Close()
	})
	if err := client.DeclareFresh(context.Background()); err != nil {
		t.Fatal(err)
	}
	c.RedisTimeout = cmp.Or(c.RedisTimeout, redistest.Patience)
	c.InvalidateWait = cmp.Or(c.InvalidateWait, redistest.Patience)
	c.MaxWait = cmp.Or(c.MaxWait, 2*redistest.Patience)
	c.PassFor = cmp.Or(c.PassFor, 2*redistest.Patience)
	made := expect.Must(httpcache.New(client, "site", c))
	redistest.Eventually(t, "the cache is a member", func() bool { return c.DisableLocal || made.ServesLocally() })
	return made
}

// site is one process that serves HTTP through a cache.
type site struct {
	*httpcache.Cache
	t      *testing.T
	server *httptest.Server
	// arrived counts the requests that have come, and runs those that have reached the handler.
	arrived, runs atomic.Int64
}

func newSite(t *testing.T, c config, handler http.HandlerFunc, outer ...middleware) *site {
	t.Helper()
	return siteOn(t, redistest.Start(t).Addr, c, handler, outer...)
}

func siteOn(t *testing.T, addr string, c config, handler http.HandlerFunc, outer ...middleware) *site {
	t.Helper()
	s := &site{Cache: newCache(t, addr, c), t: t}
	chain := s.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.runs.Add(1)
		handler(w, r)
	}))
	for _, wrap := range outer {
		chain = wrap(chain)
	}
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.arrived.Add(1)
		chain.ServeHTTP(w, r)
	}))
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.server.Start()
	t.Cleanup(s.server.Close)
	return s
}

// add adds lines of the form "Name: value" to a header, with the names as they are.
func add(h http.Header, lines ...string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		h[name] = append(h[name], strings.TrimSpace(value))
	}
}

var serial atomic.Int64

// numbered answers with the given header lines and a body that no other response has.
func numbered(lines ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		add(w.Header(), lines...)
		fmt.Fprint(w, "response ", serial.Add(1))
	}
}

// obedient is numbered with the lines in the request's X-Reply, and the status in its X-Status.
func obedient(w http.ResponseWriter, r *http.Request) {
	add(w.Header(), r.Header["X-Reply"]...)
	if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil {
		w.WriteHeader(status)
	}
	numbered()(w, r)
}

// open sends a request for the host example.test, unless a line names another, to the site's own server.
func (s *site) open(ctx context.Context, method, target string, lines ...string) (*http.Response, error) {
	r := expect.Must(http.NewRequestWithContext(ctx, method, s.server.URL+target, nil))
	add(r.Header, lines...)
	r.Host = cmp.Or(r.Header.Get("Host"), "example.test")
	// A connection of its own, or the transport would repeat a request that the server has aborted.
	return (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(r)
}

type reply struct {
	*http.Response
	body string
	err  error
}

func (r reply) cacheStatus() string { return strings.Join(r.Header["Cache-Status"], ", ") }

func (s *site) try(ctx context.Context, method, target string, lines ...string) reply {
	response, err := s.open(ctx, method, target, lines...)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response, string(body), err}
}

func (s *site) do(method, target string, lines ...string) reply {
	s.t.Helper()
	r := s.try(expect.Patient(s.t), method, target, lines...)
	expect.Nil(s.t, r.err)
	return r
}

func (s *site) get(target string, lines ...string) reply {
	s.t.Helper()
	return s.do(http.MethodGet, target, lines...)
}

// start sends a GET in the background, and waits until the server has it.
func (s *site) start(ctx context.Context, target string, lines ...string) <-chan reply {
	before, replies := s.arrived.Load(), make(chan reply, 1)
	go func() { replies <- s.try(ctx, http.MethodGet, target, lines...) }()
	redistest.Eventually(s.t, "the request arrives", func() bool { return s.arrived.Load() > before })
	return replies
}

func (s *site) awaitRuns(n int64) {
	s.t.Helper()
	redistest.Eventually(s.t, "the handler runs", func() bool { return s.runs.Load() >= n })
}

// gate returns a channel, and what closes it. So does the end of the test, before its clean-up.
func gate(t *testing.T) (<-chan struct{}, func()) {
	ctx, open := context.WithCancel(t.Context())
	t.Cleanup(open)
	return ctx.Done(), open
}

func same(t *testing.T, what string, a, b reply, want bool) {
	t.Helper()
	expect.Equal(t, what+": the same response", a.body == b.body, want)
}
