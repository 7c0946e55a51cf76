package locktest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// actors returns an Actor of each of the two processes.
func (s *suite) actors(t *testing.T, config lock.Config, way Way) (a, b Actor) {
	t.Helper()
	return s.actor(t, s.a, config, way), s.actor(t, s.b, config, way)
}

// awaitBusy waits until a try is refused, as it is once somebody waits.
func (a Actor) awaitBusy(name string) {
	a.T.Helper()
	redistest.Eventually(a.T, "a try is refused", func() bool {
		h, err := a.Try(expect.Patient(a.T), name)
		if errors.Is(err, lock.ErrLocked) {
			return true
		}
		expect.Nil(a.T, err)
		a.Unlock(h)
		return false
	})
}

func readersShare(t *testing.T, s *suite) {
	a, b := s.actors(t, lock.Config{}, Reader)
	writer, name := s.actor(t, s.b, lock.Config{}, Writer), t.Name()
	holds := []*lock.Hold{a.Take(name), b.Take(name), a.TakeFree(name), b.TakeFree(name)}
	var highest int64
	for _, h := range holds {
		writer.WantBusy(name)
		WantLive(t, h)
		a.Unlock(h)
		a.Unlock(h) // must not count for another reader
		highest = max(highest, h.Token())
	}
	WantHigher(t, writer.Cycle(name), highest)
}

func writerHoldsBackReaders(t *testing.T, s *suite) {
	a, b := s.actors(t, lock.Config{}, Reader)
	writer, name := s.actor(t, s.b, lock.Config{}, Writer), t.Name()
	first := a.Take(name)
	write := writer.Later(expect.Patient(t), name)
	a.awaitBusy(name)
	b.awaitBusy(name)
	reads := []*Pending{a.Later(expect.Patient(t), name), b.Later(expect.Patient(t), name), a.Later(expect.Patient(t), name)}
	reads[0].WantWaiting(t)
	a.Unlock(first)

	written := write.Granted(t)
	reads[1].WantWaiting(t)
	writer.Unlock(written)
	for _, read := range reads { // all at once
		h := read.Granted(t)
		defer a.Unlock(h)
		WantHigher(t, h.Token(), written.Token())
	}
}

func readersResume(t *testing.T, s *suite) {
	reader, writer, name := s.actor(t, s.a, lock.Config{}, Reader), s.actor(t, s.b, lock.Config{}, Writer), t.Name()
	first := reader.Take(name)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	write := writer.Later(ctx, name)
	reader.awaitBusy(name)
	read := reader.Later(expect.Patient(t), name)
	time.Sleep(moment)
	cancel()
	expect.Is(t, write.Err(t), context.Canceled)
	reader.Unlock(read.Granted(t))
	reader.Unlock(first)
}

func downgradeLeavesNoGap(t *testing.T, s *suite) {
	writer, rival := s.actors(t, lock.Config{}, Writer)
	reader, name := s.actor(t, s.b, lock.Config{}, Reader), t.Name()
	written := writer.Take(name)
	read := reader.Later(expect.Patient(t), name)
	read.WantWaiting(t)
	kept, err := written.Downgrade(expect.Patient(t))
	expect.Nil(t, err)
	expect.Is(t, written.Context().Err(), context.Canceled)
	expect.Equal(t, "token", kept.Token(), written.Token())
	expect.Equal(t, "name", kept.Name(), name)
	reader.Unlock(read.Granted(t))

	writer.Unlock(written) // as a deferred call would
	rival.WantBusy(name)
	WantLive(t, kept)
	writer.Unlock(kept)
	rival.WantFree(name)
}

// Nothing here says when a waiter has its place, so the waiters come further apart until the machine keeps up.
func fairOrder(t *testing.T, s *suite) {
	a, b := s.actors(t, lock.Config{Fair: true}, Writer)
	var order []int
	for gap := 20 * time.Millisecond; gap < 2*time.Second; gap *= 4 {
		h := a.Take(t.Name())
		served := make(chan int, 6)
		var wg sync.WaitGroup
		for i, actor := range []Actor{b, a, b, a, a, b} {
			wg.Go(func() {
				if err := actor.Do(expect.Patient(t), t.Name(), func(context.Context) error { served <- i; return nil }); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(gap)
		}
		a.Unlock(h)
		wg.Wait()
		for order = nil; len(served) > 0; {
			order = append(order, <-served)
		}
		if slices.IsSorted(order) {
			return
		}
	}
	t.Fatalf("served in the order %v", order)
}

func permitsAddUp(t *testing.T, s *suite) {
	name := t.Name()
	of := func(p Process, weight int64) Actor { return s.actor(t, p, lock.Config{}, Permits(weight, 5)) }
	three, one := of(s.a, 3).Take(name), of(s.b, 1).Take(name)
	of(s.a, 2).WantBusy(name)
	of(s.b, 2).WantBusy(name)
	of(s.a, 1).WantFree(name)
	expect.Is(t, of(s.b, 6).Later(expect.Patient(t), name).Err(t), lock.ErrTooManyPermits)

	all := of(s.b, 5).Later(expect.Patient(t), name)
	of(s.a, 1).awaitBusy(name) // it would fit, but must not overtake
	of(s.a, 3).Unlock(three)
	all.WantWaiting(t)
	of(s.b, 1).Unlock(one)
	of(s.b, 5).Unlock(all.Granted(t))
	of(s.a, 5).WantFree(name)
}
