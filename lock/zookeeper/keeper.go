package zookeeper

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/lease"
)

// sessionPatience is how long an acquire waits for a new session, and Close for acquires and leases to end.
const sessionPatience = time.Second

// open starts the first session, and the goroutine that replaces and at last closes it.
func (s *store) open(ctx context.Context) error {
	var first *session
	opened := make(chan error)
	go func() {
		var err error
		first, err = openSession(ctx, s.settings, s.wakeAll)
		select {
		case opened <- err:
		case <-ctx.Done(): // the driver can take a second to stop, and Open does not wait for that
			if err == nil {
				first.close()
			}
		}
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-opened:
		if err != nil {
			return err
		}
	}

	s.maxLease = first.presence.part(leasePart)
	if granted := first.presence.part(1); granted != s.SessionTimeout.Truncate(time.Millisecond) {
		s.Logger.Warn("redlatch: ZooKeeper granted another session timeout", "asked", s.SessionTimeout, "granted", granted)
	}
	s.publish(first, nil)
	s.client.Go(func(ctx context.Context) {
		for current := first; current != nil; current = s.reopen(ctx) {
			s.keep(ctx, current)
		}
	})
	return nil
}

// keep sees a session to its end, or the client's.
func (s *store) keep(ctx context.Context, current *session) {
	s.client.Go(func(context.Context) { current.beat() })
	select {
	case <-current.link.ctx.Done():
		s.Logger.Warn("redlatch: the ZooKeeper session has expired; its holds are lost, and its waiters queue again", "root", s.Root)
		s.wakeAll()
		if s.client.Go(func(context.Context) { current.close() }) { // the next session need not wait for that
			return
		}
	case <-ctx.Done():
		// Closing the session frees its locks at once, and work that still runs was told that it has until its lease ends.
		if kept := s.longestKept(); kept > sessionPatience || !s.quiesce() {
			current.link.cut()
		} else {
			time.Sleep(kept)
		}
	}
	current.close()
}

// reopen returns a new session, or nil if ctx ends first.
func (s *store) reopen(ctx context.Context) *session {
	for pause := (backoff.Pause{First: 100 * time.Millisecond, Longest: time.Second}); ; {
		next, err := openSession(ctx, s.settings, s.wakeAll)
		if ctx.Err() == nil || err == nil {
			s.publish(next, err)
		}
		if err == nil || !pause.Wait(ctx) {
			return next
		}
	}
}

// publish tells the acquires how the latest attempt at a session went.
func (s *store) publish(next *session, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session, s.noSession = next, err
	close(s.published)
	s.published = make(chan struct{})
}

// current returns the live session.
func (s *store) current() (*session, error) {
	for waited := false; ; waited = true {
		s.mu.Lock()
		live, err, published := s.session, s.noSession, s.published
		s.mu.Unlock()
		switch {
		case err != nil:
			return nil, err
		case !live.over():
			return live, nil
		case waited:
			return nil, errExpired
		}
		select {
		case <-published:
		case <-time.After(sessionPatience):
		case <-s.client.Done():
		}
	}
}

// quiesce takes every slot, and reports whether it got them in time. The driver's CreateContainer races with its Close.
func (s *store) quiesce() bool {
	limit := time.After(sessionPatience)
	for range cap(s.slots) {
		select {
		case s.slots <- struct{}{}:
		case <-limit:
			return false
		}
	}
	return true
}

func (s *store) allPlaces() []*place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.places))
}

// longestKept returns how long the last promise to a holder has left.
func (s *store) longestKept() (left time.Duration) {
	for _, p := range s.allPlaces() {
		left = max(left, lease.Instant(p.keptUntil.Load()).Sub(lease.Now()))
	}
	return left
}

func (s *store) wakeAll() {
	for _, p := range s.allPlaces() {
		p.claim.Wake()
	}
}
