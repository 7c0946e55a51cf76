package outbox_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/redistest"
)

// fake is a cache that notes what it is told: "key k", "tag t" or "clear".
type fake struct {
	name string

	mu      sync.Mutex // guards the rest
	applied map[string]int
	calls   int
	before  func(ctx context.Context, names []string) error
}

func newFake(name string) *fake { return &fake{name: name, applied: map[string]int{}} }

func (f *fake) Name() string { return f.name }

func (f *fake) Invalidate(ctx context.Context, keys ...string) error {
	return f.apply(ctx, "key ", keys)
}

func (f *fake) InvalidateTags(ctx context.Context, tags ...string) error {
	return f.apply(ctx, "tag ", tags)
}

func (f *fake) Clear(ctx context.Context) error { return f.apply(ctx, "", []string{"clear"}) }

func (f *fake) apply(ctx context.Context, prefix string, names []string) error {
	f.mu.Lock()
	before := f.before
	f.calls++
	f.mu.Unlock()
	if len(names) > cache.MaxKeys {
		return errors.New("too many keys")
	}
	if before != nil {
		if err := before(ctx, names); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		f.applied[prefix+name]++
	}
	return nil
}

// intercept runs before ahead of each call, which fails if before does. Nil ends that.
func (f *fake) intercept(before func(ctx context.Context, names []string) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.before = before
}

// fail makes the calls that have the given name fail, or all calls if it is empty.
func (f *fake) fail(name string, err error) {
	f.intercept(func(_ context.Context, names []string) error {
		if name == "" || slices.Contains(names, name) {
			return err
		}
		return nil
	})
}

// hang holds calls until release. reached is closed by the first.
func (f *fake) hang() (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	f.intercept(func(ctx context.Context, _ []string) error {
		arrive()
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return arrived, func() { close(released) }
}

func (f *fake) count(what string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.applied[what]
}

// totals returns the number of calls, and of different things applied.
func (f *fake) totals() (calls, applied int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls, len(f.applied)
}

func (f *fake) await(t *testing.T, what string) {
	t.Helper()
	redistest.Eventually(t, what+" is delivered", func() bool { return f.count(what) > 0 })
}

func (f *fake) awaitCalls(t *testing.T, count int) {
	t.Helper()
	redistest.Eventually(t, "the relay has tried again", func() bool {
		calls, _ := f.totals()
		return calls >= count
	})
}
