package redisson

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

// acquireWindow is how much longer than the last round trip an acquire may take to reach Redis.
const acquireWindow = time.Second

// clock is what the last reply told of one server's clock.
type clock struct {
	mu        sync.Mutex
	offset    time.Duration // its clock less ours, too high by at most roundTrip
	roundTrip time.Duration
	known     bool
}

func (c *clock) read(stamp int64, sent lease.Instant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset, c.roundTrip, c.known = time.Duration(stamp)*time.Microsecond-time.Duration(sent), lease.Now().Sub(sent), true
}

// deadline returns the server's time after which it is to refuse an acquire, and an instant by which that has come.
// Before any reply both are zero, so that the first acquire is refused and brings a reading.
func (c *clock) deadline(sent lease.Instant) (stamp int64, over lease.Instant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.known {
		return 0, 0
	}
	return (time.Duration(sent) + c.offset + acquireWindow).Microseconds(), sent.Add(acquireWindow + c.roundTrip)
}

// strays are acquires that got no reply and may yet arrive in time. The layout has no place to note that their claim is
// over, so if it is released meanwhile, it is released again when their time is up.
type strays struct {
	send func(*request)

	mu     sync.Mutex
	claims map[lockstore.Claim]*stray
}

type stray struct {
	acquires int
	released bool
}

func (s *strays) note(r *request, over lease.Instant) {
	left := over.Sub(lease.Now())
	if left < 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.claims[r.claim]
	if entry == nil {
		entry = &stray{}
		s.claims[r.claim] = entry
	}
	entry.acquires++
	time.AfterFunc(left, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if entry.acquires--; entry.acquires == 0 {
			delete(s.claims, r.claim)
		}
		if entry.released {
			s.send(&request{name: r.name, op: lockstore.Op{Action: lockstore.Release, ID: r.op.ID}, priority: batch.Urgent})
		}
	})
}

func (s *strays) releasing(c lockstore.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.claims[c]; entry != nil {
		entry.released = true
	}
}
