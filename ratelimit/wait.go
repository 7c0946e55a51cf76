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
// The waiters of one Limiter and key stand in line, and only the first polls Redis. There is no order between processes,
// and Allow does not queue.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) error {
	if err := l.checkPermits(n); err != nil {
		return err
	}
	if err := l.checkCall(ctx, key); err != nil {
		return err
	}
	w := &waiter{key: key, permits: n, called: make(chan struct{}, 1)}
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

// await returns when w should ask again: after the pause if it leads its line, or else when it is called.
func (l *Limiter) await(ctx context.Context, w *waiter, pause time.Duration) error {
	var elapsed <-chan time.Time
	if l.lines.stand(w) {
		elapsed = time.After(pause)
	}
	select {
	case <-elapsed:
	case <-w.called:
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
	called  chan struct{}

	// lines.mu guards these.
	place  *list.Element // nil until it has to wait
	asking bool          // it is its turn
}

// line is the waiters of one key. It is the turn of at least one, and nobody is called until all of those are done.
type line struct {
	waiters list.List
	asking  int
}

// lines has a line for each key that has waiters.
type lines struct {
	mu    sync.Mutex
	byKey map[string]*line
}

func (s *lines) exists(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byKey[key] != nil
}

// stand puts w in line, or keeps its place after a denial. It returns whether w is the first, and the only one to ask.
func (s *lines) stand(w *waiter) (leads bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey = map[string]*line{}
	}
	l := s.byKey[w.key]
	if l == nil {
		l, w.asking = &line{asking: 1}, true
		s.byKey[w.key] = l
	}
	if w.place == nil {
		w.place = l.waiters.PushBack(w)
	}
	if w.asking && l.asking == 1 && l.waiters.Front() == w.place {
		return true
	}
	l.endTurn(w, 0)
	return false
}

// leave takes w out of its line, if it is in one. spare is the permits that it has seen left.
func (s *lines) leave(w *waiter, spare int) {
	if w.place == nil { // which only w's own goroutine sets
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.byKey[w.key]
	l.waiters.Remove(w.place)
	l.endTurn(w, spare)
	if l.waiters.Len() == 0 {
		if delete(s.byKey, w.key); len(s.byKey) == 0 {
			s.byKey = nil // a map never shrinks
		}
	}
}

// endTurn ends w's turn, if it has one. After the last turn it calls the first waiter, and with it all for whom the spare
// permits are enough, so that a line moves faster than one waiter a round trip.
func (l *line) endTurn(w *waiter, spare int) {
	if !w.asking {
		return
	}
	w.asking = false
	if l.asking--; l.asking > 0 {
		return
	}
	for place := l.waiters.Front(); place != nil; place = place.Next() {
		next, _ := place.Value.(*waiter)
		if spare -= next.permits; spare < 0 && l.asking > 0 {
			return
		}
		next.asking, l.asking = true, l.asking+1
		next.called <- struct{}{}
	}
}
