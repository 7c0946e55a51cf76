package queue_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
	"github.com/redlatch/redlatch/ratelimit"
)

func TestStopLetsRunningJobsFinishAndStartsNoMore(t *testing.T) {
	t.Parallel()
	p, server := alone(t, with(steady, func(c *queue.Config) { c.Concurrency = 1 }))
	p.add("a", "b")
	s := p.workByTurns()
	running := s.next("a", 1)
	expect.Equal(t, "leases", fields(server, "w:"), 1)
	s.cancel()
	expect.Equal(t, "counts", p.counts(), queue.Stats{Waiting: 1, Running: 1})
	expect.Nil(t, running.ctx.Err())
	running.result <- nil
	s.stop()
	expect.Equal(t, "counts", p.counts(), queue.Stats{Waiting: 1})
	expect.Equal(t, "jobs started, consumers and workers", len(s.turns)+consumers(server)+fields(server, "w:"), 0)
}

func TestJobCutShortByAStopKeepsItsAttempt(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, with(steady, func(c *queue.Config) { c.Grace, c.MaxAttempts = 50*time.Millisecond, 1 }))
	p.add("a")
	for range 2 {
		s := p.workByTurns()
		running, stopped := s.next("a", 1), time.Now()
		s.cancel()
		running.wantEnd(t, queue.ErrStopped)
		expect.Equal(t, "it had its grace", time.Since(stopped) >= 50*time.Millisecond, true)
		running.result <- running.ctx.Err()
		s.stop()
		expect.Equal(t, "counts", p.counts(), queue.Stats{Waiting: 1})
	}
}

func TestJobsFetchedDuringAStopGoBackUnused(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, steady)
	b.add("a", "b")
	fault := proxy.Once(redistest.HoldReply, pollCall)
	s := a.workByTurns()
	expect.Event(t, fault.Struck)
	expect.Equal(t, "counts", b.counts(), queue.Stats{Running: 2})
	s.cancel()
	select {
	case err := <-s.done:
		t.Fatalf("Work has left its fetch behind: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	fault.Release()
	s.stop()
	expect.Equal(t, "jobs started", len(s.turns), 0)
	for _, job := range b.drain(2) {
		expect.Equal(t, "the attempt", job.Attempt, 1)
	}
}

func TestHandlerThatIgnoresAStopIsLeftToATakeover(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, with(brisk, func(c *queue.Config) { c.Grace = time.Millisecond }))
	p.add("a")
	s := p.workByTurns()
	s.next("a", 1)
	s.stop()
	p.workByTurns().next("a", 2)
}

func TestCloseStopsGracefully(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, steady)
	a.add("a")
	limiter := expect.Must(ratelimit.New(a.client, "api", ratelimit.Config{Rate: 1, Per: time.Second}))
	s := a.workByTurns()
	running, closed := s.next("a", 1), make(chan error)
	go func() { closed <- a.client.Close() }()
	redistest.Eventually(t, "Close has begun", func() bool {
		_, err := queue.New[int](a.client, "q", steady)
		return err != nil
	})
	a.add("follow-up")
	expect.Must(limiter.Allow(t.Context(), "other features still work"))
	running.result <- nil
	expect.Nil(t, expect.Event(t, closed))
	expect.Is(t, expect.Event(t, s.done), redlatch.ErrClosed)
	expect.Equal(t, "counts", b.counts(), queue.Stats{Waiting: 1})
}

func TestHandlerSeesTheCallersValues(t *testing.T) {
	t.Parallel()
	type key struct{}
	p, _ := alone(t, steady)
	p.add("a")
	ctx, cancel := context.WithCancel(context.WithValue(expect.Patient(t), key{}, "value"))
	defer cancel()
	var got any
	expect.Is(t, p.Work(ctx, func(ctx context.Context, _ queue.Job[string]) error {
		got = ctx.Value(key{})
		cancel()
		return nil
	}), context.Canceled)
	expect.Equal(t, "the value", got, "value")
}

func TestLeavingDropsNoJobThatALateFetchTook(t *testing.T) {
	t.Parallel()
	p, server := alone(t, with(steady, func(c *queue.Config) { c.Concurrency = 1 }))
	p.add("a", "b")
	s := p.workByTurns()
	running := s.next("a", 1)
	consumer := expect.Must(server.Admin.XInfoConsumers(t.Context(), keys.Jobs, "workers").Result())[0].Name
	server.Do("XREADGROUP", "GROUP", "workers", consumer, "STREAMS", keys.Jobs, ">")
	s.cancel()
	running.result <- nil
	s.stop()
	expect.Equal(t, "counts", p.counts(), queue.Stats{Running: 1})
}

func TestJobThatMeetsTheClosingClientKeepsItsAttempt(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, with(steady, func(c *queue.Config) { c.MaxAttempts = 1 }))
	s := a.workByTurns()
	a.add("uses another client")
	s.next("uses another client", 1).result <- redlatch.ErrClosed
	b.await(queue.Stats{Dead: 1})

	a.add("a")
	running, closed := s.next("a", 1), make(chan error)
	go func() { closed <- a.client.Close() }()
	var err error
	redistest.Eventually(t, "Close has begun", func() bool {
		_, err = queue.New[int](a.client, "q", steady)
		return err != nil
	})
	running.result <- fmt.Errorf("sending: %w", err)
	expect.Nil(t, expect.Event(t, closed))
	expect.Equal(t, "counts", b.counts(), queue.Stats{Waiting: 1, Dead: 1})
}
