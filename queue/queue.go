package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
)

// The most bytes that a queue's name, a job's id and a payload's JSON may have. Any bytes will do for a name or an id.
const (
	MaxNameLength  = 256
	MaxIDLength    = 1024
	MaxPayloadSize = 1 << 20
)

// MaxDelay is the longest that a job can be put off, and that an id can be remembered.
const MaxDelay = 10 * 365 * 24 * time.Hour

// Queue is a work queue that all clients of a prefix share by its name. Its payloads are stored as JSON. It is safe for
// concurrent use.
type Queue[T any] struct {
	store *store
	loose bool // T has room for interface values
}

// Message is a job to be added.
type Message[T any] struct {
	// ID tells the job from others, so that it is added only once.
	ID      string
	Payload T
	// Delay is how long the job is kept from workers, on the server's clock.
	Delay time.Duration
}

// New returns the queue of that name. It does no I/O.
func New[T any](client *redlatch.Client, name string, config Config) (*Queue[T], error) {
	if client == nil {
		return nil, errors.New("queue: the client is nil; make one with redlatch.New or redlatch.Open")
	}
	config, err := config.complete()
	if err := errors.Join(err, checkRange("the length of the name", len(name), 1, MaxNameLength)); err != nil {
		return nil, err
	}
	e, err := core.Shared((*core.Client)(client), newEngine)
	if err != nil {
		return nil, err
	}
	return &Queue[T]{e.open(name, config), holdsInterface(reflect.TypeFor[T](), map[reflect.Type]bool{})}, nil
}

// Enqueue adds a job, and returns false if its id is a duplicate: that of an unfinished job, of a dead letter, or of a job
// that finished within Config.Retention. After an error it is safe to call again with the same id.
func (q *Queue[T]) Enqueue(ctx context.Context, id string, payload T) (added bool, err error) {
	args, err := q.appendMessage(make([]string, 0, enqueueWidth), &Message[T]{ID: id, Payload: payload})
	if err != nil {
		return false, err
	}
	count, err := q.store.enqueue(ctx, args)
	return count == 1, err
}

// EnqueueAll adds any number of jobs in order, and returns how many were no duplicates. If any message is invalid, none is
// added. Another error can come part of the way, with the count so far; it is safe to call again with the same messages.
func (q *Queue[T]) EnqueueAll(ctx context.Context, messages []Message[T]) (added int, err error) {
	args := make([]string, 0, enqueueWidth*len(messages))
	for i := range messages {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if args, err = q.appendMessage(args, &messages[i]); err != nil {
			return 0, fmt.Errorf("%w (message %d; none was added)", err, i)
		}
	}
	return q.store.enqueue(ctx, args)
}

// appendMessage adds what enqueue.lua takes for one job.
func (q *Queue[T]) appendMessage(args []string, m *Message[T]) ([]string, error) {
	if err := checkRange("the length of the id", len(m.ID), 1, MaxIDLength); err != nil {
		return nil, err
	}
	if err := checkRange("Message.Delay", m.Delay, 0, MaxDelay); err != nil {
		return nil, err
	}
	payload, err := encodePayload(&m.Payload, q.loose)
	if err != nil {
		return nil, fmt.Errorf("queue: the payload is refused: %w", err)
	}
	token := strconv.FormatUint(rand.Uint64()|1<<63, 16) //nolint:gosec // It only tells calls apart. The top bit makes 16 digits.
	if m.Delay > 0 {
		token += micros(m.Delay)
	}
	return append(args, m.ID, string(payload), token), nil
}

// enqueue sends jobs a batch's worth at a time, so that they keep their order and do not hold up other callers.
func (s *store) enqueue(ctx context.Context, args []string) (added int, err error) {
	for start, end := 0, 0; start < len(args); start = end {
		for weight := 0; end < len(args) && weight < batch.MaxWeight; end += enqueueWidth {
			weight += weigh(args[end : end+enqueueWidth])
		}
		answers, unsure, err := s.submit(ctx, s.engine.enqueues, args[start:end])
		if err != nil {
			return added, enqueueError(err, unsure, start/enqueueWidth, len(args)/enqueueWidth)
		}
		added += strings.Count(answers, "1")
	}
	return added, nil
}

// enqueueError says what became of the jobs from the message first on, of that many in all.
func enqueueError(cause error, unsure bool, first, count int) error {
	switch {
	case count == 1 && unsure:
		return fmt.Errorf("queue: the job may or may not have been added; enqueue the same id again: %w", cause)
	case count == 1:
		return fmt.Errorf("queue: the job was not added: %w", cause)
	case unsure:
		return fmt.Errorf("queue: the jobs from message %d on may or may not have been added; enqueue the same ids again: %w", first, cause)
	}
	return fmt.Errorf("queue: the jobs from message %d on were not added: %w", first, cause)
}
