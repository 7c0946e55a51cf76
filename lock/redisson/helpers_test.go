package redisson_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/redisson"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// long outlasts every wait in a test, so whoever gets in was not let in by a lapse.
const long = 10 * time.Minute

// process is one client, as a separate process would have.
type process struct {
	t      *testing.T
	rdb    redis.UniversalClient
	client *redlatch.Client
	log    expect.Log
}

func dial(t *testing.T, addr string) *process {
	return processOn(t, redis.NewClient(&redis.Options{Addr: addr}))
}

func dialCluster(t *testing.T, addr string) *process {
	return processOn(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}}))
}

func processOn(t *testing.T, rdb redis.UniversalClient) *process {
	p := &process{t: t, rdb: rdb}
	p.client = expect.Must(redlatch.New(rdb, redlatch.Config{MaxLease: long, Logger: slog.New(slog.NewTextHandler(&p.log, nil))}))
	t.Cleanup(func() {
		_ = p.client.Close()
		_ = rdb.Close()
	})
	return p
}

func (p *process) locker(fenced bool) *lock.Locker {
	return expect.Must(redisson.New(p.client, redisson.Config{Lease: long, Fenced: fenced}))
}

func take(t *testing.T, l *lock.Locker, name string) *lock.Hold {
	t.Helper()
	h, err := l.Lock(expect.Patient(t), name)
	expect.Nil(t, err)
	return h
}

// cycle locks and unlocks, and returns the token.
func cycle(t *testing.T, l *lock.Locker, name string) int64 {
	t.Helper()
	h := take(t, l, name)
	expect.Nil(t, h.Unlock(expect.Patient(t)))
	return h.Token()
}

func try(t *testing.T, l *lock.Locker, name string) error {
	t.Helper()
	h, err := l.TryLock(expect.Patient(t), name)
	if err == nil {
		expect.Nil(t, h.Unlock(expect.Patient(t)))
	}
	return err
}

// behindJava holds the name "a" as Redisson would, and returns a claim for it on a new store.
func (p *process) behindJava() *claim {
	ctx := expect.Patient(p.t)
	expect.Nil(p.t, p.rdb.HSet(ctx, "a", "8743c9c0-0795-4907-87fd-6c719a6b4586:1", 1).Err())
	expect.Nil(p.t, p.rdb.Expire(ctx, "a", long).Err())
	return newClaim(p.t, redisson.StartStore(p.client, false), "a")
}

func (p *process) serverTime() int64 {
	return expect.Must(p.rdb.Time(expect.Patient(p.t)).Result()).UnixMicro()
}

// claim stands in the engine's place, and sends a store just what the test says.
type claim struct {
	t        *testing.T
	store    lockstore.Store
	name, id string
	ops      chan lockstore.Op
	answers  chan lockstore.Answer
	woken    chan struct{}
	gate     *sync.Mutex // if set, Next waits for it
}

func newClaim(t *testing.T, store lockstore.Store, name string) *claim {
	return &claim{
		t: t, store: store, name: name, id: fmt.Sprintf("%024x", rand.Uint64()),
		ops: make(chan lockstore.Op, 8), answers: make(chan lockstore.Answer, 8), woken: make(chan struct{}, 1000),
	}
}

func (c *claim) Name() string                                   { return c.name }
func (c *claim) Answer(_ lockstore.Op, answer lockstore.Answer) { c.answers <- answer }
func (c *claim) Wake()                                          { c.woken <- struct{}{} }

func (c *claim) Next() (lockstore.Op, bool) {
	op := <-c.ops
	if c.gate != nil {
		c.gate.Lock()
		defer c.gate.Unlock()
	}
	return op, true
}

func (c *claim) send(op lockstore.Op) {
	if op.ID = c.id; op.Lease == 0 {
		op.Lease = long
	}
	c.ops <- op
	c.store.Queue(c, batch.Bulk)
}

// do repeats what a loaded machine has made late, as the engine would.
func (c *claim) do(op lockstore.Op) lockstore.Answer {
	c.t.Helper()
	for range 5 {
		c.send(op)
		if answer := expect.Event(c.t, c.answers); !answer.Transient || !answer.Unsent {
			return answer
		}
	}
	c.t.Fatal("the store keeps failing")
	return lockstore.Answer{}
}

func (c *claim) want(action lockstore.Action, verdict lockstore.Verdict) lockstore.Answer {
	c.t.Helper()
	answer := c.do(lockstore.Op{Action: action})
	expect.Nil(c.t, answer.Err)
	expect.Equal(c.t, "the verdict on "+strconv.Quote(c.name), answer.Verdict, verdict)
	return answer
}

// awaitPush returns once the store relies on a push, and has no wake-up left to deliver.
func (c *claim) awaitPush() {
	c.t.Helper()
	redistest.Eventually(c.t, "the store has stopped polling", func() bool {
		return c.want(lockstore.Lock, lockstore.Busy).Left > redisson.PollInterval
	})
	c.want(lockstore.Lock, lockstore.Busy)
	for len(c.woken) > 0 {
		<-c.woken
	}
}

// together makes claims ask in one batch, by keeping the store's workers busy until all have queued.
func together(t *testing.T, store lockstore.Store, names ...string) (answers []lockstore.Answer) {
	t.Helper()
	newClaim(t, store, "lock:clock").want(lockstore.Try, lockstore.Granted)
	var gate sync.Mutex
	gate.Lock()
	for _, name := range expect.Numbered("lock:blocker", 4) { // as many as bulk work has requests
		blocker := newClaim(t, store, name)
		blocker.gate = &gate
		blocker.send(lockstore.Op{Action: lockstore.Release})
		redistest.Eventually(t, "a worker is busy", func() bool { return len(blocker.ops) == 0 })
	}
	var claims []*claim
	for _, name := range names {
		c := newClaim(t, store, name)
		c.send(lockstore.Op{Action: lockstore.Try})
		claims = append(claims, c)
	}
	gate.Unlock()
	for _, c := range claims {
		answers = append(answers, expect.Event(t, c.answers))
	}
	return answers
}
