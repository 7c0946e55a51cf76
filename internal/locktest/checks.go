package locktest

import (
	"context"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/lock"
)

// Watch returns a function that says whether the hold's context has ended by itself. Asking the context would let it
// check the clock, and hide a timer that is late.
func Watch(h *lock.Hold) (ended func() bool) {
	done := h.Context().Done()
	return func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

// WantLive ends the test if the hold has ended.
func WantLive(t *testing.T, h *lock.Hold) {
	t.Helper()
	if h.Context().Err() != nil {
		t.Fatalf("the hold on %q has ended: %v", h.Name(), context.Cause(h.Context()))
	}
}

// AwaitLoss waits until the hold's context ends, which must be with ErrLost.
func AwaitLoss(t *testing.T, h *lock.Hold) {
	t.Helper()
	expect.Event(t, h.Context().Done())
	expect.Is(t, context.Cause(h.Context()), lock.ErrLost)
}

// WantHigher ends the test unless token is above earlier.
func WantHigher(t *testing.T, token, earlier int64) {
	t.Helper()
	if token <= earlier {
		t.Fatalf("token %d is not above the earlier %d", token, earlier)
	}
}

// Together runs subtests all at once. They mostly wait, so they take none of the places that -parallel allows.
func Together(t *testing.T, subtests map[string]func(t *testing.T)) {
	var wg sync.WaitGroup
	for name, subtest := range subtests {
		wg.Go(func() { t.Run(name, subtest) })
	}
	wg.Wait()
}
