package queue

import "context"

// DeleteAndRetry sends both verdicts in one batch, as two callers may, and returns which counted.
func (q *Queue[T]) DeleteAndRetry(ctx context.Context, letter DeadLetter) (string, error) {
	c := letter.claim
	answers, _, err := q.store.submit(ctx, q.store.engine.verdicts,
		[]string{"dead", c.entry, c.ticket, "delete", letter.id, "dead", c.entry, c.ticket, "revive", ""})
	return answers, err
}
