package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

const (
	childArg    = "be-a-shop"
	productPath = "/api/products/" + onSale
	ordersPath  = productPath + "/orders/"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childArg {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // until the parent has gone
			os.Exit(1)
		}()
		os.Args = os.Args[1:]
		main()
		return
	}
	// No test may reach the servers of whoever runs it.
	os.Unsetenv("SHOP_REDIS")
	os.Unsetenv("SHOP_DATABASE")
	sqltest.Main(m)
}

// sale is the servers that instances share.
type sale struct {
	redis    *redistest.Server
	database sqltest.Database
}

func newSale(t testing.TB) sale { return sale{redistest.Start(t), sqltest.New(t, sqltest.SQLite)} }

// flags may be overridden by more.
func (s sale) flags(more ...string) []string {
	return append([]string{"-redis", s.redis.URL(), "-database", s.database.URL, "-rate", "1000000", "-max-lease", "1s"}, more...)
}

// instance is a running shop.
type instance struct {
	url    string
	client *http.Client
	stop   func() error
}

func newInstance(t testing.TB, output io.Reader, stop func() error) *instance {
	t.Helper()
	transport := &http.Transport{MaxIdleConnsPerHost: 256}
	in := &instance{client: &http.Client{Transport: transport, Timeout: redistest.Patience}}
	in.stop = sync.OnceValue(func() error {
		transport.CloseIdleConnections()
		return stop()
	})
	t.Cleanup(func() {
		if err := in.stop(); err != nil {
			t.Errorf("the shop ended with: %v", err)
		}
	})
	line, _ := bufio.NewReader(output).ReadString('\n')
	in.url = strings.TrimSpace(strings.TrimPrefix(line, "The shop is open at"))
	if in.url == "" {
		t.Fatal("the shop did not start")
	}
	return in
}

// launch starts a shop in this process, and returns what waits until it is open.
func launch(t *testing.T, flags ...string) func() *instance {
	ctx, cancel := context.WithCancel(context.Background())
	output, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer out.Close()
		ended <- run(ctx, append([]string{"-listen", "127.0.0.1:0"}, flags...), out)
	}()
	return func() *instance { return newInstance(t, output, func() error { cancel(); return <-ended }) }
}

func start(t *testing.T, flags ...string) *instance { return launch(t, flags...)() }

// spawn starts a shop as a process, which stop ends with the given signal.
func spawn(t testing.TB, signal os.Signal, flags ...string) *instance {
	t.Helper()
	child := exec.Command(expect.Must(os.Executable()), append([]string{childArg, "-listen", "127.0.0.1:0"}, flags...)...)
	child.Stderr = t.Output()
	expect.Must(child.StdinPipe())
	output := expect.Must(child.StdoutPipe())
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	return newInstance(t, output, func() error {
		_ = child.Process.Signal(signal) // Wait tells if it had ended
		if err := child.Wait(); signal != os.Kill || child.ProcessState.Exited() {
			return err
		}
		return nil
	})
}

// reply is an answer. Its outcome is "ok", the error's code, or else the status; it is "" if there was no answer.
type reply struct {
	outcome, body string
	header        http.Header
}

// send takes headers as names and values in turn.
func (in *instance) send(ctx context.Context, method, path, body string, headers ...string) reply {
	request := expect.Must(http.NewRequestWithContext(ctx, method, in.url+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := in.client.Do(request)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{}
	}
	if response.StatusCode == http.StatusOK {
		return reply{"ok", string(data), response.Header}
	}
	var p problem
	_ = json.Unmarshal(data, &p) // the router's own answers are plain text
	return reply{cmp.Or(p.Code, response.Status), string(data), response.Header}
}

func (in *instance) do(method, path, body string, headers ...string) reply {
	return in.send(context.Background(), method, path, body, headers...)
}

func (r reply) want(t *testing.T, outcome string) reply {
	t.Helper()
	if r.outcome != outcome {
		t.Fatalf("the answer is %q, want %q: %s", r.outcome, outcome, r.body)
	}
	return r
}

func parse[T any](t *testing.T, r reply) (body T) {
	t.Helper()
	expect.Nil(t, json.Unmarshal([]byte(r.want(t, "ok").body), &body))
	return body
}

// buyer is a secret.
type buyer string

func newBuyer() buyer { return buyer(rand.Text()) }

func (b buyer) header() []string { return []string{"Authorization", "Bearer " + string(b)} }

func (b buyer) buy(in *instance, id string, quantity int64) reply {
	return in.do("PUT", ordersPath+id, fmt.Sprintf(`{"quantity": %d}`, quantity), b.header()...)
}

func (b buyer) pay(in *instance, id string) reply {
	return in.do("POST", ordersPath+id+"/pay", "", b.header()...)
}

func (b buyer) cancel(in *instance, id string) reply {
	return in.do("POST", ordersPath+id+"/cancel", "", b.header()...)
}

func (b buyer) look(in *instance, id string) reply {
	return in.do("GET", ordersPath+id, "", b.header()...)
}

// watch opens the live stream, and returns what reads on until a snapshot meets a condition.
func (in *instance) watch(t *testing.T) (await func(func(snapshot) bool) snapshot) {
	t.Helper()
	response := expect.Must(in.client.Get(in.url + "/api/live"))
	t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	return func(condition func(snapshot) bool) snapshot {
		t.Helper()
		last := ""
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				var s snapshot
				expect.Nil(t, json.Unmarshal([]byte(data), &s))
				if last = data; condition(s) {
					return s
				}
			}
		}
		t.Fatalf("the stream ended (%v) at: %s", lines.Err(), last)
		return snapshot{}
	}
}

func showing(free, held, sold int64) func(snapshot) bool {
	return func(s snapshot) bool { return s.Levels != nil && *s.Levels == levels{free, held, sold} }
}
