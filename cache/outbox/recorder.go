package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// Execer is an open transaction on the outbox's database: a *sql.Tx, or whatever wraps one. What has a PingContext method
// is taken for a pool or a connection, and refused.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Recorder records invalidations in one transaction. They take effect only if it commits. After an error, roll back.
//
// A cache must be one that was given to [Open]. If any key or tag is refused, the call writes nothing.
type Recorder struct {
	outbox *Outbox
	tx     Execer

	mu       sync.Mutex       // guards the rest
	recorded map[string][]row // by cache; nil outside Do
	failure  error            // the first
}

// In returns a Recorder for a transaction that the caller commits. A relay delivers what it records.
func (o *Outbox) In(tx Execer) *Recorder { return &Recorder{outbox: o, tx: tx} }

// Invalidate records the invalidation of any number of keys.
func (r *Recorder) Invalidate(ctx context.Context, c Cache, keys ...string) error {
	return r.record(ctx, c, kindKeys, keys)
}

// InvalidateTags records the invalidation of every value that has one of the tags.
func (r *Recorder) InvalidateTags(ctx context.Context, c Cache, tags ...string) error {
	return r.record(ctx, c, kindTags, tags)
}

// Clear records the invalidation of the whole cache.
func (r *Recorder) Clear(ctx context.Context, c Cache) error {
	return r.record(ctx, c, kindClear, nil)
}

func (r *Recorder) record(ctx context.Context, c Cache, k kind, names []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.write(ctx, c, k, names)
	if r.failure == nil {
		r.failure = err
	}
	return err
}

func (r *Recorder) write(ctx context.Context, c Cache, k kind, names []string) error {
	// A pool or a connection can be pinged, however it is wrapped, and a transaction cannot.
	_, pool := r.tx.(interface{ PingContext(context.Context) error })
	switch {
	case pool || isNil(r.tx):
		return errors.New("outbox: In needs the transaction of the write; outside it, a row could be delivered before the write commits")
	case isNil(c):
		return errors.New("outbox: the cache is nil")
	case r.outbox.caches[c.Name()] == nil:
		return fmt.Errorf("outbox: the cache %q was not given to Open, so this outbox could not deliver to it", c.Name())
	case !same(c, r.outbox.caches[c.Name()]):
		return fmt.Errorf("outbox: Open was given another cache named %q, which would be invalidated instead; give each its own outbox and table", c.Name())
	}
	rows, err := pack(k, names)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if err := r.outbox.table.insert(ctx, r.tx, c.Name(), row); err != nil {
			return err
		}
		if r.recorded != nil {
			r.recorded[c.Name()] = append(r.recorded[c.Name()], row)
		}
	}
	return nil
}

// same reports whether two caches are one. Those that == would panic on can be told apart only by their types.
func same(a, b Cache) bool {
	return reflect.TypeOf(a) == reflect.TypeOf(b) && (!reflect.ValueOf(a).Comparable() || a == b)
}

// outcome returns what has been recorded, or the first failure.
func (r *Recorder) outcome() (map[string][]row, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recorded, r.failure
}
