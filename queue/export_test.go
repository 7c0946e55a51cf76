package queue

import "context"

// Verdict is what a consumer says of the job that a letter names.
type Verdict struct {
	Consumer string
	Letter   DeadLetter
	Name     string
}

// Together sends verdicts in one batch, as several callers may, and returns which counted.
func (q *Queue[T]) Together(ctx context.Context, verdicts ...Verdict) (string, error) {
	var args []string
	for _, v := range verdicts {
		args = append(args, v.Consumer, v.Letter.claim.entry, v.Letter.claim.ticket, v.Name, v.Letter.id)
	}
	answers, _, err := q.store.submit(ctx, q.store.engine.verdicts, args)
	return answers, err
}
