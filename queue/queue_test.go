package queue_test

import (
	"context"
	"encoding/json"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

func TestLifeCycle(t *testing.T) {
	t.Parallel()
	a, server := alone(t, steady)
	lifeCycle(t, a, newPeer(t, server.Addr, steady))
	expect.Equal(t, "entries", server.Do("XLEN", keys.Jobs), "0")
	expect.Equal(t, "consumers, workers and errors", consumers(server)+fields(server, "w:")+fields(server, "e:"), 0)
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, queue.Config{})
	for field, config := range map[string]queue.Config{
		"Concurrency": {Concurrency: 1001}, "MaxAttempts": {MaxAttempts: -1}, "Backoff": {Backoff: -1}, "Lease": {Lease: time.Millisecond},
		"MaxBackoff": {Backoff: time.Hour, MaxBackoff: time.Minute}, "Grace": {Grace: -1}, "Retention": {Retention: math.MaxInt64},
	} {
		_, err := queue.New[int](p.client, "q", config)
		expect.Text(t, err, "Config."+field+" is")
	}
	for _, config := range []queue.Config{{Backoff: time.Hour}, {MaxBackoff: time.Millisecond}} {
		expect.Must(queue.New[int](p.client, "q", config))
	}
	for _, name := range []string{"", strings.Repeat("n", queue.MaxNameLength+1)} {
		_, err := queue.New[int](p.client, name, queue.Config{})
		expect.Text(t, err, "length of the name")
	}
	_, err := queue.New[int](nil, "q", queue.Config{})
	expect.Text(t, err, "client is nil")
	expect.Text(t, p.Work(t.Context(), nil), "handler is nil")
	expect.Text(t, p.Retry(t.Context(), queue.DeadLetter{ID: "a"}), "not from this queue")
}

func TestOneBadMessageAddsNone(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	for want, bad := range map[string]queue.Message[string]{
		"id is 0":       {},
		"id is 1025":    {ID: strings.Repeat("i", queue.MaxIDLength+1)},
		"Message.Delay": {ID: "a", Delay: -1},
		"the limit is":  {ID: "a", Payload: strings.Repeat("p", queue.MaxPayloadSize)},
		"UTF-8":         {ID: "a", Payload: "caf\xe9"},
	} {
		_, err := p.EnqueueAll(t.Context(), append(messages(expect.Numbered("good", 300)...), bad))
		expect.Text(t, err, want)
		expect.Text(t, err, "message 300")
	}
	expect.Equal(t, "jobs added of none", p.offer(), 0)
	expect.Equal(t, "counts", p.counts(), queue.Stats{})
	expect.Equal(t, "letters", len(p.letters()), 0)
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")
}

func TestPayloadThatJSONWouldChangeIsRefused(t *testing.T) {
	t.Parallel()
	type payload struct {
		Text   string
		Quoted string `json:",string"`
		Map    map[string]int
		Raw    json.RawMessage
		Bytes  []byte
		Number int64
		Any    any
		Next   *payload
	}
	p, _ := alone(t, steady)
	q := expect.Must(queue.New[payload](p.client, "typed", steady))
	for i, c := range []struct {
		payload
		want string
	}{
		{payload{Text: "\ufffd \\ufffd <订单>", Raw: json.RawMessage(`"\ufffd"`), Bytes: []byte{0xff}}, ""},
		{payload{Number: math.MaxInt64, Any: struct{ B, A int }{1 << 53, 2}}, ""},
		{payload{Next: &payload{Text: "\\\xff"}}, "UTF-8"},
		{payload{Quoted: "\xff"}, "UTF-8"},
		{payload{Map: map[string]int{"\xff": 1}}, "UTF-8"},
		{payload{Raw: json.RawMessage("\"\xff\"")}, "UTF-8"},
		{payload{Any: []int64{1<<53 + 1}}, "would round"},
		{payload{Any: math.NaN()}, "unsupported value"},
	} {
		if _, err := q.Enqueue(t.Context(), string(rune('a'+i)), c.payload); c.want == "" {
			expect.Nil(t, err)
		} else {
			expect.Text(t, err, c.want)
		}
	}
}

func TestAnyNameAndAnyID(t *testing.T) {
	t.Parallel()
	p := newPeer(t, redistest.StartCluster(t, 1)[0].Addr, steady)
	odd := []string{"a{b}c", "{}x", "}x", "{{x}}", "订单:7", "a", "a:jobs", "a%3Ajobs", "format", " ", "\x00\xff\r\n"}
	var group sync.WaitGroup
	for _, name := range odd {
		group.Go(func() { // at once, so that queues meet in a batch
			q := expect.Must(queue.New[[]byte](p.client, name, steady))
			ids := map[string]bool{strings.Repeat("\xfe", queue.MaxIDLength): true}
			for _, id := range odd {
				ids[id] = true
			}
			for id := range ids {
				if added, err := q.Enqueue(t.Context(), id, []byte(name+id)); !added {
					t.Errorf("%q was not added to %q: %v", id, name, err)
				}
			}
			ctx, cancel := context.WithCancel(expect.Patient(t))
			var count atomic.Int32
			_ = q.Work(ctx, func(_ context.Context, job queue.Job[[]byte]) error {
				if ids[job.ID] && string(job.Payload) == name+job.ID && int(count.Add(1)) == len(ids) {
					cancel()
				}
				return nil
			})
			cancel()
			if int(count.Load()) != len(ids) {
				t.Errorf("%q had %d right jobs of %d", name, count.Load(), len(ids))
			}
		})
	}
	group.Wait()
}

