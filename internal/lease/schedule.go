package lease

import (
	"container/heap"
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// firingsPerLock bounds how long a burst of alarms keeps the owner's mutex.
const firingsPerLock = 256

// Alarm is an item's place in a Schedule. Embed it in the item.
type Alarm struct {
	at    Instant // zero while unset
	index int     // in the heap
}

func (a *Alarm) alarm() *Alarm { return a }

// Item is a pointer to a struct that embeds Alarm.
type Item interface{ alarm() *Alarm }

// Schedule rings any number of alarms from one goroutine, which does no I/O, so a hung request cannot delay it.
// All methods but Run need the owner's mutex.
type Schedule[T Item] struct {
	mu    sync.Locker
	ring  func(item T, now Instant)
	items alarms[T]
	timer *time.Timer
	armed Instant // when timer fires; zero if it is stopped
}

// NewSchedule returns a schedule that calls ring, with mu held, for each item that is due. ring must not block.
func NewSchedule[T Item](mu sync.Locker, ring func(item T, now Instant)) *Schedule[T] {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &Schedule[T]{mu: mu, ring: ring, timer: timer}
}

// Set moves the item's alarm to at.
func (s *Schedule[T]) Set(item T, at Instant) {
	a := item.alarm()
	if a.at == 0 {
		a.index = len(s.items)
		s.items = append(s.items, slot[T]{math.MaxInt64, a, item})
	}
	// Most alarms are cleared before they ring, so one that moves to a later time keeps its slot until that comes up.
	a.at = at
	if at < s.items[a.index].at {
		s.items[a.index].at = at
		heap.Fix(&s.items, a.index)
		s.arm(at)
	}
}

// Hasten is Set, unless the alarm already rings earlier.
func (s *Schedule[T]) Hasten(item T, at Instant) {
	if a := item.alarm(); a.at == 0 || at < a.at {
		s.Set(item, at)
	}
}

// Clear unsets the item's alarm. The timer is left to fire for nothing, which is cheaper than moving it.
func (s *Schedule[T]) Clear(item T) {
	if a := item.alarm(); a.at != 0 {
		heap.Remove(&s.items, a.index)
		a.at = 0
	}
}

// Items returns the items whose alarm is set, in no order.
func (s *Schedule[T]) Items() []T {
	items := make([]T, len(s.items))
	for i, slot := range s.items {
		items[i] = slot.item
	}
	return items
}

func (s *Schedule[T]) arm(at Instant) {
	if s.armed == 0 || at < s.armed {
		s.armed = at
		s.timer.Reset(at.Sub(Now()))
	}
}

// Run rings alarms until ctx ends.
func (s *Schedule[T]) Run(ctx context.Context) {
	defer s.timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.timer.C:
			s.ringDue()
		}
	}
}

func (s *Schedule[T]) ringDue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := Now()
	for n := 0; n < firingsPerLock && len(s.items) > 0 && s.items[0].at <= now; n++ {
		if first := s.items[0]; first.alarm.at > now {
			s.items[0].at = first.alarm.at
			heap.Fix(&s.items, 0)
		} else {
			s.Clear(first.item)
			s.ring(first.item, now)
		}
	}
	s.armed = 0
	if len(s.items) > 0 {
		s.arm(s.items[0].at)
	}
}

type slot[T Item] struct {
	at    Instant // no later than the alarm's
	alarm *Alarm
	item  T
}

// alarms is a heap.Interface with the earliest slot first.
type alarms[T Item] []slot[T]

func (h *alarms[T]) Len() int           { return len(*h) }
func (h *alarms[T]) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }

func (h *alarms[T]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].alarm.index, s[j].alarm.index = i, j
}

// Push is never called, and Pop returns nothing, because a slot in an interface value would be allocated.
func (h *alarms[T]) Push(any) { panic("lease: Set appends by itself") }

func (h *alarms[T]) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = slot[T]{}, (*h)[:last]
	if cap(*h) > 1024 && last < cap(*h)/4 {
		*h = slices.Clone(*h)
	}
	return nil
}
