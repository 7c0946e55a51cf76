package zookeeper

import (
	"context"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

// A session's requests are answered in order, so these bound what a renewal has ahead of it.
const (
	// askers is how many claims that hold nothing may have a request in flight.
	askers = 64
	// leavers is how many may be leaving. Thousands that took their two steps together would all finish last, and Close
	// would see no progress.
	leavers = 64
)

// store is the lockstore.Store of one Client. A claim with work to do has a goroutine, which does one thing at a time.
type store struct {
	*settings
	client       *core.Client
	maxLease     time.Duration
	lastSequence int64
	slots        chan struct{} // has a value for each asker
	exits        chan struct{} // and for each leaver

	mu        sync.Mutex // guards the rest, and each place's errands
	places    map[lockstore.Claim]*place
	newest    map[string]*place // by name, the last claim that has yet to join the queue
	session   *session
	noSession error         // why session is nil
	published chan struct{} // closed when those two are set again
}

// errands is what a place has to do.
type errands struct {
	due   int // calls of Next
	busy  bool
	alarm *time.Timer
}

func newStore(client *core.Client, settings *settings) *store {
	return &store{
		settings: settings, client: client, lastSequence: lastSequence,
		slots: make(chan struct{}, askers), exits: make(chan struct{}, leavers),
		places: map[lockstore.Claim]*place{}, newest: map[string]*place{}, published: make(chan struct{}),
	}
}

func (s *store) Traits() lockstore.Traits {
	return lockstore.Traits{
		Name: "ZooKeeper", Readers: true, Fair: true,
		DefaultLease: s.maxLease, MaxLease: s.maxLease, MaxLeaseName: "half the session timeout that ZooKeeper granted",
	}
}

func (s *store) Start() {}

func (s *store) Queue(claim lockstore.Claim, _ batch.Priority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.places[claim]
	if p == nil {
		p = &place{store: s, claim: claim, name: claim.Name(), joined: make(chan struct{})}
		if ahead := s.newest[p.name]; ahead != nil {
			p.after = ahead.joined
		}
		s.places[claim], s.newest[p.name] = p, p
	}
	p.due++
	s.employ(p)
}

// employ gives p a goroutine, unless it has one. It needs the mutex.
func (s *store) employ(p *place) {
	if !p.busy {
		p.busy = s.client.Go(func(ctx context.Context) { s.serve(ctx, p) })
	}
}

func (s *store) serve(ctx context.Context, p *place) {
	if p.after != nil { // claims of one name join the queue in the order in which they came
		<-p.after
	}
	for {
		due, lapsed := s.nextErrand(p)
		switch {
		case due:
			s.ask(ctx, p)
			s.letNextJoin(p)
		case lapsed && ctx.Err() == nil:
			p.lapse()
		default:
			return
		}
	}
}

// nextErrand says what p has to do now. If that is nothing, it sets p's alarm, or forgets p if it has nothing in ZooKeeper.
func (s *store) nextErrand(p *place) (due, lapsed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := p.lapsesAt.Sub(lease.Now())
	switch {
	case p.due > 0:
		p.due--
		return true, false
	case p.session == nil:
		delete(s.places, p.claim)
		if p.alarm != nil {
			p.alarm.Stop()
		}
	case left <= 0:
		return false, true
	case p.alarm == nil:
		p.alarm = time.AfterFunc(left, func() { s.ring(p) })
	default:
		p.alarm.Reset(left)
	}
	p.busy = false
	return false, false
}

func (s *store) ring(p *place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.places[p.claim] == p {
		s.employ(p)
	}
}

// ask carries out the claim's next operation. It waits for a slot first, since a lease counts from Next.
func (s *store) ask(ctx context.Context, p *place) {
	if !p.granted {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
		case <-ctx.Done():
			return
		}
	}
	if op, due := p.claim.Next(); due {
		p.claim.Answer(op, p.perform(op, lease.Now()))
	}
}

// letNextJoin is called once p has joined the queue, or failed to. Later calls do nothing.
func (s *store) letNextJoin(p *place) {
	if p.joined == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(p.joined)
	p.joined, p.after = nil, nil
	if s.newest[p.name] == p {
		delete(s.newest, p.name)
	}
}
