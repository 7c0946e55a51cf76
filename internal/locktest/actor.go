package locktest

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/lock"
)

const (
	// moment is how long a case watches for what must not happen. A slow machine makes that prove less, but not fail.
	moment = 50 * time.Millisecond
	// beforeALapse is less than what is left of a renewed Lease, so whoever gets in by then was let in by a release.
	beforeALapse = Lease * 6 / 10
)

// Actor takes locks in one way, and ends its test when a call does not go as it must.
type Actor struct {
	Taker
	T *testing.T
	// Lags is that of the BackEnd.
	Lags bool
}

// Take waits for the lock.
func (a Actor) Take(name string) *lock.Hold {
	a.T.Helper()
	return a.Later(expect.Patient(a.T), name).Granted(a.T)
}

// Later asks for the lock in the background.
func (a Actor) Later(ctx context.Context, name string) *Pending {
	return Start(func() (*lock.Hold, error) { return a.Lock(ctx, name) })
}

// Unlock releases a hold that must not have been lost.
func (a Actor) Unlock(h *lock.Hold) {
	a.T.Helper()
	expect.Nil(a.T, h.Unlock(expect.Patient(a.T)))
}

// Cycle locks and unlocks, and returns the token.
func (a Actor) Cycle(name string) int64 {
	a.T.Helper()
	h := a.Take(name)
	a.Unlock(h)
	return h.Token()
}

// WantBusy ends the test unless a try is refused.
func (a Actor) WantBusy(name string) {
	a.T.Helper()
	_, err := a.Try(expect.Patient(a.T), name)
	expect.Is(a.T, err, lock.ErrLocked)
}

// TakeFree takes a lock that must be free.
func (a Actor) TakeFree(name string) *lock.Hold {
	a.T.Helper()
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		h, err := a.Try(expect.Patient(a.T), name)
		if !a.Lags || !errors.Is(err, lock.ErrLocked) || time.Since(start) > beforeALapse {
			expect.Nil(a.T, err)
			return h
		}
	}
}

// WantFree ends the test unless a try succeeds.
func (a Actor) WantFree(name string) {
	a.T.Helper()
	a.Unlock(a.TakeFree(name))
}

// WantFreeSoon is WantFree for a lock whose release goes on in the background.
func (a Actor) WantFreeSoon(name string) {
	a.T.Helper()
	a.Lags = true
	a.WantFree(name)
}

// Pending is an acquire that runs in the background.
type Pending struct {
	done chan struct{}
	hold *lock.Hold
	err  error
}

// Start runs acquire in the background.
func Start(acquire func() (*lock.Hold, error)) *Pending {
	p := &Pending{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.hold, p.err = acquire()
	}()
	return p
}

// Err waits for the acquire to end.
func (p *Pending) Err(t *testing.T) error {
	t.Helper()
	expect.Event(t, p.done)
	return p.err
}

// Granted waits for the hold.
func (p *Pending) Granted(t *testing.T) *lock.Hold {
	t.Helper()
	expect.Nil(t, p.Err(t))
	return p.hold
}

// WantWaiting ends the test if the acquire has ended, or does so in the next moment.
func (p *Pending) WantWaiting(t *testing.T) {
	t.Helper()
	time.Sleep(moment)
	select {
	case <-p.done:
		t.Fatalf("the acquire did not wait: it returned the error %v", p.err)
	default:
	}
}

// locker returns a Locker of p, with Lease unless config has another.
func (p Process) locker(t *testing.T, config lock.Config) *lock.Locker {
	t.Helper()
	config.Lease = cmp.Or(config.Lease, Lease)
	l, err := p.Locker(config)
	expect.Nil(t, err)
	return l
}

func (s *suite) actor(t *testing.T, p Process, config lock.Config, way Way) Actor {
	t.Helper()
	return Actor{Taker: way(p.locker(t, config)), T: t, Lags: s.Lags}
}

// duel is a name and those who take it, for one kind. a conflicts with b, of another process, and with sibling, of its own.
type duel struct {
	a, sibling, b Actor
	name          string
}

func (s *suite) duel(t *testing.T, k Kind) duel {
	t.Helper()
	return duel{s.actor(t, s.a, k.Config, k.First), s.actor(t, s.a, k.Config, k.Second), s.actor(t, s.b, k.Config, k.Second), t.Name()}
}

func (s *suite) kinds() (kinds []Kind) {
	for _, k := range Kinds {
		if s.has(k.Needs) {
			kinds = append(kinds, k)
		}
	}
	return kinds
}

func (s *suite) eachKind(t *testing.T, check func(t *testing.T, k Kind)) {
	subtests := map[string]func(*testing.T){}
	for _, k := range s.kinds() {
		subtests[k.Name] = func(t *testing.T) { check(t, k) }
	}
	Together(t, subtests)
}

func forEachKind(check func(t *testing.T, d duel)) func(*testing.T, *suite) {
	return func(t *testing.T, s *suite) {
		s.eachKind(t, func(t *testing.T, k Kind) { check(t, s.duel(t, k)) })
	}
}
