package ratelimit

import (
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

// operation is what batch.lua does with a key.
type operation string

const (
	opTake  operation = "take"
	opPeek  operation = "peek"
	opReset operation = "reset"
)

// question is a request but for its key. Requests with equal questions share their arguments in a script call.
type question struct {
	rule    rule
	op      operation
	permits int
}

// state is what the script found in a key, before it granted anything. The zero value is an idle key. The script grants by
// the same arithmetic as a rule, so these numbers give the decisions of all who asked about the key together.
type state [3]int64

// ruleArguments is how many arguments a rule adds to a call.
const ruleArguments = 7

// rule is the Go half of an algorithm.
type rule interface {
	// weight is the cost of a request to the server, as batch.Batcher counts it.
	weight() int
	// describe adds the rule's name in batch.lua, and its arguments for that many permits.
	describe(call *script.Call, permits int)
	// free returns the permits that could be taken.
	free(s state) int
	// resetAfter returns the time until the key is idle, once that many have been taken.
	resetAfter(s state, taken int) time.Duration
	// retryAfter returns the time until the key has the wanted permits, once that many have been taken.
	retryAfter(s state, taken, wanted int) time.Duration
}

// decide answers one of the requests that met s, after others have taken that many permits.
func (q question) decide(s state, taken int) Decision {
	d := Decision{Remaining: q.rule.free(s) - taken}
	d.Allowed = d.Remaining >= q.permits
	if !d.Allowed {
		d.RetryAfter = q.rule.retryAfter(s, taken, q.permits)
	} else if q.op == opTake {
		d.Remaining, taken = d.Remaining-q.permits, taken+q.permits
	}
	d.ResetAfter = q.rule.resetAfter(s, taken)
	return d
}

func micros(count int64) time.Duration { return time.Duration(count) * time.Microsecond }
