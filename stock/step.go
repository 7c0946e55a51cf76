package stock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/script"
)

// verb is what lua/batch.lua does with a step.
type verb struct {
	name  string
	reads bool // cutting it short leaves nothing in doubt
}

var (
	verbReserve   = &verb{name: "reserve"}
	verbLook      = &verb{name: "look", reads: true}
	verbConfirm   = &verb{name: "confirm"}
	verbCancel    = &verb{name: "cancel"}
	verbRefund    = &verb{name: "refund"}
	verbLapse     = &verb{name: "lapse"}
	verbSold      = &verb{name: "sold"}
	verbRefunded  = &verb{name: "refunded"}
	verbAmend     = &verb{name: "amend"}
	verbVoid      = &verb{name: "void"}
	verbEvents    = &verb{name: "events"}
	verbDelivered = &verb{name: "delivered"}
)

// line is the part of a step that concerns one item, and then its outcome.
type line struct {
	item, field, text string

	answer string
	report *report
}

// step is one trip through a batch, on one item or on a cart's.
type step struct {
	ctx   context.Context
	verb  *verb
	lines []line
	one   [1]line // room for lines

	// taken is set by the batch that sends the step, or by a caller who leaves before that.
	taken  atomic.Bool
	resent bool
	done   chan error
}

func (s *Shelf) queue(ctx context.Context, v *verb, lines []line) *step {
	st := &step{ctx: ctx, verb: v, done: make(chan error, 1)}
	st.lines = append(st.one[:0], lines...)
	s.requeue(st)
	return st
}

func (s *Shelf) requeue(st *step) {
	const bytesAsALine = 512 // each line of a cart names all of its items
	s.batcher.Add(st, 0, batch.Bulk, len(st.lines)*(1+len(st.lines[0].text)/bytesAsALine))
}

// send makes one step, whatever the state of its items. unsure says that it may have had an effect which the answers do not show.
func (s *Shelf) send(ctx context.Context, v *verb, lines ...line) (done []line, unsure bool, err error) {
	if err := s.refusal(ctx); err != nil {
		return nil, false, err
	}
	st := s.queue(ctx, v, lines)
	select {
	case err = <-st.done:
		return st.lines, st.resent || script.Transient(err) && !script.Unsent(err), err
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.client.Done():
		err = redlatch.ErrClosed
	}
	return nil, !st.taken.CompareAndSwap(false, true), err
}

// do sends a step until it is done. It waits for items that are being rebuilt, or whose slot is half moved.
func (s *Shelf) do(ctx context.Context, v *verb, lines ...line) ([]line, error) {
	for pause, doubt := shortPause(), false; ; {
		done, unsure, err := s.send(ctx, v, lines...)
		doubt = doubt || unsure && !v.reads
		switch {
		case script.HasCode(err, "TRYAGAIN"):
			pause.Wait(ctx)
			err = nil
		case err != nil:
		case done[0].answer == "!halted":
			for i := 0; err == nil && i < len(done); i++ {
				err = s.mend(ctx, done[i].item, done[i].report)
			}
		case !slices.ContainsFunc(done, func(l line) bool { return l.answer == "!again" }):
			return done, nil
		}
		if err != nil && doubt {
			return nil, inDoubt(err)
		} else if err != nil {
			return nil, err
		}
	}
}

func shortPause() backoff.Pause {
	return backoff.Pause{First: 2 * time.Millisecond, Longest: 50 * time.Millisecond}
}

// run makes a call outside any batch. Like a step, it is sent again if its reply is lost or its slot is half moved.
func (s *Shelf) run(ctx context.Context, build func() *script.Call) ([]string, error) {
	pause, resent := shortPause(), false
	for {
		call := build()
		if err := s.client.Run(ctx, call); err != nil {
			return nil, err
		}
		texts, err := call.Texts()
		switch {
		case script.HasCode(err, "TRYAGAIN"):
			pause.Wait(ctx)
		case script.ReplyLost(err) && !resent:
			resent = true
		default:
			return texts, err
		}
	}
}

// refusal returns why a call must not go on, or nil.
func (s *Shelf) refusal(ctx context.Context) error {
	select {
	case <-s.client.Done():
		return redlatch.ErrClosed
	default:
		return ctx.Err()
	}
}

func inDoubt(err error) error {
	if err == nil || errors.Is(err, ErrUnknownOutcome) {
		return err
	}
	return fmt.Errorf("%w (%w)", err, ErrUnknownOutcome)
}

// cutShort marks the error of a change that was interrupted, as opposed to refused.
func cutShort(err error) error {
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded, redlatch.ErrUnavailable, redlatch.ErrClosed, ErrStoreFailed} {
		if errors.Is(err, cause) {
			return inDoubt(err)
		}
	}
	return err
}
