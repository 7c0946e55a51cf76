package httpcache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestAStreamIsNotHeldBack(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]http.HandlerFunc{
		"flushed": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
		},
		"large": func(w http.ResponseWriter, _ *http.Request) {
			for range 100 {
				fmt.Fprint(w, strings.Repeat("x", 1000))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ended, end := gate(t)
			s := newSite(t, config{MaxBodyBytes: 10_000}, func(w http.ResponseWriter, r *http.Request) {
				add(w.Header(), public)
				write(w, r)
				<-ended
				fmt.Fprint(w, "end")
			})
			var bodies []io.Reader
			for _, method := range []string{http.MethodGet, http.MethodGet, http.MethodPost} {
				response := expect.Must(s.open(expect.Patient(t), method, "/"))
				defer response.Body.Close()
				expect.Must(response.Body.Read(make([]byte, 1)))
				bodies = append(bodies, response.Body)
			}
			end()
			for _, body := range bodies {
				rest := string(expect.Must(io.ReadAll(body)))
				expect.Equal(t, "the rest", rest == "end" || rest == strings.Repeat("x", 99_999)+"end", true)
			}
			expect.Equal(t, "afterwards", s.get("/").cacheStatus(), bypass)
		})
	}
}

func TestTheSizeLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{MaxBodyBytes: 5}, func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), fresh)
		expect.Must(io.Copy(w, io.LimitReader(strings.NewReader(r.URL.Path), 99)))
	})
	for target, want := range map[string]string{"/2345": hit, "/23456": bypass} {
		expect.Equal(t, "first", s.get(target).body, target)
		second := s.get(target)
		expect.Equal(t, "second", second.body+second.cacheStatus(), target+want)
	}
}

func TestAPartIsNeverStored(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]http.HandlerFunc{
		"panic": func(http.ResponseWriter, *http.Request) { panic("broken") },
		"abort": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"short": func(http.ResponseWriter, *http.Request) {},
	} {
		s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
			if add(w.Header(), fresh); name == "short" {
				add(w.Header(), "Content-Length: 8")
			}
			if fmt.Fprint(w, "half"); r.Header["X-Fail"] != nil {
				fail(w, r)
				return
			}
			fmt.Fprint(w, "half")
		})
		expect.Equal(t, name+" reaches the client", s.try(expect.Patient(t), http.MethodGet, "/", "X-Fail: 1").err != nil, true)
		expect.Equal(t, "after "+name, s.get("/").body, "halfhalf")
	}
}

func TestWhenTheLeadersClientLeavesAnotherLeads(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), fresh)
		if fmt.Fprint(w, "half"); r.Header["X-Stall"] != nil {
			<-r.Context().Done()
			return
		}
		fmt.Fprint(w, "half")
	})
	ctx, leave := context.WithCancel(t.Context())
	first := s.start(ctx, "/", "X-Stall: 1")
	s.awaitRuns(1)
	waiters := []<-chan reply{s.start(t.Context(), "/"), s.start(t.Context(), "/"), s.start(t.Context(), "/")}
	leave()
	expect.Is(t, expect.Event(t, first).err, context.Canceled)
	for _, waiter := range waiters {
		expect.Equal(t, "body", expect.Event(t, waiter).body, "halfhalf")
	}
	expect.Equal(t, "runs", s.runs.Load(), 2)
}

func TestTheHandlerRunsOnTheRequestsGoroutine(t *testing.T) {
	t.Parallel()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	handler := newCache(t, redistest.Start(t).Addr, config{}).Handler(http.HandlerFunc(func(w http.ResponseWriter, got *http.Request) {
		add(w.Header(), fresh)
		fmt.Fprint(w, "so far")
		panic(got)
	}))
	defer func() {
		expect.Equal(t, "the panic, with the very request", recover(), any(r))
		expect.Equal(t, "body", w.Body.String(), "so far")
	}()
	handler.ServeHTTP(w, r)
}

func TestResponseController(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{DefaultTTL: time.Hour}, func(w http.ResponseWriter, _ *http.Request) {
		control := http.NewResponseController(w)
		if err := errors.Join(control.SetWriteDeadline(time.Time{}), control.EnableFullDuplex()); err != nil {
			panic(err)
		}
		conn, _, err := control.Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nhijacked")
	})
	for _, method := range []string{http.MethodGet, http.MethodGet, http.MethodPost} {
		expect.Equal(t, method, s.do(method, "/").body, "hijacked")
	}
}

