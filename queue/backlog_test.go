package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/queue"
)

// A worker that idled between its polls would need longer for the backlog than the test's patience.
const backlog, perPoll = 2500, 128

func delayed(delay time.Duration) []queue.Message[string] {
	list := messages(expect.Numbered("job", backlog)...)
	for i := range list {
		list[i].Delay = delay
	}
	return list
}

func TestNoBacklogTakesARequestForEachJob(t *testing.T) {
	t.Parallel()
	large := queue.Message[string]{ID: "large", Payload: strings.Repeat("p", queue.MaxPayloadSize-2)}
	for name, c := range map[string]struct {
		list        []queue.Message[string]
		concurrency int
		passed      int // jobs that are read before the worker is full
	}{
		"a job behind delayed ones":     {append(delayed(time.Hour), messages("urgent")...), 1, backlog},
		"delayed jobs that are all due": {delayed(time.Microsecond), 1, 1},
		"small jobs before a large one": {append(delayed(0), large), 1000, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, server := alone(t, with(steady, func(config *queue.Config) { config.Concurrency = c.concurrency }))
			expect.Must(p.EnqueueAll(t.Context(), c.list))
			s := p.workByTurns()
			for range c.concurrency {
				expect.Event(t, s.turns)
			}
			if calls := server.Number("cmdstat_evalsha"); calls > backlog/20 {
				t.Fatalf("it took %d calls to fill the worker", calls)
			}
			expect.Equal(t, "no poll has read too much", server.Number("cmdstat_zrangebyscore") >= c.passed/perPoll, true)
		})
	}
}