func TestEachIDIsAddedOnceAndInOrder(t *testing.T) {
	t.Parallel()
	a, server := alone(t, with(steady, func(c *queue.Config) { c.Concurrency = 1 }))
	expect.Equal(t, "added of repeats in one call", a.offer("x", "x", "y", "x"), 2)
	ids := expect.Numbered("job", 600)
	a.add(ids...)
	for i, job := range a.drain(2 + len(ids))[2:] {
		expect.Equal(t, "the next job", job.ID, ids[i])
	}

	var added atomic.Int32
	var group sync.WaitGroup
	peers, before := []*peer{a, newPeer(t, server.Addr, steady)}, server.Number("cmdstat_evalsha")
	for i := range 64 {
		group.Go(func() {
			for _, id := range expect.Numbered("raced", 20) {
				if expect.Must(peers[i%2].Enqueue(t.Context(), id, "")) {
					added.Add(1)
				}
			}
		})
	}
	group.Wait()
	expect.Equal(t, "added in the race", added.Load(), 20)
	expect.Equal(t, "calls were shared", server.Number("cmdstat_evalsha")-before < 64*20, true)
}

func TestStatsAndDelay(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, with(steady, func(c *queue.Config) { c.Concurrency, c.Backoff, c.MaxBackoff = 1, time.Hour, time.Hour }))
	age := func() time.Duration { return expect.Must(p.Stats(t.Context())).OldestAge }
	expect.Must(p.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "tomorrow", Delay: 24 * time.Hour}}))
	expect.Equal(t, "the age with nothing waiting", age(), 0)
	began := time.Now()
	p.add("dies", "fails", "runs", "waits")
	expect.Equal(t, "counts", p.counts(), queue.Stats{Waiting: 4, Delayed: 1})
	redistest.Eventually(t, "the jobs age", func() bool { return age() > 50*time.Millisecond })

	s := p.workByTurns()
	s.next("dies", 1).result <- queue.Permanent(errFailed)
	s.next("fails", 1).result <- errFailed
	running := s.next("runs", 1)
	p.await(queue.Stats{Waiting: 1, Running: 1, Delayed: 2, Dead: 1})
	if got := age(); got < 40*time.Millisecond || got > time.Since(began)+time.Millisecond {
		t.Fatalf("the age is %v after %v", got, time.Since(began))
	}
	running.result <- nil
	s.next("waits", 1).result <- nil

	began = time.Now()
	expect.Must(p.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "soon", Payload: "payload of soon", Delay: 200 * time.Millisecond}}))
	s.next("soon", 1)
	expect.Equal(t, "the job has waited", time.Since(began) >= 200*time.Millisecond, true)
	expect.Equal(t, "the age with nothing waiting", age(), 0)
}

func TestLargeJobsAreReadAFewAtATime(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	list := messages("a", "b", "c", "d")
	for i := range list {
		list[i].Payload = strings.Repeat("p", queue.MaxPayloadSize-2)
	}
	expect.Must(p.EnqueueAll(t.Context(), list))
	s := p.work(func(context.Context, queue.Job[string]) error { return queue.Permanent(errFailed) })
	p.await(queue.Stats{Dead: 4})
	s.stop()
	// Of the scripts, only a poll and Stats look at the due set, and a poll does so once.
	expect.Equal(t, "each had a poll of its own", server.Number("cmdstat_zrangebyscore")-server.Number("cmdstat_zcount") >= 4, true)
	expect.Equal(t, "fields that would slow the next jobs", fields(server, "large"), 0)

	for _, letter := range p.letters() {
		expect.Nil(t, p.Retry(t.Context(), letter))
	}
	before := server.Number("cmdstat_zrangebyscore")
	expect.Equal(t, "the payload's length", len(p.drain(4)[3].Payload), queue.MaxPayloadSize-2)
	expect.Equal(t, "each retry had a read of its own", server.Number("cmdstat_zrangebyscore")-before >= 4, true)
}

func TestClosedClient(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, steady)
	expect.Nil(t, p.client.Close())
	_, err := p.Enqueue(t.Context(), "a", "")
	expect.Is(t, err, redlatch.ErrClosed)
	_, err = p.Stats(t.Context())
	expect.Is(t, err, redlatch.ErrClosed)
	expect.Is(t, expect.Event(t, p.workByTurns().done), redlatch.ErrClosed)
	_, err = queue.New[int](p.client, "q", steady)
	expect.Is(t, err, redlatch.ErrClosed)
}
