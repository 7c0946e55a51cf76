package queue_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/queue"
)

func TestRetriesBackOff(t *testing.T) {
	t.Parallel()
	const first = 40 * time.Millisecond
	p, _ := alone(t, with(steady, func(c *queue.Config) { c.MaxAttempts, c.Backoff, c.MaxBackoff = 5, first, time.Hour }))
	p.add("a")
	s := p.workByTurns()
	current := s.next("a", 1)
	for attempt := 2; attempt <= 5; attempt++ {
		failed := time.Now()
		current.result <- errFailed
		current = s.next("a", attempt)
		if pause, least := time.Since(failed), first<<(attempt-2)/2; pause < least {
			t.Fatalf("attempt %d came after %v, want at least %v", attempt, pause, least)
		}
	}
	current.result <- errors.New("the last\xff" + strings.Repeat("!", 5000))
	p.await(queue.Stats{Dead: 1})
	letter := p.letters()[0]
	expect.Equal(t, "the letter", fmt.Sprint(letter.ID, string(letter.Payload), letter.Attempts), `a"payload of a"5`)
	expect.Equal(t, "the error", letter.LastError, "the last\xff"+strings.Repeat("!", 4096-9))
	expect.Equal(t, "it has just died", time.Since(letter.Died).Abs() < time.Minute, true)
}

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

func TestEveryWayToFail(t *testing.T) {
	t.Parallel()
	p, server := alone(t, steady)
	p.add("panic", "goexit", "permanent", "nil error", "empty error", "permanent nil")
	expect.Must(expect.Must(queue.New[int](p.client, "jobs", steady)).Enqueue(t.Context(), "number", 7))
	server.Do("XADD", keys.Jobs, "*", "by", "hand")
	s := p.work(func(_ context.Context, job queue.Job[string]) error {
		switch job.ID {
		case "panic":
			panic("boom")
		case "goexit":
			runtime.Goexit()
		case "permanent":
			return fmt.Errorf("wrapped: %w", queue.Permanent(errFailed))
		case "nil error":
			return (*brokenError)(nil)
		case "empty error":
			return &brokenError{}
		}
		return queue.Permanent(nil)
	})
	p.await(queue.Stats{Dead: 7})
	s.stop()
	letters := p.letters()
	for i, want := range []string{
		"panic 3 queue: the handler panicked: boom", "goexit 3 queue: the handler called runtime.Goexit", "permanent 1 wrapped: the handler",
		"nil error 3 queue: the handler panicked", "empty error 3 ", "number 1 queue: the payload cannot be decoded", "hand 1 queue: the payload",
	} {
		if got := fmt.Sprint(letters[i].ID, " ", letters[i].Attempts, " ", letters[i].LastError); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect.Equal(t, "the payload that was not decoded", string(letters[5].Payload), "7")
	expect.Equal(t, "warnings", p.log.Count("become a dead letter"), 7)
	expect.Is(t, queue.Permanent(errFailed), errFailed)
}

func TestListedLetterActsOnlyOnce(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, steady)
	p.add("a")
	s := p.workByTurns()
	s.next("a", 1).result <- queue.Permanent(errFailed)
	p.await(queue.Stats{Dead: 1})
	old := p.letters()[0]
	expect.Nil(t, p.Retry(t.Context(), old))
	s.next("a", 1).result <- queue.Permanent(errFailed)
	p.await(queue.Stats{Dead: 1})

	expect.Nil(t, p.Retry(t.Context(), old))
	expect.Nil(t, p.Delete(t.Context(), old))
	expect.Equal(t, "counts", p.counts(), queue.Stats{Dead: 1})
	expect.Equal(t, "added beside its dead letter", p.offer("a"), 0)
	expect.Text(t, expect.Must(queue.New[string](p.client, "other", steady)).Delete(t.Context(), p.letters()[0]), "not from this queue")
	expect.Nil(t, p.Delete(t.Context(), p.letters()[0]))
	p.add("a")
	s.next("a", 1)
}

func TestEachVerdictOfABatchIsJudgedByItself(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, steady)
	p.add("a", "b", "c", "d", "e", "f")
	s := p.work(func(context.Context, queue.Job[string]) error { return queue.Permanent(errFailed) })
	p.await(queue.Stats{Dead: 6})
	s.stop()
	letters := p.letters()
	expect.Equal(t, "the verdicts that counted", expect.Must(p.Together(t.Context(),
		queue.Verdict{Consumer: "dead", Letter: letters[0], Name: "delete"},
		queue.Verdict{Consumer: "dead", Letter: letters[0], Name: "revive"},
		queue.Verdict{Consumer: "its former worker", Letter: letters[1], Name: "finish"},
		queue.Verdict{Consumer: "dead", Letter: letters[5], Name: "revive"},
	)), "1001")
	expect.Equal(t, "counts", p.counts(), queue.Stats{Waiting: 1, Dead: 4})
}

func TestLettersAreListedAcrossPages(t *testing.T) {
	t.Parallel()
	p, _ := alone(t, steady)
	ids := expect.Numbered("job", 256)
	p.add(ids...)
	s := p.work(func(context.Context, queue.Job[string]) error { return queue.Permanent(errFailed) })
	p.await(queue.Stats{Dead: 256})
	s.stop()
	for _, err := range p.DeadLetters(t.Context()) {
		expect.Nil(t, err)
		break
	}
	listed := 0
	for letter, err := range p.DeadLetters(t.Context()) {
		expect.Nil(t, err)
		expect.Equal(t, "the next letter", letter.ID, ids[listed])
		if listed++; listed%2 == 1 {
			expect.Nil(t, p.Retry(t.Context(), letter))
		}
	}
	expect.Equal(t, "counts", p.counts(), queue.Stats{Waiting: 128, Dead: 128})
}
