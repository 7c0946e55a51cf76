package cache

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

const (
	// messageLag is how long an announcement may trail a reply that knows of it, before it counts as lost.
	messageLag = 200 * time.Millisecond
	retryBeat  = 100 * time.Millisecond
	// joinWait is how long a new cache's first reads wait for it to become a member, so that their values stay in memory.
	joinWait = 100 * time.Millisecond
)

// tier is a local[V] without its V.
type tier interface {
	serveUntil(end lease.Instant)
	forget(c change)
}

// member earns a process the right to serve from memory. Each beat brings a lease and the roster's sequence, and the lease
// is used only once every announcement up to that sequence is applied. So a sender that has seen this member's lease end,
// or has its acknowledgement, knows that it serves nothing older.
type member struct {
	*roster
	tier tier
	life *lifetime
	// staleness, if set, is the length of leases that the roster does not record, so that nobody waits for them.
	staleness time.Duration

	nudge  chan struct{} // asks for a beat
	owing  chan struct{} // says that senders has grown
	joined chan struct{} // closed once the first attempt to join is over, or is taking long
	join   func()
	// leaseEnd is that of the last confirmed beat. Only run uses it.
	leaseEnd int64

	mu         sync.Mutex // guards the rest
	subscribed bool
	born       string // of the roster; empty before the first beat
	applied    int64
	pending    pendingTerm     // zero if there is none
	senders    map[string]bool // who wait for an acknowledgement
}

// pendingTerm is a lease that waits for announcements.
type pendingTerm struct {
	sequence int64
	term     lease.Term
	since    lease.Instant
}

func newMember(r *roster, t tier, life *lifetime, staleness time.Duration) *member {
	m := &member{roster: r, tier: t, life: life, staleness: staleness, senders: map[string]bool{}}
	m.nudge, m.owing, m.joined = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	m.join = sync.OnceFunc(func() { close(m.joined) })
	return m
}

func (m *member) setSubscribed(live bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribed = live
	signal(m.nudge)
}

// hear applies an announcement: <born><previous sequence><sequence><sender><how it learns of acknowledgements><changes>.
func (m *member) hear(message string) {
	const changesAt = 2*timeDigits + idLength + 1
	if len(message) < timeDigits+changesAt {
		return // the next beat finds the gap
	}
	born, message := message[:timeDigits], message[timeDigits:]
	previous, sequence := parseTime(message[:timeDigits]), parseTime(message[timeDigits:2*timeDigits])
	sender, learnsBy := message[2*timeDigits:changesAt-1], message[changesAt-1:changesAt]

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case born != m.born && m.born != "": // of another database, or of a new roster, in which the next beat finds a gap
		return
	case sequence <= m.applied:
	case previous != m.applied:
		m.tier.forget(change{all: true})
	case sender != m.id: // a sender forgets before it announces
		m.tier.forget(parseChange(message[changesAt:]))
	}
	m.advance(sequence)
	switch {
	case sender == m.id || m.staleness != 0:
	case learnsBy == byPolling:
		signal(m.nudge)
	default:
		m.senders[sender] = true
		signal(m.owing)
	}
}

// acknowledge tells senders what has been applied, until ctx ends. If that is lost, they read it from the next beat.
func (m *member) acknowledge(ctx context.Context) {
	settings := m.client.Settings()
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.owing:
		}
		pipe := settings.Redis.Pipeline()
		m.mu.Lock()
		message := formatTime(m.applied) + m.id
		for sender := range m.senders {
			pipe.Publish(ctx, settings.Keys.Inbox(sender), message)
		}
		clear(m.senders)
		m.mu.Unlock()
		if _, err := pipe.Exec(ctx); err != nil {
			signal(m.nudge)
		}
	}
}

// advance notes that all announcements up to sequence are applied, and takes up a lease that waited for them.
func (m *member) advance(sequence int64) {
	m.applied = max(m.applied, sequence)
	if m.pending.sequence != 0 && m.applied >= m.pending.sequence {
		m.tier.serveUntil(m.pending.term.TrustedUntil())
		m.pending = pendingTerm{}
	}
}

// run beats until the client closes. Without a subscription the member leaves, or each sender would wait for a beat.
func (m *member) run() {
	defer time.AfterFunc(joinWait, m.join).Stop()
	defer m.join()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for enrolled := false; ; {
		select {
		case <-m.life.open.Done():
		case <-m.nudge:
		case <-timer.C:
		}
		closed := m.life.closed()
		m.mu.Lock()
		wanted := m.subscribed && !closed
		m.mu.Unlock()

		if wanted {
			timer.Reset(m.renew(!enrolled))
		} else if enrolled {
			m.leave(closed)
		}
		if enrolled = wanted; closed {
			return
		}
		m.join()
	}
}

// renew returns when to beat again. One that has just subscribed need not hope for the messages that it has missed.
func (m *member) renew(first bool) time.Duration {
	term, mode := lease.Term{Sent: lease.Now(), Length: cmp.Or(m.staleness, m.lease)}, "renew"
	if m.staleness != 0 {
		mode = "look"
	}
	result, err := m.beat(mode, "")
	if err != nil {
		return retryBeat
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	sequence, now := result.sequence, lease.Now()
	m.born, m.leaseEnd = result.born, result.leaseEnd
	overdue := m.pending.sequence != 0 && now.Sub(m.pending.since) >= messageLag
	if m.pending.sequence == 0 || overdue {
		m.pending = pendingTerm{sequence, term, now}
	}
	if sequence > m.applied && (first || overdue || m.applied == 0) {
		m.tier.forget(change{all: true})
		m.advance(sequence)
		return 0 // so that the roster shows it
	}
	if m.advance(m.applied); m.pending.sequence != 0 {
		return messageLag
	}
	return min(term.RenewAt().Sub(now), longestLease)
}

// leave is not tried again if it fails: the lease then runs out. Unless it is for good it names that lease, because the
// request may arrive after the member has come back.
func (m *member) leave(forGood bool) {
	m.mu.Lock()
	m.pending = pendingTerm{}
	m.tier.serveUntil(0)
	m.mu.Unlock()
	which := formatTime(m.leaseEnd)
	if forGood {
		which = ""
	}
	if m.staleness == 0 {
		_, _ = m.beat("leave", which)
	}
}

// beat records what has been applied.
func (m *member) beat(mode, which string) (roll, error) {
	m.mu.Lock()
	applied := m.applied
	m.mu.Unlock()

	call := m.call(beatScript, 4).Ref(&m.id).Text(formatTime(applied)).Text(mode).Text(which)
	ctx, cancel := context.WithTimeout(m.life.lingering, longestLease/2)
	defer cancel()
	if err := m.client.Run(ctx, call); err != nil {
		return roll{}, err
	}
	return m.read(call)
}

func (m *member) awaitJoin(ctx context.Context) {
	select {
	case <-m.joined: // spares a select on two channels
	default:
		select {
		case <-m.joined:
		case <-ctx.Done():
		}
	}
}
