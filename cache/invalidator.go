package cache

import (
	"context"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

const (
	// patience is how long a step of an invalidation is tried before its caller is told that Redis is unavailable.
	patience              = 5 * time.Second
	firstRetry, lastRetry = 5 * time.Millisecond, 250 * time.Millisecond
	// partSize is how many keys go in one step.
	partSize = 250
)

// unlinkScript deletes KEYS[1]. Running it twice can cost a load, but does no harm.
var unlinkScript = script.New("return {call('UNLINK', KEYS[1])}")

// invalidator voids entries: first in Redis, so that nobody can read them anew, and then in the members' memory.
type invalidator struct {
	remote    *remote
	announcer *announcer
	life      *lifetime
	tier      tier // nil without one
	debt      debt
}

// detach runs work to its end even if the caller stops waiting, because half an invalidation leaves stale values. If Redis
// fails it, c is owed.
func (v *invalidator) detach(ctx context.Context, c change, work func() (over <-chan struct{}, err error)) error {
	var over <-chan struct{}
	worked := make(chan error, 1)
	if !v.life.start(func() {
		var err error
		if over, err = work(); script.Transient(err) {
			v.owe(c)
		}
		worked <- err
	}) {
		return redlatch.ErrClosed
	}
	select {
	case err := <-worked:
		if err != nil || over == nil {
			return err
		}
		select {
		case <-over:
			return nil
		case <-v.life.lingering.Done():
			return redlatch.ErrClosed
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	return fmt.Errorf("cache: the invalidation is not confirmed, and goes on in the background: %w", ctx.Err())
}

// apply carries out a change, and returns a channel that is closed when every member has followed.
func (v *invalidator) apply(c change) (over <-chan struct{}, err error) {
	for _, part := range c.split(partSize) {
		if err := v.persist(func(ctx context.Context) error { return v.erase(ctx, part) }); err != nil {
			// On a Cluster the members may be in reach all the same, and do better to ask the database.
			v.forget(c)
			ctx, cancel := context.WithTimeout(v.life.lingering, lastRetry)
			_, _ = v.announcer.tell(ctx, part)
			cancel()
			return nil, err
		}
		if over, err = v.announce(part); err != nil {
			return nil, err
		}
	}
	return over, nil // rounds end in order
}

// announce is the second half of apply.
func (v *invalidator) announce(c change) (over <-chan struct{}, err error) {
	v.forget(c)
	err = v.persist(func(ctx context.Context) (err error) {
		over, err = v.announcer.tell(ctx, c)
		return err
	})
	return over, err
}

func (v *invalidator) forget(c change) {
	if v.tier != nil {
		v.tier.forget(c)
	}
}

// persist repeats a step while Redis is unavailable, as long as patience and the client last.
func (v *invalidator) persist(step func(ctx context.Context) error) error {
	ctx, cancel := context.WithTimeout(v.life.lingering, patience)
	defer cancel()
	last := errBypassed
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := step(ctx)
		switch {
		case script.Transient(err):
			last = err
		case err == nil || ctx.Err() == nil:
			return err
		}
		if !sleep(ctx, pause) {
			return last
		}
	}
}

// erase makes one attempt to void a change in Redis.
func (v *invalidator) erase(ctx context.Context, c change) error {
	r := v.remote
	sent := make([]*op, 0, len(c.keys))
	for _, key := range c.keys {
		sent = append(sent, r.send(opDelete, r.placeOf(key)))
	}
	for shard := range keyspace.Shards {
		if c.all {
			sent = append(sent, r.send(opClear, r.header(shard)))
		} else if c.tags != "" {
			sent = append(sent, r.send(opTags, r.header(shard), c.tags))
		}
	}
	var failure error
	for i, o := range sent {
		err := o.await(ctx).err
		if i < len(c.keys) && script.HasCode(err, "TRYAGAIN") {
			err = v.eraseMigrating(ctx, r.placeOf(c.keys[i]))
		}
		if failure == nil {
			failure = err
		}
	}
	return failure
}

// eraseMigrating is opDelete in two calls of one key each, which is all that a migrating slot serves. The lease goes first:
// a load that takes a new one began after the write.
func (v *invalidator) eraseMigrating(ctx context.Context, p place) error {
	r := v.remote
	if err := r.runAlone(ctx, eraseScript, newOp(opRevoke, r.header(p.shard), p.key)).err; err != nil {
		return err
	}
	call := unlinkScript.Call([]string{p.key}, 0)
	if err := r.client.Run(ctx, call); err != nil {
		return err
	}
	return call.Err()
}
