package locktest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/lock"
)

func setHoldsEachName(t *testing.T, s *suite) {
	l, rival := s.a.locker(t, lock.Config{}), s.actor(t, s.b, lock.Config{}, Writer)
	names := expect.Numbered(t.Name(), 8)
	var highest int64
	for _, name := range names {
		highest = max(highest, rival.Cycle(name))
	}
	given := slices.Concat(names[4:], names, names[:2])
	asked := slices.Clone(given)
	h, err := l.LockAll(expect.Patient(t), given...)
	expect.Nil(t, err)
	expect.Equal(t, "the caller's slice is unchanged", slices.Equal(given, asked), true)
	expect.Equal(t, "each name is listed once", slices.Equal(slices.Sorted(slices.Values(h.Names())), names), true)
	WantHigher(t, h.Token(), highest)
	for _, name := range names {
		rival.WantBusy(name)
	}
	rival.Unlock(h)
	for _, name := range names {
		next := rival.TakeFree(name)
		WantHigher(t, next.Token(), h.Token())
		rival.Unlock(next)
	}
}

func setIsAllOrNothing(t *testing.T, s *suite) {
	l, rival := s.a.locker(t, lock.Config{}), s.actor(t, s.b, lock.Config{}, Writer)
	names := expect.Numbered(t.Name(), 3)
	for _, busy := range names {
		h := rival.Take(busy)
		_, err := l.TryLockAll(expect.Patient(t), names...)
		expect.Is(t, err, lock.ErrLocked)
		_, err = l.LockAll(expect.Within(t, moment), names...)
		expect.Is(t, err, context.DeadlineExceeded)
		rival.Unlock(h)
		for _, name := range names {
			rival.WantFreeSoon(name)
		}
	}
}

func oppositeOrders(t *testing.T, s *suite) {
	names, guards := expect.Numbered(t.Name(), 3), make([]Guard, 3)
	var wg sync.WaitGroup
	for i, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0}, {0, 1}, {2, 0}, {1, 2}} {
		l := []Process{s.a, s.b}[i%2].locker(t, lock.Config{})
		var set []string
		for _, n := range order {
			set = append(set, names[n])
		}
		wg.Go(func() {
			for range 3 {
				h, err := l.LockAll(expect.Patient(t), set...)
				if err == nil {
					for _, n := range order {
						err = errors.Join(err, guards[n].Enter(h, Share{}))
					}
					err = errors.Join(err, h.Unlock(expect.Patient(t)))
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func setSharesReads(t *testing.T, s *suite) {
	reader, writer := s.actor(t, s.b, lock.Config{}, Reader), s.actor(t, s.b, lock.Config{}, Writer)
	read, both, written := t.Name()+"read", t.Name()+"both", t.Name()+"written"
	h, err := s.a.locker(t, lock.Config{}).LockSet(expect.Patient(t), lock.Set{Read: []string{read, both, read}, Write: []string{written, both}})
	expect.Nil(t, err)
	expect.Equal(t, "names", len(h.Names()), 3)
	reader.WantFree(read)
	writer.WantBusy(read)
	reader.WantBusy(both)
	reader.WantBusy(written)
	writer.Unlock(h)
	for _, name := range h.Names() {
		WantHigher(t, writer.Cycle(name), h.Token())
	}
}
