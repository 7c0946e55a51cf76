package bloom

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
)

// The most bytes that a filter's name and a key may have. Any bytes will do.
const (
	MaxNameLength = 256
	MaxKeyLength  = 64 << 10
)

// Filter is a Bloom filter that all clients of a prefix share by its name. It is safe for concurrent use.
type Filter struct {
	store  *store
	layout layout // for Rebuild
}

// New returns the filter of that name. It does no I/O. Until some client has called Rebuild, every answer is "maybe".
//
// Keep the Filter for as long as it is needed: while it is reachable, the client looks after its keys in Redis.
func New(client *redlatch.Client, name string, config Config) (*Filter, error) {
	if client == nil {
		return nil, errors.New("bloom: the client is nil; make one with redlatch.New or redlatch.Open")
	}
	if err := checkLength("name", name, MaxNameLength); err != nil {
		return nil, err
	}
	l, err := config.layout()
	if err != nil {
		return nil, err
	}
	e, err := core.Shared((*core.Client)(client), newEngine)
	if err != nil {
		return nil, err
	}
	return &Filter{store: e.open(name), layout: l}, nil
}

// Add puts keys in the filter, and in the one that a running Rebuild is making. Call it after the keys' rows have been
// committed. On a filter that is not ready it has nothing to do, since the next Rebuild lists those rows.
//
// After an error any of the keys may be missing, and be reported absent until the next Rebuild. So repeat the call
// until it succeeds; that is harmless.
func (f *Filter) Add(ctx context.Context, keys ...string) error {
	if _, err := f.store.submit(ctx, opAdd, keys); err != nil {
		return fmt.Errorf("bloom: the keys may not have been added: %w", err)
	}
	return nil
}

// MayContain returns false if key is certainly absent. With an error it returns true.
func (f *Filter) MayContain(ctx context.Context, key string) (bool, error) {
	answers, err := f.MayContainMany(ctx, []string{key})
	return answers[0], err
}

// MayContainMany is MayContain for each of keys. With an error every answer is true.
func (f *Filter) MayContainMany(ctx context.Context, keys []string) ([]bool, error) {
	answers, err := f.store.submit(ctx, opTest, keys)
	if err != nil {
		return slices.Repeat([]bool{true}, len(keys)), err
	}
	return answers, nil
}
