package locktest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/lock"
)

// WantNoSooner ends the test if less than least has passed since start.
func WantNoSooner(t *testing.T, start time.Time, least time.Duration) {
	t.Helper()
	if passed := time.Since(start); passed < least {
		t.Fatalf("only %v of %v have passed", passed, least)
	}
}

func atMostFreesTheLock(t *testing.T, s *suite) {
	s.eachKind(t, func(t *testing.T, k Kind) {
		k.Config.Lease, k.Config.AtMost = s.ShortLease, 2*s.ShortLease
		holder, rival := s.actor(t, s.a, k.Config, k.First), s.actor(t, s.b, lock.Config{}, k.Second)
		start := time.Now()
		h := holder.Take(t.Name())
		ended := Watch(h)
		next := rival.Take(t.Name())
		expect.Equal(t, "the first hold had ended", ended(), true)
		WantNoSooner(t, start, k.Config.AtMost-s.ShortLease/5)
		expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
		holder.WantBusy(t.Name())
		rival.Unlock(next)
	})
}

func atLeastKeepsTheLock(t *testing.T, s *suite) {
	s.eachKind(t, func(t *testing.T, k Kind) {
		k.Config.Lease, k.Config.AtLeast = s.ShortLease, 2*s.ShortLease
		holder := s.actor(t, s.a, k.Config, k.First)
		sibling, rival := s.actors(t, lock.Config{}, k.Second)
		start := time.Now()
		holder.Cycle(t.Name())
		for _, actor := range []Actor{sibling, rival} {
			actor.Cycle(t.Name())
			WantNoSooner(t, start, k.Config.AtLeast)
		}
	})
}

func takeoverTellsTheHolder(t *testing.T, s *suite) {
	s.eachKind(t, func(t *testing.T, k Kind) {
		d, l := s.duel(t, k), s.b.locker(t, lock.Config{})
		old := d.a.Take(d.name)
		takeover := Start(func() (*lock.Hold, error) { return l.Takeover(expect.Patient(t), d.name) })
		AwaitLoss(t, old)
		takeover.WantWaiting(t) // while the holder winds down
		expect.Is(t, old.Unlock(expect.Patient(t)), lock.ErrLost)
		h := takeover.Granted(t)
		WantHigher(t, h.Token(), old.Token())
		d.a.WantBusy(d.name)
		d.b.Unlock(h)
		d.a.WantFreeSoon(d.name) // a lost set is released in the background
	})
}

func exportHandsOver(t *testing.T, s *suite) {
	for name, way := range map[string]Way{"mutex": Writer, "LockAll": All} {
		t.Run(name, func(t *testing.T) {
			a, b := s.actors(t, lock.Config{}, way)
			old := a.Take(t.Name())
			handle, err := old.Export(expect.Patient(t))
			expect.Nil(t, err)
			expect.Is(t, old.Context().Err(), context.Canceled)
			a.Unlock(old) // as a deferred call would
			a.WantBusy(t.Name())
			b.WantBusy(t.Name())

			h, err := s.b.locker(t, lock.Config{}).Import(expect.Patient(t), handle)
			expect.Nil(t, err)
			WantHigher(t, h.Token(), old.Token())
			for _, p := range []Process{s.a, s.b} {
				_, err = p.locker(t, lock.Config{}).Import(expect.Patient(t), handle)
				expect.Is(t, err, lock.ErrLost)
			}
			a.WantBusy(t.Name())
			b.Unlock(h)
			a.WantFree(t.Name())
		})
	}
}

func lackingIsUnsupported(t *testing.T, s *suite) {
	ctx, name := expect.Patient(t), t.Name()
	l := s.a.locker(t, lock.Config{})
	a, b := s.actors(t, lock.Config{}, Writer)
	h := a.Take(name)
	take := func(config lock.Config, way Way) func() error {
		return func() error {
			config.Lease = Lease
			l, err := s.a.Locker(config)
			if err != nil {
				return err
			}
			return errorOf(way(l).Lock(ctx, name+", another"))
		}
	}
	for feature, calls := range map[Feature][]func() error{
		Readers:   {take(lock.Config{}, Reader), take(lock.Config{}, Mixed)},
		Fair:      {take(lock.Config{Fair: true}, Writer)},
		Semaphore: {take(lock.Config{}, Permits(1, 2))},
		AtLeast:   {take(lock.Config{AtLeast: time.Hour}, Writer)},
		Takeover:  {func() error { return errorOf(l.Takeover(ctx, name)) }},
		Downgrade: {func() error { return errorOf(h.Downgrade(ctx)) }},
		Export:    {func() error { return errorOf(h.Export(ctx)) }, func() error { return errorOf(l.Import(ctx, "handle")) }},
	} {
		for _, call := range calls {
			if !s.has(feature) {
				expect.Is(t, call(), errors.ErrUnsupported)
			}
		}
	}
	b.WantBusy(name)
	WantLive(t, h)
	a.Unlock(h)
	b.WantFree(name)
	b.WantFree(name + ", another")
}

func errorOf[T any](_ T, err error) error { return err }
