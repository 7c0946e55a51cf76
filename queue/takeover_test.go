package queue_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
)

const victimVariable = "QUEUE_TEST_VICTIM"

// beVictim is a worker process that names each job it starts, and finishes none. It ends with its input.
func beVictim(addr string) {
	client := expect.Must(redlatch.Open(context.Background(), "redis://"+addr, redlatch.Config{Prefix: "test"}))
	q := expect.Must(queue.New[string](client, "jobs", with(brisk, func(c *queue.Config) { c.Concurrency = 300 })))
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	log.Fatal(q.Work(context.Background(), func(_ context.Context, job queue.Job[string]) error {
		fmt.Println(job.ID, job.Attempt)
		select {}
	}))
}

// startVictim returns once the process has started that many jobs, and says which.
func startVictim(t *testing.T, server *redistest.Server, count int) (started []string, kill func()) {
	t.Helper()
	victim := exec.CommandContext(expect.Patient(t), expect.Must(os.Executable()))
	victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"="+server.Addr), os.Stderr
	expect.Must(victim.StdinPipe())
	lines := bufio.NewScanner(expect.Must(victim.StdoutPipe()))
	expect.Nil(t, victim.Start())
	kill = func() { _, _ = victim.Process.Kill(), victim.Wait() }
	t.Cleanup(kill)
	for len(started) < count && lines.Scan() {
		started = append(started, lines.Text())
	}
	expect.Equal(t, "jobs started", len(started), count)
	return started, kill
}

func TestJobsOfAKilledProcessAreTakenOver(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	p.add(expect.Numbered("job", 300)...)
	expect.Must(p.EnqueueAll(t.Context(), []queue.Message[string]{{ID: "keeps the queue awake", Delay: time.Hour}}))
	_, kill := startVictim(t, server, 300)
	kill()
	ids := map[string]bool{}
	for _, job := range p.drain(300) {
		ids[job.ID] = true
		expect.Equal(t, "the job", job, queue.Job[string]{ID: job.ID, Payload: "payload of " + job.ID, Attempt: 2})
	}
	expect.Equal(t, "different jobs", len(ids), 300)
	expect.Equal(t, "consumers, of which one is for parked jobs", consumers(server), 1)
	expect.Equal(t, "workers", fields(server, "w:"), 0)
}

func TestJobThatKillsItsWorkersDiesAlone(t *testing.T) {
	t.Parallel()
	p, server := alone(t, brisk)
	p.add("poison", "bystander")
	for _, count := range []int{2, 2} {
		_, kill := startVictim(t, server, count)
		kill()
	}
	started, kill := startVictim(t, server, 1)
	expect.Equal(t, "the last attempt", started[0], "poison 3")
	p.add("marker") // once the victim has this, it has passed over the bystander
	p.await(queue.Stats{Running: 2, Waiting: 1})
	kill()

	bystander := queue.Job[string]{ID: "bystander", Payload: "payload of bystander", Attempt: 3}
	expect.Equal(t, "the bystander has had its last attempt", slices.Contains(p.drain(2), bystander), true)
	expect.Equal(t, "counts", p.counts(), queue.Stats{Dead: 1})
	letter := p.letters()[0]
	expect.Equal(t, "the letter", fmt.Sprint(letter.ID, letter.Attempts, strings.Contains(letter.LastError, "worker died")), "poison3 true")
}

func TestLongJobIsKeptThroughAHungRenewalAndAStop(t *testing.T) {
	t.Parallel()
	config := with(steady, func(c *queue.Config) { c.Lease = 3 * time.Second })
	a, b, proxy, _ := pair(t, config)
	a.add("long")
	owner := a.workByTurns()
	running, rival := owner.next("long", 1), b.workByTurns()
	expect.Event(t, proxy.Once(redistest.HoldRequest, `\r\n3000000\r\n`).Struck)
	owner.cancel()
	select {
	case <-rival.turns:
		t.Fatal("the job was taken over")
	case <-running.ctx.Done():
		t.Fatal(context.Cause(running.ctx))
	case <-time.After(config.Lease * 3 / 2):
	}
	running.result <- nil
	owner.stop()
	expect.Equal(t, "counts", b.counts(), queue.Stats{})
}

func TestCutOffWorkerIsCancelledFirstAndSettlesNothing(t *testing.T) {
	t.Parallel()
	for name, result := range map[string]error{"finish": nil, "retry": errFailed, "bury": queue.Permanent(errFailed)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, _, proxy, server := pair(t, brisk)
			b := newPeer(t, server.Addr, steady)
			a.add("a")
			loser := a.workByTurns()
			lost := loser.next("a", 1)
			proxy.BlackHole()
			taken := b.workByTurns().next("a", 2)
			expect.Is(t, context.Cause(lost.ctx), queue.ErrLost)

			proxy.Heal()
			lost.result <- result
			loser.stop()
			expect.Equal(t, "counts", b.counts(), queue.Stats{Running: 1})
			taken.result <- nil
			b.await(queue.Stats{})
		})
	}
}

func TestWorkerLearnsOfAJobThatWasTakenEarly(t *testing.T) {
	t.Parallel()
	p, server := alone(t, with(steady, func(c *queue.Config) { c.Lease = 4 * time.Second }))
	p.add("a", "b")
	s := p.workByTurns()
	turns := map[string]turn{}
	for range 2 {
		u := expect.Event(t, s.turns)
		turns[u.ID] = u
	}
	entry := expect.Must(server.Admin.XRange(t.Context(), keys.Jobs, "-", "+").Result())[0].ID
	server.Do("XCLAIM", keys.Jobs, "workers", "another", "0", entry)
	turns["a"].wantEnd(t, queue.ErrLost)
	expect.Nil(t, turns["b"].ctx.Err())
}
