package queue_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

const acl = "user app on >secret " + redistest.SmallestACL

func restrictedPeer(t *testing.T, server *redistest.Server) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"}), steady)
}

func TestRestrictedUsers(t *testing.T) {
	t.Parallel()
	for denied, warnings := range map[string]int{"-info": 0, "-publish -subscribe": 1} {
		t.Run(denied, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, acl+" "+denied)
			a := restrictedPeer(t, server)
			lifeCycle(t, a, restrictedPeer(t, server))
			expect.Equal(t, "warnings", a.log.Count("pub/sub is denied"), warnings)
			server.WantGoodTenant()
		})
	}
}

func TestMissingPermissionEndsTheWork(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"-xreadgroup", "-xack"} {
		p := restrictedPeer(t, redistest.Start(t, acl+" "+denied))
		p.add("a")
		s := p.work(func(context.Context, queue.Job[string]) error { return nil })
		expect.Text(t, expect.Event(t, s.done), "may not run a command")
	}
}

func TestOtherFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	for _, plant := range [][]string{{"HSET", keys.State, "format", "2"}, {"SET", keys.State, "text"}, {"SET", keys.Jobs, "text"}} {
		server.Do("FLUSHALL")
		server.Do(plant...)
		dump := server.Do("DUMP", plant[1])
		_, err := p.Enqueue(t.Context(), "a", "")
		expect.Text(t, err, "other data or a newer format")
		_, err = p.Stats(t.Context())
		expect.Text(t, err, "other data or a newer format")
		expect.Text(t, expect.Event(t, p.workByTurns().done), "other data or a newer format")
		expect.Equal(t, "nothing has changed", server.Do("DUMP", plant[1]) == dump && server.Do("DBSIZE") == "1", true)
	}
}

func TestFullServerFinishesJobsAndTakesNone(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	refused := func() {
		t.Helper()
		_, err := p.Enqueue(t.Context(), "refused", "")
		expect.Is(t, err, redlatch.ErrUnavailable)
		expect.Text(t, err, "was not added: the server is full")
	}
	p.add("a")
	server.Do("CONFIG", "SET", "maxmemory", "1")
	refused()
	s := p.workByTurns()
	s.next("a", 1).result <- errFailed
	s.next("a", 2).result <- queue.Permanent(errFailed)
	p.await(queue.Stats{Dead: 1})
	expect.Nil(t, p.Retry(t.Context(), p.letters()[0]))
	s.next("a", 1).result <- nil
	s.stop()
	refused() // by a queue at rest
	expect.Equal(t, "counts", p.counts(), queue.Stats{})
}

func TestScriptFlushBetweenAnyTwoCalls(t *testing.T) {
	t.Parallel()
	a, server := alone(t, steady)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for ctx.Err() == nil {
			server.Admin.ScriptFlush(ctx)
		}
	}()
	lifeCycle(t, a, newPeer(t, server.Addr, steady))
}

func TestFullServerFinishesAJobThoughTheStateIsGone(t *testing.T) {
	t.Parallel()
	p, server := alone(t, with(steady, func(c *queue.Config) { c.Concurrency = 1 }))
	p.add("a")
	s := p.workByTurns()
	running := s.next("a", 1)
	s.cancel() // so that no poll mends the state first
	server.Do("DEL", keys.State)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	running.result <- nil
	s.stop()
	expect.Equal(t, "counts", p.counts(), queue.Stats{})
}

func TestErrorPartOfTheWaySaysWhatWasAdded(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, steady)
	fault := proxy.Once(redistest.HoldRequest, "payload of last")
	go func() {
		<-fault.Struck
		server.Admin.ConfigSet(t.Context(), "maxmemory", "1")
		fault.Release()
	}()
	added, err := a.EnqueueAll(expect.Patient(t), messages(append(expect.Numbered("job", 250), "last")...))
	expect.Text(t, err, "the jobs from message 250 on were not added: the server is full")
	expect.Equal(t, "jobs added", added, 250)
	expect.Equal(t, "counts", b.counts(), queue.Stats{Waiting: 250})
}
