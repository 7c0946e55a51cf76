package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// store is a queue without its payload type.
type store struct {
	engine    *engine
	name      string
	keys      keyspace.Queue
	config    Config
	retention string
}

func (e *engine) open(name string, config Config) *store {
	return &store{e, name, e.client.Settings().Keys.Queue(name), config, micros(config.Retention)}
}

// call starts a call with what queue.lua takes, and room for that many arguments more.
func (s *store) call(lua *script.Script, room int) *script.Call {
	return lua.BulkCall(3, 3+room).Ref(&s.keys.Jobs).Ref(&s.keys.State).Ref(&s.keys.Due).
		Ref(&s.engine.channel).Ref(&s.name).Ref(&s.retention)
}

// run makes one call outside any batch.
func (s *store) run(ctx context.Context, lua *script.Script, args ...string) ([]string, error) {
	call := s.call(lua, len(args))
	for i := range args {
		call.Ref(&args[i])
	}
	if err := s.engine.client.Run(ctx, call); err != nil {
		return nil, err
	}
	texts, err := call.Texts()
	return texts, explain(err)
}

// ask is run for a script that is harmless to repeat.
func (s *store) ask(ctx context.Context, lua *script.Script, args ...string) (texts []string, err error) {
	err = s.persist(ctx, func() error {
		texts, err = s.run(ctx, lua, args...)
		return err
	})
	return texts, err
}

// persist repeats a request for as long as the queue's slot is on the move, and once after a lost reply.
func (s *store) persist(ctx context.Context, request func() error) error {
	pause, began, resent := backoff.Pause{First: 2 * time.Millisecond, Longest: 100 * time.Millisecond}, lease.Now(), false
	for {
		if isClosed(s.engine.closed) {
			return redlatch.ErrClosed
		}
		if resent && lease.Now().Sub(began) > s.config.Retention/2 {
			// By now Redis may have forgotten that the first one ran.
			return fmt.Errorf("%w: a reply was lost", redlatch.ErrUnavailable)
		}
		switch err := request(); {
		case moving(err):
			if !pause.Wait(ctx) {
				return ctx.Err()
			}
		case script.ReplyLost(err) && !resent:
			resent = true
		default:
			return err
		}
	}
}

// moving reports whether a call was turned away because the queue's keys are split between two nodes.
func moving(err error) bool { return script.HasCode(err, "TRYAGAIN") || script.HasCode(err, "ASK") }

// mayHaveRun reports whether a call that ended so may have taken effect. An error reply says that it has not.
func mayHaveRun(err error) bool {
	if e, ok := errors.AsType[*script.Error](err); ok {
		return e.Code == "" && !e.Unsent
	}
	return !errors.Is(err, errForeign)
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case script.HasCode(err, "FORMAT"), script.HasCode(err, "WRONGTYPE"):
		return errForeign
	case script.HasCode(err, "OOM"):
		return fmt.Errorf("the server is full; let workers catch up, or raise maxmemory: %w", err)
	}
	return err
}

func micros(d time.Duration) string { return strconv.FormatInt(d.Microseconds(), 10) }

// numbers parses the first texts of a reply into the targets.
func numbers(texts []string, targets ...*int64) (err error) {
	if len(texts) < len(targets) {
		return errReply
	}
	for i, target := range targets {
		if *target, err = strconv.ParseInt(texts[i], 10, 64); err != nil {
			return errReply
		}
	}
	return nil
}
