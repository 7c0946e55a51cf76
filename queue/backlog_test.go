package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/queue"
)

const backlog = 1000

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
	}{
		"a job behind delayed ones":     {append(delayed(time.Hour), messages("urgent")...), 1},
		"delayed jobs that are all due": {delayed(time.Microsecond), 1},
		"small jobs before a large one": {append(delayed(0), large), backlog},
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
		})
	}
}
