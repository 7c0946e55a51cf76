package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// DefaultRetention is how long Redis keeps a latch after its last change, and a fence after its last use.
const DefaultRetention = 24 * time.Hour

// callEffect is what a script call outside the batches does to Redis.
type callEffect uint8

const (
	onlyReads       callEffect = iota
	writesOnce                 // however often it is sent
	writesEveryTime            // so it is sent again only if it certainly did not run
)

// callScript returns a call's reply. It waits for as long as a slot's migration keeps the call's keys apart.
func callScript(ctx context.Context, client *core.Client, call *script.Call, effect callEffect) (reply []string, err error) {
	mayHaveRun, pause := false, backoff.Pause{First: 10 * time.Millisecond, Longest: 200 * time.Millisecond}
	for tries := 0; ; pause.Wait(ctx) {
		if err = ctx.Err(); err != nil {
			break
		}
		if err = client.Run(ctx, call); err != nil {
			mayHaveRun = true
			break
		}
		reply, err = call.Texts()
		if !script.Transient(err) {
			break
		}
		if !script.HasCode(err, "TRYAGAIN") {
			tries++
		}
		mayHaveRun = mayHaveRun || script.ReplyLost(err)
		if tries == attempts || mayHaveRun && effect == writesEveryTime {
			break
		}
	}
	switch {
	case script.HasCode(err, "FOREIGN"):
		return nil, errForeign
	case err != nil && mayHaveRun && effect != onlyReads:
		return nil, outcomeUnknown(err)
	}
	return reply, err
}

func outcomeUnknown(cause error) error {
	return fmt.Errorf("lock: the change may or may not have been made: %w", cause)
}

func coreClient(client *redlatch.Client) (*core.Client, error) {
	if client == nil {
		return nil, errors.New("lock: the client is nil; make one with redlatch.New or redlatch.Open")
	}
	return (*core.Client)(client), nil
}

func checkName(name string) error { return checkText("the name", name) }

// checkText is for the names of locks, latches, elections and participants, and for fenced keys.
func checkText(what, text string) error {
	if text == "" {
		return fmt.Errorf("lock: %s is empty; use 1 to %d bytes", what, MaxNameLength)
	}
	if len(text) > MaxNameLength {
		return fmt.Errorf("lock: %s has %d bytes; use at most %d, or a hash of it", what, len(text), MaxNameLength)
	}
	return nil
}

// retentionMillis checks a config's field.
func retentionMillis(field string, retention time.Duration) (int64, error) {
	if retention != 0 && retention < lease.Shortest {
		return 0, fmt.Errorf("lock: %s is %v; use at least %v", field, retention, lease.Shortest)
	}
	return cmp.Or(retention, DefaultRetention).Milliseconds(), nil
}
