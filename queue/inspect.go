package queue

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"
)

// Stats counts a queue's unfinished jobs at one moment.
type Stats struct {
	// Waiting jobs can start now, Running ones are with a worker (which may have died), Delayed ones wait for their time or
	// their next attempt, and Dead ones for Retry or Delete.
	Waiting, Running, Delayed, Dead int64

	// OldestAge is the longest that any of the waiting jobs has been ready to start.
	OldestAge time.Duration
}

// Stats returns the counts. It only reads, and costs the same whatever the backlog.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	texts, err := q.store.ask(ctx, statsScript)
	if err != nil {
		return Stats{}, err
	}
	var s Stats
	var age int64
	err = numbers(texts, &s.Waiting, &s.Running, &s.Delayed, &s.Dead, &age)
	s.OldestAge = time.Duration(age) * time.Microsecond
	return s, err
}

// DeadLetter is a job that has failed for good. It is kept, and its id is a duplicate, until Retry or Delete.
type DeadLetter struct {
	ID string
	// Payload is left as JSON, since the job may have died of not being decodable.
	Payload  json.RawMessage
	Attempts int
	// LastError is the first 4,096 bytes of the last attempt's error.
	LastError string
	// Died is on the server's clock.
	Died time.Time

	queue, id string
	claim     claim
}

// DeadLetters lists the dead letters in the order they were enqueued, reading a page at a time. An error ends the list.
// Retry and Delete may be called on the way.
func (q *Queue[T]) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for from := "-"; from != ""; {
			letters, next, err := q.store.deadPage(ctx, from)
			if err != nil {
				yield(DeadLetter{}, err)
				return
			}
			for _, letter := range letters {
				if !yield(letter, nil) {
					return
				}
			}
			from = next
		}
	}
}

func (s *store) deadPage(ctx context.Context, from string) (letters []DeadLetter, next string, err error) {
	const width = 6
	texts, err := s.ask(ctx, deadScript, from)
	if err != nil {
		return nil, "", err
	}
	if len(texts)%width != 1 {
		return nil, "", errReply
	}
	for row := range slices.Chunk(texts[1:], width) {
		var died int64
		if err := numbers(row[4:], &died); err != nil {
			return nil, "", err
		}
		c := claim{row[0], row[1]}
		letters = append(letters, DeadLetter{
			ID: row[2], Payload: json.RawMessage(row[3]), Attempts: c.attempt(), LastError: row[5], Died: time.UnixMicro(died),
			queue: s.keys.Jobs, id: row[2], claim: c,
		})
	}
	return letters, texts[0], nil
}

// Retry makes a dead letter a waiting job again, with all its attempts. It does nothing if the letter has been retried or
// deleted since it was listed, so it is safe to repeat.
func (q *Queue[T]) Retry(ctx context.Context, letter DeadLetter) error {
	return q.store.settleDead(ctx, &letter, verdict{name: "revive"})
}

// Delete removes a dead letter, and frees its id for a new job. Like Retry, it acts only once.
func (q *Queue[T]) Delete(ctx context.Context, letter DeadLetter) error {
	return q.store.settleDead(ctx, &letter, verdict{"delete", letter.id})
}

func (s *store) settleDead(ctx context.Context, letter *DeadLetter, v verdict) error {
	if letter.queue != s.keys.Jobs {
		return errors.New("queue: the dead letter is not from this queue's DeadLetters")
	}
	_, err := s.settle(ctx, "dead", letter.claim, v)
	return err
}
