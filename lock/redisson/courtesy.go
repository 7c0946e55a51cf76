package redisson

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// standBack and a round trip is the head start that other processes get after a release.
	standBack, longestStandBack = 3 * time.Millisecond, 50 * time.Millisecond
	// turnLength is how long after that a client may take the lock again at once.
	turnLength = 20 * time.Millisecond
)

// courtesy keeps a client from taking a lock again and again while others wait. The layout has no queue, and a waiter must
// first hear of a release and then ask, so it would always come second.
type courtesy struct {
	send func(*request)

	mu    sync.Mutex
	turns map[string]*turn // by name, only while a release is on its way or a turn lasts
}

type turn struct {
	releasing    bool
	held         []*request // until that release has an outcome
	begins, ends lease.Instant
}

func (c *courtesy) releasing(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.turns[name]; t != nil {
		t.releasing = true
	} else {
		c.turns[name] = &turn{releasing: true}
	}
}

// holdBack reports whether an acquire has to wait. If so, it is sent later.
func (c *courtesy) holdBack(r *request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch t := c.turns[r.name]; {
	case t == nil:
		return false
	case t.releasing:
		t.held = append(t.held, r)
	case lease.Now() < t.begins:
		c.sendAt(t.begins, r)
	default:
		return false
	}
	return true
}

// released takes the outcome of a release, and whether another process has heard it.
func (c *courtesy) released(name string, heard bool, roundTrip time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, now := c.turns[name], lease.Now()
	if t == nil {
		return
	}
	if heard && now >= t.ends {
		t.begins = now.Add(min(standBack+roundTrip, longestStandBack))
		t.ends = t.begins.Add(turnLength)
		time.AfterFunc(t.ends.Sub(now), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.dropIfOver(name)
		})
	}
	for _, r := range t.held {
		c.sendAt(t.begins, r)
	}
	t.releasing, t.held = false, nil
	c.dropIfOver(name)
}

func (c *courtesy) dropIfOver(name string) {
	if t := c.turns[name]; t != nil && !t.releasing && lease.Now() >= t.ends {
		delete(c.turns, name)
	}
}

func (c *courtesy) sendAt(at lease.Instant, r *request) {
	if left := at.Sub(lease.Now()); left > 0 {
		time.AfterFunc(left, func() { c.send(r) })
	} else {
		c.send(r)
	}
}
