package locktest

import (
	"context"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/lock"
)

var reentrant = lock.Config{Reentrant: true}

// Inside asks for the lock with the context of outer.
func (a Actor) Inside(outer *lock.Hold, name string) *Pending { return a.Later(outer.Context(), name) }

func reentryNeedsTheOption(t *testing.T, s *suite) {
	s.eachKind(t, func(t *testing.T, k Kind) {
		k.Config.Reentrant = k.Needs == Semaphore // which never re-enters
		d := s.duel(t, k)
		h := d.a.Take(d.name)
		outlived := context.WithoutCancel(h.Context())
		other := d.a.Inside(h, d.name+", another").Granted(t)
		for _, outer := range []*lock.Hold{h, other} {
			expect.Is(t, d.a.Inside(outer, d.name).Err(t), lock.ErrReentry)
			expect.Is(t, d.sibling.Inside(outer, d.name).Err(t), lock.ErrReentry)
		}
		d.a.Unlock(other)
		d.a.Unlock(h)
		d.a.Unlock(d.a.Later(outlived, d.name).Granted(t))
	})
}

func reentryKeepsTheLock(t *testing.T, s *suite) {
	a, b := s.actors(t, reentrant, Writer)
	name := t.Name()
	for _, order := range [][]int{{2, 1, 0}, {0, 1, 2}, {1, 0, 2}, {0, 2, 1}} {
		holds := []*lock.Hold{a.Take(name)}
		for i := range 2 {
			holds = append(holds, a.Inside(holds[i], name).Granted(t))
			expect.Equal(t, "token", holds[i+1].Token(), holds[0].Token())
		}
		for _, i := range order {
			a.WantBusy(name) // without the context
			b.WantBusy(name)
			WantLive(t, holds[i])
			a.Unlock(holds[i])
			a.Unlock(holds[i]) // must not count twice
			expect.Is(t, holds[i].Context().Err(), context.Canceled)
		}
		b.WantFree(name)
	}
}

func siblingsExcludeEachOther(t *testing.T, s *suite) {
	a, b := s.actors(t, reentrant, Writer)
	name := t.Name()
	expect.Nil(t, a.Do(expect.Patient(t), name, func(ctx context.Context) error {
		parent, _ := lock.FromContext(ctx)
		first := a.Inside(parent, name).Granted(t)
		innermost, _ := lock.FromContext(first.Context())
		expect.Equal(t, "the innermost hold", innermost, first)
		_, err := a.Try(ctx, name)
		expect.Is(t, err, lock.ErrLocked)

		impatient, cancel := context.WithTimeout(ctx, moment)
		defer cancel()
		expect.Is(t, a.Later(impatient, name).Err(t), context.DeadlineExceeded)
		second := a.Inside(parent, name)
		second.WantWaiting(t)
		a.Unlock(first)
		a.Unlock(second.Granted(t))
		b.WantBusy(name)
		return ctx.Err()
	}))
	b.WantFree(name)
}

func readerReenters(t *testing.T, s *suite) {
	reader, name := s.actor(t, s.a, reentrant, Reader), t.Name()
	writer, rival := s.actors(t, reentrant, Writer)
	read := reader.Take(name)
	waiting := rival.Later(expect.Patient(t), name)
	reader.awaitBusy(name)
	// Behind the waiting writer, these would wait for themselves.
	first, second := reader.Inside(read, name).Granted(t), reader.Inside(read, name).Granted(t)
	expect.Is(t, writer.Inside(read, name).Err(t), lock.ErrReentry)
	reader.Unlock(read)
	reader.Unlock(first)
	waiting.WantWaiting(t)
	reader.Unlock(second)
	rival.Unlock(waiting.Granted(t))

	written := writer.Take(name)
	first, second = reader.Inside(written, name).Granted(t), reader.Inside(written, name).Granted(t)
	inner := writer.Inside(written, name)
	reader.Unlock(first)
	inner.WantWaiting(t)
	reader.Unlock(second)
	writer.Unlock(inner.Granted(t))
	writer.Unlock(written)
	rival.WantFree(name)
}
