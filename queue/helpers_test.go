package queue_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(victimVariable); addr != "" {
		beVictim(addr)
	}
	redistest.Main(m)
}

var (
	keys = keyspace.Space("test").Queue("jobs")

	// With steady, no lease runs out and no grace ends during a test, so whatever happens has another cause.
	steady = queue.Config{Backoff: time.Millisecond, MaxBackoff: time.Millisecond, MaxAttempts: 3, Lease: time.Hour, Grace: time.Hour}
	brisk  = with(steady, func(c *queue.Config) { c.Lease = 2 * time.Second })

	errFailed = errors.New("the handler has failed")
)

// What the proxy knows a script's call by.
const enqueueCall, pollCall, finishCall, retryCall = `"payload of `, `\$10\r\n3600000000\r\n|\$7\r\n2000000\r\n`, `\r\nfinish\r\n`, `\r\nretry\r\n`

func with(config queue.Config, change func(*queue.Config)) queue.Config {
	change(&config)
	return config
}

// peer is one client with the queue "jobs", as a separate process would have.
type peer struct {
	*queue.Queue[string]
	t      *testing.T
	client *redlatch.Client
	log    *expect.Log
}

func newPeer(t *testing.T, addr string, config queue.Config) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: addr}), config)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, config queue.Config) *peer {
	t.Helper()
	log := &expect.Log{}
	client := expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", Logger: slog.New(slog.NewTextHandler(log, nil))}))
	t.Cleanup(func() { _, _ = rdb.Close(), client.Close() })
	return &peer{expect.Must(queue.New[string](client, "jobs", config)), t, client, log}
}

func alone(t *testing.T, config queue.Config) (*peer, *redistest.Server) {
	t.Helper()
	server := redistest.Start(t)
	return newPeer(t, server.Addr, config), server
}

// pair returns two peers of a server that has all the scripts. The first goes through the proxy.
func pair(t *testing.T, config queue.Config) (a, b *peer, proxy *redistest.Proxy, server *redistest.Server) {
	t.Helper()
	b, server = alone(t, config)
	b.add("warm-up")
	b.drain(1)
	proxy = redistest.NewProxy(t, server.Addr)
	return newPeer(t, proxy.Addr, config), b, proxy, server
}

func messages(ids ...string) (list []queue.Message[string]) {
	for _, id := range ids {
		list = append(list, queue.Message[string]{ID: id, Payload: "payload of " + id})
	}
	return list
}

func (p *peer) offer(ids ...string) int {
	p.t.Helper()
	added, err := p.EnqueueAll(expect.Patient(p.t), messages(ids...))
	expect.Nil(p.t, err)
	return added
}

func (p *peer) add(ids ...string) {
	p.t.Helper()
	expect.Equal(p.t, "jobs added", p.offer(ids...), len(ids))
}

// counts returns the Stats without the age.
func (p *peer) counts() queue.Stats {
	p.t.Helper()
	stats, err := p.Stats(expect.Patient(p.t))
	expect.Nil(p.t, err)
	stats.OldestAge = 0
	return stats
}

func (p *peer) await(want queue.Stats) {
	p.t.Helper()
	var got queue.Stats
	defer func() {
		if got != want {
			p.t.Logf("got %+v, want %+v", got, want)
		}
	}()
	redistest.Eventually(p.t, "the queue has the right counts", func() bool {
		got = p.counts()
		return got == want
	})
}

func (p *peer) letters() (letters []queue.DeadLetter) {
	p.t.Helper()
	for letter, err := range p.DeadLetters(expect.Patient(p.t)) {
		expect.Nil(p.t, err)
		letters = append(letters, letter)
	}
	return letters
}

// shift is a running call of Work.
type shift struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan error
	turns  chan turn
}

// turn is a handler that waits to be told its result.
type turn struct {
	queue.Job[string]
	ctx    context.Context
	result chan error
}

func (p *peer) work(handler func(context.Context, queue.Job[string]) error) *shift {
	ctx, cancel := context.WithCancel(context.Background())
	s := &shift{t: p.t, cancel: cancel, done: make(chan error, 1)}
	p.t.Cleanup(cancel)
	go func() { s.done <- p.Work(ctx, handler) }()
	return s
}

