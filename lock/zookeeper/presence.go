package zookeeper

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// The parts of the session timeout, as divisors.
const (
	// leasePart is the longest lease. It leaves room for reportPart, beatPart and a slow link.
	leasePart = 2
	// reportPart is how long a follower may keep to itself that it has heard from a client. The leader asks twice in a
	// tick, and a session lasts at least two ticks.
	reportPart = 4
	// beatPart is the time between heartbeats.
	beatPart = 16
	// silencePart is how long a server may be silent before the client tries the next, in time to save its holds.
	silencePart = 6
)

// presence is what a client knows of how long the leader will keep its session.
//
// The leader counts the timeout from when it last heard of the client. A write that commits proves that the session is
// alive, but not that the count has restarted: a follower passes the write on at once, and its news of who is alive only
// when the leader next asks. What the write does prove is that earlier news has arrived, since both take the same link.
type presence struct {
	mu      sync.Mutex
	timeout time.Duration // the least that a server has granted this session
	counted lease.Instant // a write that is sent now proves that the count began no earlier
	heard   lease.Instant // the last answer to a handshake or heartbeat
	beats   []beat        // those that the leader may not know of yet, oldest first
}

type beat struct{ sent, answered lease.Instant }

// greeted records a handshake, which goes to the leader itself.
func (p *presence) greeted(b beat, timeout time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heard == 0 || timeout < p.timeout {
		p.timeout = timeout
	}
	p.counted, p.heard = b.sent, b.answered
}

// answered records a heartbeat.
func (p *presence) answered(b beat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle(b.answered)
	p.beats, p.heard = append(p.beats, b), b.answered
}

func (p *presence) settle(now lease.Instant) {
	for len(p.beats) > 0 && now.Sub(p.beats[0].answered) >= p.timeout/reportPart {
		p.counted, p.beats = max(p.counted, p.beats[0].sent), p.beats[1:]
	}
}

// covers reports whether a write that is sent from now on, and commits, proves that the session will last for length.
func (p *presence) covers(now lease.Instant, length time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle(now)
	return now.Add(length) <= p.counted.Add(p.timeout)
}

// hopeless reports whether the session has long been out of reach. An ensemble that has lost its data never says that a
// session has expired: it hangs up on a client that has seen a later zxid.
func (p *presence) hopeless(now lease.Instant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.Sub(p.heard) > 2*p.timeout
}

// part returns a part of the session timeout.
func (p *presence) part(divisor time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.timeout / divisor
}
