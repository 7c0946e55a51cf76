package httpcache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestAStampedeRunsTheHandlerOnce(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	opened, open := gate(t)
	handler := func(w http.ResponseWriter, r *http.Request) {
		<-opened
		numbered(public, "Vary: X-A")(w, r)
	}
	sites := []*site{siteOn(t, addr, config{}, handler), siteOn(t, addr, config{}, handler), siteOn(t, addr, config{DisableLocal: true}, handler)}
	var replies []<-chan reply
	for i := range 30 {
		replies = append(replies, sites[i%3].start(t.Context(), "/", fmt.Sprint("X-A: ", i%2)))
	}
	open()
	variants := [2]reply{expect.Event(t, replies[0]), expect.Event(t, replies[1])}
	same(t, "the variants", variants[0], variants[1], false)
	for i, r := range replies[2:] {
		same(t, "a waiter", variants[i%2], expect.Event(t, r), true)
	}
	expect.Equal(t, "runs, one for each variant", sites[0].runs.Load()+sites[1].runs.Load()+sites[2].runs.Load(), 2)
}

func TestThoseWhoWaitedForAPrivateResponseRunSideBySide(t *testing.T) {
	t.Parallel()
	decided, decide := gate(t)
	ended, end := gate(t)
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		<-decided
		add(w.Header(), "Cache-Control: private, max-age=600")
		fmt.Fprint(w, r.Header.Get("X-User"))
		<-ended
	})
	var replies []<-chan reply
	for i := range 10 {
		replies = append(replies, s.start(t.Context(), "/", fmt.Sprint("X-User: ", i)))
	}
	decide()
	s.awaitRuns(10)
	end()
	for i, r := range replies {
		expect.Equal(t, "body", expect.Event(t, r).body, fmt.Sprint(i))
	}
}

// stalling is obedient, after a wait for the end of the test if the request has X-Stall.
func stalling(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header["X-Stall"] != nil {
			<-t.Context().Done()
		}
		obedient(w, r)
	}
}

func TestNobodyWaitsOnAnUncacheableURL(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, stalling(t))
	s.get("/")
	s.do(http.MethodPost, "/")
	s.start(t.Context(), "/", "X-Stall: 1")
	s.awaitRuns(3)
	expect.Equal(t, "status", s.get("/").cacheStatus(), bypass)
}

func TestAWaitIsBounded(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{MaxWait: 200 * time.Millisecond}, stalling(t))
	s.start(t.Context(), "/", "X-Stall: 1")
	s.awaitRuns(1)
	expect.Equal(t, "status", s.get("/").cacheStatus(), miss)
}

func TestAnIdlePollHoldsUpOnlyTheFirstWhoWaits(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{MaxWait: 200 * time.Millisecond}, stalling(t))
	s.start(t.Context(), "/", "X-Stall: 1")
	s.awaitRuns(1)
	expect.Equal(t, "a storable response", s.get("/", "X-Reply: "+fresh).cacheStatus(), miss)
	expect.Equal(t, "a 304", s.get("/", "X-Status: 304").cacheStatus(), miss)
	expect.Equal(t, "the first unstorable one", s.get("/").cacheStatus(), miss)
	expect.Equal(t, "the next", s.get("/").cacheStatus(), bypass)
}

func TestWaitersThatLeaveDoNotRunTheHandler(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, stalling(t))
	s.start(t.Context(), "/", "X-Stall: 1")
	s.awaitRuns(1)

	// The look-up asks the context for nothing but its end, so the request is waiting once it is asked for its deadline.
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(leaving{ctx, leave}, http.MethodGet, "/", nil)
	r.Host = "example.test"
	s.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the handler has run") })).ServeHTTP(w, r)
	expect.Equal(t, "status", w.Code, http.StatusServiceUnavailable)
}

// leaving is a context that ends when it is asked for its deadline.
type leaving struct {
	context.Context
	leave func()
}

func (l leaving) Deadline() (time.Time, bool) {
	l.leave()
	return l.Context.Deadline()
}

func TestNobodyWaitsOnAnUncacheableURLWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := siteOn(t, server.Addr, config{}, stalling(t))
	s.get("/warm")
	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
	s.get("/")
	s.start(t.Context(), "/", "X-Stall: 1")
	s.awaitRuns(3)
	expect.Equal(t, "status", s.get("/").cacheStatus(), bypass)
	s.get("/", "X-Reply: "+fresh)
	expect.Equal(t, "after a storable response", s.get("/", "X-Reply: "+fresh).cacheStatus(), miss)
}