// workByTurns starts a worker whose handlers the test steers.
func (p *peer) workByTurns() *shift {
	turns := make(chan turn, 1000)
	s := p.work(func(ctx context.Context, job queue.Job[string]) error {
		result := make(chan error, 1)
		turns <- turn{job, ctx, result}
		select {
		case err := <-result:
			return err
		case <-p.t.Context().Done():
			return nil
		}
	})
	s.turns = turns
	return s
}

func (s *shift) next(id string, attempt int) turn {
	s.t.Helper()
	got := expect.Event(s.t, s.turns)
	expect.Equal(s.t, "the job", got.Job, queue.Job[string]{ID: id, Payload: "payload of " + id, Attempt: attempt})
	return got
}

func (s *shift) stop() {
	s.t.Helper()
	s.cancel()
	expect.Is(s.t, expect.Event(s.t, s.done), context.Canceled)
}

func (u turn) wantEnd(t *testing.T, cause error) {
	t.Helper()
	expect.Event(t, u.ctx.Done())
	expect.Is(t, context.Cause(u.ctx), cause)
}

// drain finishes that many jobs, and returns them in the order they started.
func (p *peer) drain(count int) (jobs []queue.Job[string]) {
	p.t.Helper()
	seen := make(chan queue.Job[string], 2*count)
	s := p.work(func(_ context.Context, job queue.Job[string]) error {
		seen <- job
		return nil
	})
	for range count {
		jobs = append(jobs, expect.Event(p.t, seen))
	}
	s.stop()
	expect.Equal(p.t, "further jobs", len(seen), 0)
	return jobs
}

// lifeCycle takes jobs along every path but a takeover.
func lifeCycle(t *testing.T, a, b *peer) {
	t.Helper()
	ids := append(expect.Numbered("job", 40), "flaky", "doomed", "refused")
	var mu sync.Mutex
	attempts := map[string][]int{}
	handler := func(_ context.Context, job queue.Job[string]) error {
		mu.Lock()
		defer mu.Unlock()
		attempts[job.ID] = append(attempts[job.ID], job.Attempt)
		switch {
		case job.ID == "refused" && len(attempts[job.ID]) == 1:
			return queue.Permanent(errFailed)
		case job.ID == "doomed", job.ID == "flaky" && job.Attempt == 1:
			return errFailed
		}
		return nil
	}
	a.add(ids[:20]...)
	expect.Equal(t, "counts", b.counts(), queue.Stats{Waiting: 20})
	first, second := a.work(handler), b.work(handler)
	expect.Equal(t, "jobs added", b.offer(ids...), len(ids)-20)
	expect.Must(a.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "late", Delay: 20 * time.Millisecond}}))
	a.await(queue.Stats{Dead: 2})
	expect.Equal(t, "jobs added again", a.offer(ids...), 0)

	letters := a.letters()
	expect.Equal(t, "the first letter", letters[0].ID+": "+letters[0].LastError, "doomed: "+errFailed.Error())
	expect.Nil(t, b.Delete(t.Context(), letters[0]))
	expect.Nil(t, b.Retry(t.Context(), letters[1]))
	a.await(queue.Stats{})
	first.stop()
	second.stop()

	special := map[string][]int{"flaky": {1, 2}, "doomed": {1, 2, 3}, "refused": {1, 1}}
	for _, id := range append(ids, "late") {
		want := special[id]
		if want == nil {
			want = []int{1}
		}
		if !slices.Equal(attempts[id], want) {
			t.Errorf("%s had the attempts %v, want %v", id, attempts[id], want)
		}
	}
}

func consumers(server *redistest.Server) int {
	return len(expect.Must(server.Admin.XInfoConsumers(context.Background(), keys.Jobs, "workers").Result()))
}

// fields counts the state's fields that start with prefix.
func fields(server *redistest.Server, prefix string) (count int) {
	for _, field := range expect.Must(server.Admin.HKeys(context.Background(), keys.State).Result()) {
		if strings.HasPrefix(field, prefix) {
			count++
		}
	}
	return count
}
