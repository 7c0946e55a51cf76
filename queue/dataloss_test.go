package queue_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

// populate leaves a dead letter, a job that waits an hour for its second attempt, one put off for a day, and a running one.
func populate(t *testing.T, change func(*queue.Config)) (*peer, *redistest.Server, *shift, turn) {
	t.Helper()
	p, server := alone(t, with(with(steady, change), func(c *queue.Config) { c.Backoff, c.MaxBackoff = time.Hour, time.Hour }))
	s := p.workByTurns()
	expect.Must(p.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "tomorrow", Delay: 24 * time.Hour}}))
	p.add("dead")
	s.next("dead", 1).result <- queue.Permanent(errFailed)
	p.add("failed")
	s.next("failed", 1).result <- errFailed
	p.add("running")
	running := s.next("running", 1)
	p.await(queue.Stats{Running: 1, Delayed: 2, Dead: 1})
	return p, server, s, running
}

func TestLostJobsBlockNoIDAndStopNoWorker(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*redistest.Server){
		"empty restart":  (*redistest.Server).Restart,
		"stream evicted": func(server *redistest.Server) { server.Do("DEL", keys.Jobs) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, server, s, running := populate(t, func(c *queue.Config) { c.Lease = 3 * time.Second })
			lose(server)
			running.wantEnd(t, queue.ErrLost)
			running.result <- errFailed
			for _, id := range []string{"running", "failed", "dead", "tomorrow"} {
				p.add(id)
				s.next(id, 1).result <- nil
			}
			p.await(queue.Stats{})
			s.stop()
		})
	}
}

func TestWhatALostStreamLeftIsSweptAway(t *testing.T) {
	t.Parallel()
	p, server, s, _ := populate(t, func(c *queue.Config) { c.Retention = time.Second })
	server.Do("HSET", keys.State, "w:gone", "1")
	server.Do("EVAL", "redis.call('DEL', KEYS[1]) redis.call('XADD', KEYS[1], '*', 'id', 'new', 'payload', ARGV[1])", "1", keys.Jobs, `"payload of new"`)
	s.next("new", 1)
	expect.Equal(t, "counts", p.counts(), queue.Stats{Running: 1})
	redistest.Eventually(t, "the fields are gone", func() bool {
		return fields(server, "i:")+fields(server, "e:")+fields(server, "w:gone") == 0
	})
}

func TestLostStateLosesNoJob(t *testing.T) {
	t.Parallel()
	p, server, s, running := populate(t, func(c *queue.Config) { c.Concurrency = 1 })
	server.Do("DEL", keys.State)
	rival := newPeer(t, server.Addr, steady).workByTurns()
	redistest.Eventually(t, "the rival has tended the queue", func() bool { return fields(server, "tend") == 1 })
	rival.stop()
	expect.Equal(t, "counts", p.counts(), queue.Stats{Running: 1, Delayed: 2, Dead: 1})
	running.result <- nil
	p.await(queue.Stats{Delayed: 2, Dead: 1})
	expect.Equal(t, "added after it has finished", p.offer("running"), 0)

	letter := p.letters()[0]
	expect.Equal(t, "the error is said to be lost", strings.Contains(letter.LastError, "lost the error"), true)
	expect.Nil(t, p.Retry(t.Context(), letter))
	s.next("dead", 1)
}

func TestLostDueSetLosesNoJob(t *testing.T) {
	t.Parallel()
	p, server, s, _ := populate(t, func(*queue.Config) {})
	p.add(expect.Numbered("more", 200)...)
	for range 200 {
		expect.Event(t, s.turns).result <- errFailed
	}
	p.await(queue.Stats{Running: 1, Delayed: 202, Dead: 1})
	server.Do("DEL", keys.Due)
	for range 201 {
		u := expect.Event(t, s.turns)
		expect.Equal(t, "the attempt of "+u.ID, u.Attempt, 2)
		u.result <- nil
	}
	p.await(queue.Stats{Running: 1, Delayed: 1, Dead: 1})
}