func TestAnUpgradeIsNotAnsweredFromTheCache(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, numbered(public))
	same(t, "upgrade", s.get("/"), s.get("/", "Connection: Upgrade", "Upgrade: websocket"), false)
}

func TestTrailers(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		name := http.TrailerPrefix + "X-Sum"
		if add(w.Header(), fresh); r.URL.Path == "/declared" {
			name = "X-Sum"
			w.Header().Set("Trailer", name)
		}
		fmt.Fprint(w, strings.Repeat("x", 5000))
		w.Header().Set(name, "1")
	})
	for _, target := range []string{"/declared", "/declared", "/undeclared", "/undeclared"} {
		expect.Equal(t, target, s.get(target).Trailer.Get("X-Sum"), "1")
	}
	expect.Equal(t, "runs", s.runs.Load(), 4)
}

func TestEarlyHints(t *testing.T) {
	t.Parallel()
	hinted, hint := gate(t)
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		<-hinted
		numbered(fresh)(w, r)
	})
	first := s.try(httptrace.WithClientTrace(expect.Patient(t), &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error {
		hint()
		return nil
	}}), http.MethodGet, "/")
	expect.Nil(t, first.err)
	second := s.get("/")
	same(t, "the final response", first, second, true)
	expect.Equal(t, "status", second.StatusCode, http.StatusOK)
}

func TestAResponseThatFailsHalfwayIsNotStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{}, func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), public)
		if fmt.Fprint(w, "half"); r.Header["X-Fail"] != nil {
			http.Error(w, "the database is down", http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, "half")
	})
	s.get("/", "X-Fail: 1")
	for range 20 {
		expect.Equal(t, "the pass stands", s.get("/", "X-Fail: 1").cacheStatus(), bypass)
	}
	expect.Equal(t, "afterwards", s.get("/").body, "halfhalf")
}

func TestA304DoesNotWaitForALongBody(t *testing.T) {
	t.Parallel()
	ended, end := gate(t)
	refusal := make(chan error, 1)
	s := newSite(t, config{MaxBodyBytes: 5}, func(w http.ResponseWriter, _ *http.Request) {
		add(w.Header(), public, `Etag: "a"`)
		_, err := fmt.Fprint(w, "too long")
		refusal <- err
		<-ended
	})
	expect.Equal(t, "status", s.get("/", `If-None-Match: "a"`).StatusCode, http.StatusNotModified)
	expect.Is(t, expect.Event(t, refusal), http.ErrBodyNotAllowed)
	end()
}

func TestA304StopsAReverseProxyWithoutAnAbort(t *testing.T) {
	t.Parallel()
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), public, `Etag: "a"`, "Content-Length: 1000000000")
		fmt.Fprint(w, strings.Repeat("x", 100_000))
		<-r.Context().Done()
	}))
	defer origin.Close()
	panics := make(chan any, 1)
	s := newSite(t, config{}, httputil.NewSingleHostReverseProxy(expect.Must(url.Parse(origin.URL))).ServeHTTP, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() { panics <- recover() }()
			next.ServeHTTP(w, r)
		})
	})
	expect.Equal(t, "status", s.get("/", `If-None-Match: "a"`).StatusCode, http.StatusNotModified)
	expect.Equal(t, "the panic", expect.Event(t, panics), nil)
}

func TestHTTP2(t *testing.T) {
	t.Parallel()
	ended, end := gate(t)
	server := httptest.NewUnstartedServer(newCache(t, redistest.Start(t).Addr, config{}).Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		add(w.Header(), fresh)
		if fmt.Fprint(w, "half"); r.URL.Path == "/stream" {
			w.(http.Flusher).Flush()
			<-ended
		}
		fmt.Fprint(w, "half")
	})))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	for _, c := range []struct{ target, status string }{{"/", miss}, {"/", hit}, {"/stream", miss}, {"/stream", bypass}} {
		response := expect.Must(server.Client().Do(expect.Must(http.NewRequestWithContext(expect.Patient(t), http.MethodGet, server.URL+c.target, nil))))
		defer response.Body.Close()
		expect.Must(io.ReadFull(response.Body, make([]byte, len("half"))))
		if c.target == "/stream" {
			end()
		}
		rest := string(expect.Must(io.ReadAll(response.Body)))
		expect.Equal(t, c.target, response.Proto+response.Header.Get("Cache-Status")+rest, "HTTP/2.0"+c.status+"half")
	}
}