func TestClearEndsAPass(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, obedient)
	s.get("/")
	redistest.Eventually(t, "a miss", func() bool { // the pass is stored in the background, perhaps after a Clear
		expect.Nil(t, s.Clear(expect.Patient(t)))
		return s.get("/").cacheStatus() == miss
	})
}

func TestAUserDoesNotTurnCachingOffForOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, obedient)
	s.get("/", "Cookie: user=1", "X-Reply: Cache-Control: private")
	s.apart([]string{"/", "X-Reply: " + fresh})
}

func TestAPassEndsWithTheFirstCacheableResponse(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, obedient)
	s.get("/", "X-Status: 500")
	redistest.Eventually(t, "a hit", func() bool { return s.get("/", "X-Reply: "+fresh).cacheStatus() == hit })
}

func TestARequestDoesNotWaitForItself(t *testing.T) {
	t.Parallel()
	var s *site
	s = newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) { s.Handler(numbered(fresh)).ServeHTTP(w, r) })
	same(t, "wrapped twice", s.get("/"), s.get("/"), true)
}

func TestWithRedisDown(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	s := siteOn(t, proxy.Addr, config{DisableLocal: true, RedisTimeout: time.Second, InvalidateWait: 50 * time.Millisecond}, stalling(t))
	old := s.get("/", "X-Reply: "+fresh)
	proxy.Cut()
	same(t, "while it is down", old, s.get("/", "X-Reply: "+fresh), false)
	for range 2 {
		expect.Equal(t, "POST", s.do(http.MethodPost, "/").StatusCode, http.StatusOK)
	}

	s.get("/private")
	s.start(t.Context(), "/private", "X-Stall: 1")
	s.awaitRuns(6)
	expect.Equal(t, "nobody waits on an uncacheable URL", s.get("/private").cacheStatus(), bypass)

	proxy.Heal()
	redistest.Eventually(t, "the invalidation is delivered", func() bool {
		got := s.get("/", "X-Reply: "+fresh)
		return got.cacheStatus() == hit && got.body != old.body
	})
}

// The handler picks at random, for each request, one of the ways to answer that are right for a shared cache.
func TestNobodySeesAnotherUsersResponse(t *testing.T) {
	t.Parallel()
	const seed = 1
	personal := [][]string{
		{}, {fresh}, {"Cache-Control: private, s-maxage=600"}, {public, "Cache-Control: no-store"}, {public, "Set-Cookie: a=b"},
		{public, "Vary: *"}, {public, "Vary: Cookie, Authorization"}, {public, "Vary: X-A", "Vary: authorization, cookie"},
	}
	shared := [][]string{{public}, {public, "Vary: X-A"}, {fresh}}
	handler := func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), r.Header["X-Reply"]...)
		if r.Header["X-Personal"] != nil {
			fmt.Fprint(w, r.Header.Get("Cookie"), r.Header.Get("Authorization"))
		}
	}
	addr := redistest.Start(t).Addr
	sites := []*site{siteOn(t, addr, config{DefaultTTL: time.Hour}, handler), siteOn(t, addr, config{DefaultTTL: time.Hour}, handler)}
	var users sync.WaitGroup
	for user := range 12 {
		users.Go(func() {
			random, name := rand.New(rand.NewPCG(seed, uint64(user))), fmt.Sprint("user=", user)
			for i := range 150 {
				method, lines, ways := http.MethodGet, []string{fmt.Sprint("X-A: ", random.IntN(2))}, shared
				if credential := []string{"", "Cookie: ", "Authorization: "}[user%3]; credential != "" {
					if lines = append(lines, credential+name); random.IntN(8) > 0 {
						lines, ways = append(lines, "X-Personal: 1"), personal
					}
				}
				for _, line := range ways[random.IntN(len(ways))] {
					lines = append(lines, "X-Reply: "+line)
				}
				if random.IntN(20) == 0 {
					method = http.MethodPost
				}
				got := sites[random.IntN(2)].try(t.Context(), method, fmt.Sprint("/", i/3), lines...)
				if got.err != nil || got.body != "" && got.body != name {
					t.Errorf("%s got %q, %v for %s", name, got.body, got.err, strings.Join(lines, " | "))
					return
				}
			}
		})
	}
	users.Wait()
	expect.Equal(t, "some were hits", sites[0].runs.Load() < sites[0].arrived.Load(), true)
}
