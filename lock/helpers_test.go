package lock_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestMain(m *testing.M) { redistest.Main(m) }

const (
	// short is for tests that wait for a lease to run out.
	short = 1500 * time.Millisecond
	// long outlasts every wait in a test, so whoever gets in was not let in by a lapse.
	long = 10 * time.Minute
)

// peer is one client, as a separate process would have.
type peer struct {
	*lock.Locker
	t         *testing.T
	client    *redlatch.Client
	inspector *lock.Inspector
	log       *logBuffer
}

// newPeer returns a peer on a default go-redis client. Its lease is also its MaxLease.
func newPeer(t *testing.T, addr string, lease time.Duration) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: addr}), lease)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, lease time.Duration) *peer {
	t.Helper()
	p := &peer{t: t, log: &logBuffer{}}
	p.client = must(redlatch.New(rdb, redlatch.Config{Prefix: "test", MaxLease: lease, Logger: slog.New(slog.NewTextHandler(p.log, nil))}))
	p.Locker, p.inspector = must(lock.New(p.client, lock.Config{Lease: lease})), must(lock.NewInspector(p.client))
	t.Cleanup(func() {
		_ = rdb.Close() // first, to end any request that the test left hanging
		_ = p.client.Close()
	})
	return p
}

// fresh declares the prefix unused, so that locks are granted at once.
func (p *peer) fresh() *peer {
	p.t.Helper()
	wantNil(p.t, p.client.DeclareFresh(patient(p.t)))
	return p
}

// pair starts a server, and returns two peers of it. The first goes through the proxy.
func pair(t *testing.T, lease time.Duration) (a, b *peer, proxy *redistest.Proxy, server *redistest.Server) {
	t.Helper()
	server = redistest.Start(t)
	proxy = redistest.NewProxy(t, server.Addr)
	a, b = newPeer(t, proxy.Addr, lease), newPeer(t, server.Addr, lease).fresh()
	a.cycle("warm-up") // so that a's next request is a real acquire, not its first look at the server's clock
	return a, b, proxy, server
}

func (p *peer) lock(name string) *lock.Hold {
	p.t.Helper()
	h, err := p.Lock(patient(p.t), name)
	wantNil(p.t, err)
	return h
}

func (p *peer) unlock(h *lock.Hold) {
	p.t.Helper()
	wantNil(p.t, h.Unlock(patient(p.t)))
}

// cycle locks and unlocks, and returns the token.
func (p *peer) cycle(name string) int64 {
	p.t.Helper()
	h := p.lock(name)
	p.unlock(h)
	return h.Token()
}

func (p *peer) wantBusy(name string) {
	p.t.Helper()
	_, err := p.TryLock(patient(p.t), name)
	wantIs(p.t, err, lock.ErrLocked)
}

func (p *peer) wantFree(name string) {
	p.t.Helper()
	h, err := p.TryLock(patient(p.t), name)
	wantNil(p.t, err)
	p.unlock(h)
}

func (p *peer) status(name string) lock.Status {
	p.t.Helper()
	status, err := p.inspector.Show(patient(p.t), name)
	wantNil(p.t, err)
	return status
}

func (p *peer) awaitWaiters(name string, count int) {
	p.t.Helper()
	redistest.Eventually(p.t, strconv.Itoa(count)+" clients wait", func() bool { return len(p.status(name).Waiters) == count })
}

// outcome is how a Lock in the background ended.
type outcome struct {
	hold *lock.Hold
	err  error
}

func (p *peer) lockLater(ctx context.Context, name string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		h, err := p.Lock(ctx, name)
		done <- outcome{h, err}
	}()
	return done
}

func granted(t *testing.T, later <-chan outcome) *lock.Hold {
	t.Helper()
	o := await(t, later)
	wantNil(t, o.err)
	return o.hold
}

func await[T any](t *testing.T, events <-chan T) (event T) {
	t.Helper()
	select {
	case event = <-events:
	case <-time.After(redistest.Patience):
		t.Fatal("gave up waiting")
	}
	return event
}

func patient(t *testing.T) context.Context {
	t.Helper()
	return within(t, redistest.Patience)
}

func within(t *testing.T, limit time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

// watch returns a function that says whether the hold's context has ended by itself. Asking the context would let it
// check the clock, and hide a timer that is late.
func watch(h *lock.Hold) (ended func() bool) {
	done := h.Context().Done()
	return func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

func wantLive(t *testing.T, h *lock.Hold) {
	t.Helper()
	if h.Context().Err() != nil {
		t.Fatalf("the hold on %q has ended: %v", h.Name(), context.Cause(h.Context()))
	}
}

func awaitLoss(t *testing.T, h *lock.Hold) {
	t.Helper()
	await(t, h.Context().Done())
	wantIs(t, context.Cause(h.Context()), lock.ErrLost)
}

func wantHigher(t *testing.T, token, earlier int64) {
	t.Helper()
	if token <= earlier {
		t.Fatalf("token %d is not above the earlier %d", token, earlier)
	}
}

func wantNil(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// records counts what the lock tables hold beside their headers.
func records(t *testing.T, p *peer) (count int) {
	t.Helper()
	for _, key := range p.inspector.Keys() {
		count += max(int(must(p.client.Redis().HLen(patient(t), key).Result()))-2, 0)
	}
	return count
}

// tableOf returns the key of the table in which name is held.
func tableOf(t *testing.T, p *peer, name string) string {
	t.Helper()
	for _, key := range p.inspector.Keys() {
		if p.client.Redis().HExists(patient(t), key, "L"+name).Val() {
			return key
		}
	}
	t.Fatalf("no table has %q", name)
	return ""
}

func number(s *redistest.Server, field string) int {
	text, _, _ := strings.Cut(strings.TrimPrefix(s.Info(field), "calls="), ",")
	return must(strconv.Atoi(text))
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}
