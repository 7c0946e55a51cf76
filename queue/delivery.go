package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
)

// longestError is how many bytes of its last error a dead letter keeps.
const longestError = 4096

// claim names one delivery of a job: its stream entry, and a ticket that no other delivery has.
type claim struct{ entry, ticket string }

func (c claim) attempt() int {
	ticket, _ := strconv.ParseInt(c.ticket, 10, 64) // the scripts write it with %d
	return int(ticket % round)
}

// delivery is a job that a worker holds.
type delivery struct {
	claim
	id, payload string
	suspect     bool
	cancel      context.CancelCauseFunc
}

// verdict is what settle.lua is to do with a job.
type verdict struct{ name, detail string }

var release = verdict{name: "release"}

// settle passes a verdict on a job that consumer has, and returns whether it counted.
func (s *store) settle(ctx context.Context, consumer string, c claim, v verdict) (bool, error) {
	answers, _, err := s.submit(ctx, s.engine.verdicts, []string{consumer, c.entry, c.ticket, v.name, v.detail})
	return answers == "1", err
}

// admit starts a job, or else gives it back. It needs w.mu.
func (w *worker) admit(d *delivery, start bool) {
	ctx, cancel := context.WithCancelCause(w.values)
	if earlier := w.held[d.claim]; earlier != nil {
		// Redis has forgotten the first delivery, which is here to settle the job.
		cancel(nil)
		return
	}
	d.cancel, w.held[d.claim] = cancel, d
	if !start {
		go w.report(d, release)
		return
	}
	w.count(d, 1)
	go w.attempt(ctx, d)
}

// count adds to the running jobs. It needs w.mu.
func (w *worker) count(d *delivery, change int) {
	w.running += change
	if d.suspect {
		w.suspects += change
	}
}

// attempt runs the handler, and reports however that ends.
func (w *worker) attempt(ctx context.Context, d *delivery) {
	var v verdict
	defer func() {
		if v == (verdict{}) {
			reason := "queue: the handler called runtime.Goexit"
			if value := recover(); value != nil {
				reason = fmt.Sprintf("queue: the handler panicked: %v", value)
			}
			stack := string(debug.Stack())
			w.engine.client.Settings().Logger.Error("queue: a handler did not return", "queue", w.name, "id", d.id, "reason", reason, "stack", stack)
			v = w.failure(d, reason+"\n\n"+stack, false)
		}
		w.update(func() { w.count(d, -1) })
		w.freed.raise()
		if d.suspect {
			w.hint.raise() // the next may be waiting for this one
		}
		w.report(d, v)
	}()
	v = w.judge(ctx, d, w.handle(ctx, d))
}

func (w *worker) judge(ctx context.Context, d *delivery, err error) verdict {
	if err == nil {
		return verdict{"finish", d.id}
	}
	_, permanent := errors.AsType[permanentError](err)
	switch cause := context.Cause(ctx); {
	case permanent:
		return w.failure(d, err.Error(), true)
	// While the client closes, a handler can make no new locker, cache or queue.
	case errors.Is(cause, ErrStopped), errors.Is(err, redlatch.ErrClosed) && isClosed(w.engine.closing):
		return release
	case cause == nil:
		return w.failure(d, err.Error(), false)
	default:
		return w.failure(d, cause.Error()+": "+err.Error(), false)
	}
}

func (w *worker) failure(d *delivery, reason string, permanent bool) verdict {
	if permanent || d.attempt() >= w.config.MaxAttempts {
		return verdict{"bury", reason[:min(len(reason), longestError)]}
	}
	return verdict{"retry", micros(backoff.Length(w.config.Backoff, w.config.MaxBackoff, d.attempt()-1))}
}

// report tells Redis the verdict, trying for as long as the worker lives, and lets go of the job.
func (w *worker) report(d *delivery, v verdict) {
	d.cancel(nil)
	for pause := w.newPause(); ; {
		ctx, cancel := w.patience()
		counted, err := w.settle(ctx, w.consumer, d.claim, v)
		cancel()
		if counted && v.name == "bury" {
			w.engine.client.Settings().Logger.Warn("queue: a job has become a dead letter", "queue", w.name, "id", d.id, "attempts", d.attempt())
		}
		if err == nil || !w.passing(err) || !pause.Wait(w.life) {
			break
		}
	}
	w.update(func() { delete(w.held, d.claim) })
	w.freed.raise()
}
