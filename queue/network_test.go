package queue_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

func TestLostReplyOfAnEnqueueAddsOnceAndSaysSo(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, steady)
	b.add("old")
	fault := proxy.Once(redistest.DropReply, enqueueCall)
	expect.Equal(t, "jobs added", a.offer("new", "old", "new"), 1)
	expect.Event(t, fault.Struck)
	expect.Equal(t, "counts", b.counts(), queue.Stats{Waiting: 2})

	proxy.Once(redistest.DropReply, enqueueCall)
	proxy.Once(redistest.DropReply, enqueueCall)
	_, err := a.Enqueue(t.Context(), "twice", "payload of twice")
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Text(t, err, "may or may not")
	expect.Equal(t, "counts", b.counts(), queue.Stats{Waiting: 3})
}

func TestEnqueueIsNotResentOnceItsIDMayBeForgotten(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, with(steady, func(c *queue.Config) { c.Retention = time.Second }))
	fault, result := proxy.Once(redistest.HoldReply, enqueueCall), make(chan error)
	go func() {
		_, err := a.Enqueue(t.Context(), "a", "payload of a")
		result <- err
	}()
	expect.Event(t, fault.Struck)
	b.drain(1)
	redistest.Eventually(t, "the id is forgotten", func() bool { return fields(server, "i:") == 0 })
	proxy.Redirect(server.Addr)
	expect.Text(t, expect.Event(t, result), "may or may not")
	expect.Equal(t, "counts", b.counts(), queue.Stats{})
}

func TestLostReplyOfAFetchCostsNoJobAndNoAttempt(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, steady)
	b.add("a")
	fault := proxy.Once(redistest.DropReply, pollCall)
	a.workByTurns().next("a", 1)
	expect.Event(t, fault.Struck)
}

func TestLateVerdictLeavesTheNextAttemptAlone(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, steady)
	b.add("a")
	s := a.workByTurns()
	proxy.Once(redistest.DropReply, retryCall)
	resent := proxy.Once(redistest.HoldRequest, retryCall)
	s.next("a", 1).result <- errFailed
	expect.Event(t, resent.Struck)
	second := s.next("a", 2)
	server.Do("CONFIG", "SET", "slowlog-log-slower-than", "0", "slowlog-max-len", "10000")
	resent.Release()
	redistest.Eventually(t, "the verdict has come again", func() bool {
		return slices.ContainsFunc(server.Admin.SlowLogGet(t.Context(), 10000).Val(), func(entry redis.SlowLog) bool {
			return slices.Contains(entry.Args, "retry")
		})
	})
	expect.Equal(t, "counts", b.counts(), queue.Stats{Running: 1})
	second.result <- nil
	s.stop()
	expect.Equal(t, "counts", b.counts(), queue.Stats{})
	expect.Equal(t, "further attempts", len(s.turns), 0)
}

func TestVerdictOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, steady)
	b.add("a")
	s := a.workByTurns()
	running := s.next("a", 1)
	var last *redistest.Fault
	for range 5 {
		last = proxy.Once(redistest.DropRequest, finishCall)
	}
	running.result <- nil
	expect.Event(t, last.Struck)
	b.await(queue.Stats{})

	proxy.Cut()
	redistest.Eventually(t, "the outage is logged", func() bool { return a.log.Count("cannot reach Redis") == 1 })
	b.add("b")
	proxy.Heal()
	s.next("b", 1)
}

func TestCallsKeepTheirDeadlines(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, steady)
	proxy.BlackHole()
	soon := func() context.Context { return expect.Within(t, 50*time.Millisecond) }
	_, err := a.Enqueue(soon(), "a", "")
	expect.Is(t, err, context.DeadlineExceeded)
	expect.Text(t, err, "may or may not")
	_, err = a.Stats(soon())
	expect.Is(t, err, context.DeadlineExceeded)
	for _, err = range a.DeadLetters(soon()) {
		expect.Is(t, err, context.DeadlineExceeded)
	}
	expect.Is(t, a.Work(soon(), func(context.Context, queue.Job[string]) error { return nil }), context.DeadlineExceeded)
}

func TestIdleWorkersAreQuietAndWokenByAHint(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, steady)
	expect.Must(b.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "keeps the queue awake", Delay: time.Hour}}))
	s := a.workByTurns()
	redistest.Eventually(t, "the worker listens and is idle", func() bool {
		return server.Number("pubsub_channels") == 1 && fields(server, "hungry") == 1
	})
	calls, began := server.Number("cmdstat_evalsha"), time.Now()
	time.Sleep(time.Second)
	if got, most := server.Number("cmdstat_evalsha")-calls, 2+int(time.Since(began).Seconds()); got > most {
		t.Fatalf("an idle worker made %d calls, want at most %d", got, most)
	}
	expect.Equal(t, "blocked connections", server.Number("blocked_clients"), 0)

	// By polling alone, these would take longer than the test's patience.
	ctx := expect.Patient(t)
	for _, id := range expect.Numbered("job", 20) {
		b.add(id)
		s.next(id, 1).result <- nil
	}
	expect.Nil(t, ctx.Err())
}

func TestMissedHintOnlyDelaysAJob(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, steady)
	proxy.MuteMessages()
	s := a.workByTurns()
	redistest.Eventually(t, "the worker listens", func() bool { return server.Number("pubsub_channels") == 1 })
	for _, id := range []string{"a", "b"} {
		b.add(id)
		s.next(id, 1)
	}
}
