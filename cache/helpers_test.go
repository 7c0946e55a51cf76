package cache_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

type config = cache.Config[string]

// peer is one client with one cache, as a separate process would have.
type peer struct {
	*cache.Cache[string]
	t      *testing.T
	client *redlatch.Client
	log    *expect.Log
}

func newClient(t *testing.T, rdb redis.UniversalClient) (*redlatch.Client, *expect.Log) {
	t.Helper()
	log := &expect.Log{}
	client := expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", MaxLease: redistest.LossLease, Logger: slog.New(slog.NewTextHandler(log, nil))}))
	t.Cleanup(func() {
		_ = rdb.Close() // first, to end any request that the test left hanging
		_ = client.Close()
	})
	return client, log
}

func dial(addr string) *redis.Client { return redis.NewClient(&redis.Options{Addr: addr}) }

// newCache waits until the cache serves from memory, if it will. Unless the test says otherwise, a busy machine is not taken
// for a dead server.
func newCache[V any](t *testing.T, client *redlatch.Client, name string, c cache.Config[V]) *cache.Cache[V] {
	t.Helper()
	if c.RedisTimeout == 0 {
		c.RedisTimeout = redistest.Patience
	}
	made := expect.Must(cache.New(client, name, c))
	redistest.Eventually(t, "the cache is a member", func() bool { return c.DisableLocal || made.Stats().LocalServing })
	return made
}

func newPeer(t *testing.T, addr string, c config) *peer {
	t.Helper()
	return peerOn(t, dial(addr), c)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, c config) *peer {
	t.Helper()
	p := &peer{t: t}
	p.client, p.log = newClient(t, rdb)
	p.Cache = newCache(t, p.client, "user", c)
	return p
}

// startFresh starts a server on which no invalidation waits for forgotten members.
func startFresh(t *testing.T, config ...string) *redistest.Server {
	t.Helper()
	server := redistest.Start(t, config...)
	client, _ := newClient(t, dial(server.Addr))
	expect.Nil(t, client.DeclareFresh(expect.Patient(t)))
	return server
}

// pair starts a server, and returns two peers of it. The first goes through the proxy.
func pair(t *testing.T, c config) (a, b *peer, proxy *redistest.Proxy, server *redistest.Server) {
	t.Helper()
	server = startFresh(t)
	proxy = redistest.NewProxy(t, server.Addr)
	return newPeer(t, proxy.Addr, c), newPeer(t, server.Addr, c), proxy, server
}

// want checks what a Get returns, where "" stands for not found.
func (p *peer) want(db *database, key, value string) {
	p.t.Helper()
	wantResult(p.t, expect.Event(p.t, p.getLater(expect.Patient(p.t), key, db.load)), value)
}

// wantInMemory reads a key until that is a hit in memory.
func (p *peer) wantInMemory(db *database, key, value string) {
	p.t.Helper()
	redistest.Eventually(p.t, "the value is in memory", func() bool {
		before := p.Stats().LocalHits
		p.want(db, key, value)
		return p.Stats().LocalHits > before
	})
}

func (p *peer) wantUncached(key string) {
	p.t.Helper()
	_, err := p.Peek(expect.Patient(p.t), key)
	expect.Is(p.t, err, cache.ErrNotCached)
}

func (p *peer) wantCached(key, value string) {
	p.t.Helper()
	got, err := p.Peek(expect.Patient(p.t), key)
	wantResult(p.t, result{got, err}, value)
}

// update is a write as users should make it.
func (p *peer) update(db *database, key, value string) {
	p.t.Helper()
	db.set(key, value)
	expect.Nil(p.t, p.Invalidate(expect.Patient(p.t), key))
}

type result struct {
	value string
	err   error
}

func (p *peer) getLater(ctx context.Context, key string, load cache.Loader[string]) <-chan result {
	done := make(chan result, 1)
	go func() {
		value, err := p.Get(ctx, key, load)
		done <- result{value, err}
	}()
	return done
}

func wantResult(t *testing.T, got result, value string) {
	t.Helper()
	if value == "" {
		expect.Is(t, got.err, cache.ErrNotFound)
		return
	}
	expect.Nil(t, got.err)
	expect.Equal(t, "value", got.value, value)
}

// database is the source of truth, and counts how often each key is read.
type database struct {
	mu      sync.Mutex
	rows    map[string]string
	reads   map[string]int
	batches int
}

// newDatabase takes keys and values in turn.
func newDatabase(rows ...string) *database {
	db := &database{rows: map[string]string{}, reads: map[string]int{}}
	for ; len(rows) > 0; rows = rows[2:] {
		db.rows[rows[0]] = rows[1]
	}
	return db
}

// filled returns a database in which each key has the same value.
func filled(keys []string, value string) *database {
	db := newDatabase()
	db.setAll(keys, value)
	return db
}

func (db *database) set(key, value string) { db.setAll([]string{key}, value) }

func (db *database) setAll(keys []string, value string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, key := range keys {
		db.rows[key] = value
	}
}

func (db *database) load(_ context.Context, key string) (string, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.reads[key]++
	if value, ok := db.rows[key]; ok {
		return value, nil
	}
	return "", cache.ErrNotFound
}

func (db *database) loadMany(ctx context.Context, keys []string) (map[string]string, error) {
	values := map[string]string{}
	for _, key := range keys {
		if value, err := db.load(ctx, key); err == nil {
			values[key] = value
		}
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.batches++
	return values, nil
}

func (db *database) readsOf(key string) int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.reads[key]
}

func (db *database) batchCount() int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.batches
}

// pause is a loader whose first call reads and then waits to be resumed.
type pause struct {
	load   cache.Loader[string]
	read   chan struct{}
	resume func()
}

func pausing(t *testing.T, load cache.Loader[string]) *pause {
	resumed, first := make(chan struct{}), make(chan struct{}, 1)
	p := &pause{read: make(chan struct{}), resume: sync.OnceFunc(func() { close(resumed) })}
	first <- struct{}{}
	p.load = func(ctx context.Context, key string) (string, error) {
		value, err := load(ctx, key)
		select {
		case <-first:
			close(p.read)
			<-resumed
		default:
		}
		return value, err
	}
	t.Cleanup(p.resume)
	return p
}

// startPaused starts a Get, and returns once its loader has read.
func (p *peer) startPaused(key string, load cache.Loader[string]) (got <-chan result, resume func()) {
	p.t.Helper()
	paused := pausing(p.t, load)
	got = p.getLater(expect.Patient(p.t), key, paused.load)
	expect.Event(p.t, paused.read)
	return got, paused.resume
}

// awaitWaiter waits until a process has marked the lease of a key as waited for.
func (p *peer) awaitWaiter(key string) {
	p.t.Helper()
	hash, field := cache.LeaseOf(p.Cache, key)
	redistest.Eventually(p.t, "a process waits for the lease", func() bool {
		return len(p.client.Redis().HGet(expect.Patient(p.t), hash, field).Val()) > 40
	})
}

func (p *peer) awaitJoiner(key string) {
	p.t.Helper()
	redistest.Eventually(p.t, "a caller has joined the flight", func() bool { return cache.HasJoiner(p.Cache, key) })
}

// pending reports whether nothing arrives for a while. A busy machine can only make it true by mistake.
func pending[T any](events <-chan T) bool {
	select {
	case <-events:
		return false
	case <-time.After(100 * time.Millisecond):
		return true
	}
}

func later(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func dialURL(url string) *redis.Client { return redis.NewClient(expect.Must(redis.ParseURL(url))) }