func TestOldIDsLeaveWhileUnfinishedJobsStay(t *testing.T) {
	t.Parallel()
	p, server, s, _ := populate(t, func(c *queue.Config) { c.Retention = time.Second })
	ids := expect.Numbered("job", 700)
	p.add(ids...)
	for range ids {
		expect.Event(t, s.turns).result <- nil
	}
	redistest.Eventually(t, "only the unfinished ids are left", func() bool { return fields(server, "i:") == 4 })
	expect.Equal(t, "entries", server.Do("XLEN", keys.Jobs), "4")
	expect.Equal(t, "unfinished ids added again", p.offer("tomorrow", "dead", "failed", "running"), 0)
	expect.Equal(t, "the error", p.letters()[0].LastError, errFailed.Error())
	for _, key := range []string{keys.Jobs, keys.State, keys.Due} {
		expect.Equal(t, "the TTL", server.Do("TTL", key), "-1")
	}
}

func TestIDIsADuplicateForItsRetention(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, with(steady, func(c *queue.Config) { c.Retention = time.Second }))
	expect.Must(p.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "keeps the queue awake", Delay: time.Hour}}))
	p.add("a")
	began := time.Now()
	p.drain(1) // after which no worker sweeps
	redistest.Eventually(t, "the id is free", func() bool { return p.offer("a") == 1 })
	expect.Equal(t, "it was kept", time.Since(began) >= time.Second, true)
}

func TestEmptyQueueLeavesNoKeyAndWakesWhole(t *testing.T) {
	t.Parallel()
	p, server := alone(t, with(steady, func(c *queue.Config) { c.Retention = time.Hour }))
	p.add("a")
	p.drain(1)
	ttl := func(key string) time.Duration {
		return expect.Must(server.Admin.TTL(context.Background(), key).Result())
	}
	expect.Equal(t, "the state lasts as long as its id", ttl(keys.State) > 59*time.Minute, true)
	p.add("b")
	expect.Equal(t, "the TTLs", ttl(keys.Jobs)+ttl(keys.State)+ttl(keys.Due), -3)

	server.Do("FLUSHALL")
	brief := newPeer(t, server.Addr, with(steady, func(c *queue.Config) { c.Retention = time.Second }))
	brief.add("a")
	brief.workByTurns().next("a", 1).result <- nil
	redistest.Eventually(t, "no key is left, though a worker polls", func() bool { return server.Do("DBSIZE") == "0" })
}

func TestReusedEntryBlocksNoID(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	p.add("lost")
	entry := expect.Must(server.Admin.XRange(t.Context(), keys.Jobs, "-", "+").Result())[0].ID
	server.Do("DEL", keys.Jobs)
	server.Do("XADD", keys.Jobs, entry, "id", "another", "payload", `""`)
	p.add("lost")
}

func TestForgottenDeliveryStartsNoSecondHandler(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	p.add("a")
	s := p.workByTurns()
	running := s.next("a", 1)
	server.Do("XGROUP", "DESTROY", keys.Jobs, "workers")
	p.add("b")
	s.next("b", 1).result <- nil
	running.result <- nil
	s.stop()
	expect.Equal(t, "further handlers", len(s.turns), 0)
	expect.Equal(t, "counts", p.counts(), queue.Stats{})
}

func TestFinishingJobsSweepsOnlyWhatIsOld(t *testing.T) {
	t.Parallel()
	const never = "9000000000000000"
	p, server := alone(t, steady)
	p.add(expect.Numbered("job", 500)...)
	plant := []string{"HSET", keys.State, "sweep", "0", "tend", never, "w:live", never, "i:recent", "0000000000000000f" + never}
	for _, field := range expect.Numbered("i:old", 300) {
		plant = append(plant, field, "0000000000000000f1")
	}
	server.Do(plant...)
	p.drain(500)
	expect.Equal(t, "old ids", fields(server, "i:old"), 0)
	expect.Equal(t, "other ids and the worker", fields(server, "i:")+fields(server, "w:live"), 502)
}

func TestLostStateShortensNoLease(t *testing.T) {
	t.Parallel()
	p, server := alone(t, with(steady, func(c *queue.Config) { c.Concurrency = 1 }))
	p.add("a")
	p.workByTurns().next("a", 1)
	server.Do("DEL", keys.State)
	const short = time.Second
	rival := newPeer(t, server.Addr, with(steady, func(c *queue.Config) { c.Lease = short })).workByTurns()
	select {
	case <-rival.turns:
		t.Fatal("the job was taken from a live worker")
	case <-time.After(5 * short / 2):
	}
}
