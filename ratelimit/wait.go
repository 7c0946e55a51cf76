package ratelimit

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
)

// longestSleep is how late a waiter may notice a Reset.
const longestSleep = 5 * time.Second

// Wait is WaitN for one permit.
func (l *Limiter) Wait(ctx context.Context, key string) error { return l.WaitN(ctx, key, 1) }

// WaitN takes n permits for key as soon as there are that many, or returns the context's error. More than the burst is
// ErrExceedsBurst at once. Nothing is reserved, so a waiter that gives up costs the others nothing.
//
// The waiters of one Limiter and key stand in line, and only the first asks Redis. There is no order between processes,
// and Allow does not queue.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) error {
	if err := l.checkPermits(n); err != nil {
		return err
	}
	if err := l.checkCall(ctx, key); err != nil {
		return err
	}
	w := &waiter{key: key, permits: n, called: make(chan bool, 1)}
	for ask := !l.lines.exists(key); ; ask = true {
		var pause time.Duration
		if ask {
			d, err := l.decide(ctx, key, opTake, n)
			if err != nil || d.Allowed {
				l.lines.leave(w, d.Remaining)
				return err
			}
			if pause = min(d.RetryAfter, longestSleep); d.Local {
				pause = min(pause, localRecheck)
			}
		}
		if err := l.await(ctx, w, pause); err != nil {
			l.lines.leave(w, 0)
			return err
		}
	}
}

// await returns when w should ask again: after the pause if it is first in line, or else when it is called.
func (l *Limiter) await(ctx context.Context, w *waiter, pause time.Duration) error {
	var elapsed <-chan time.Time
	if w.first = w.first || l.lines.join(w); w.first {
		elapsed = time.After(pause)
	}
	select {
	case <-elapsed:
	case w.first = <-w.called:
		w.served = true
	case <-ctx.Done():
		return ctx.Err()
	case <-l.engine.life.Done():
		return redlatch.ErrClosed
	}
	return nil
}

type waiter struct {
	key     string
	permits int
	// called gets true when the waiter has become the first, or false when it is let out of the line to ask at once.
	called        chan bool
	first, served bool          // only the waiter uses these; served says that it has been called before
	place         *list.Element // guarded by lines.mu; nil outside the line
}

// lines has the waiters of each key that has any.
type lines struct {
	mu    sync.Mutex
	byKey map[string]*list.List
}

func (s *lines) exists(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byKey[key] != nil
}

// join puts w in line, and returns whether it is the first. One that was let out in vain gets a place at the front.
func (s *lines) join(w *waiter) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := s.byKey[w.key]
	if line == nil {
		if s.byKey == nil {
			s.byKey = map[string]*list.List{}
		}
		line = list.New()
		s.byKey[w.key] = line
	}
	if w.served && line.Len() > 0 {
		w.place = line.InsertAfter(w, line.Front())
	} else {
		w.place = line.PushBack(w)
	}
	return line.Len() == 1
}

// leave takes w out of its line. If it was the first, those for whom the spare permits are enough may ask together, so that
// a line moves faster than one waiter a round trip, and the next becomes the first.
func (s *lines) leave(w *waiter, spare int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.place == nil {
		return
	}
	line := s.byKey[w.key]
	calling := line.Front() == w.place
	line.Remove(w.place)
	for calling && line.Len() > 0 {
		next, _ := line.Front().Value.(*waiter)
		spare -= next.permits
		if calling = spare >= 0; calling {
			line.Remove(next.place)
			next.place = nil
		}
		next.called <- !calling
	}
	if line.Len() == 0 {
		if delete(s.byKey, w.key); len(s.byKey) == 0 {
			s.byKey = nil // a map never shrinks
		}
	}
}
