package cache

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

// The roster is polled, at intervals that grow, in case an acknowledgement is lost or cannot be heard.
const firstPoll, firstPollIfSubscribed, lastPoll = time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond

// announcer tells the members of changes, and finds out when all have applied them. Changes that queue up go as one message.
type announcer struct {
	*roster
	life    *lifetime
	batcher *batch.Batcher[*announcement]

	subscribed atomic.Bool

	mu       sync.Mutex       // guards the rest
	applied  map[string]int64 // by member
	rounds   []*round         // oldest first
	watching bool             // watch is running
}

// announcement is a change on its way to the roster.
type announcement struct {
	text  string
	round *round
	err   error
	sent  chan struct{} // closed when round or err is set
	ctx   context.Context
}

// round is the wait for the members that were listed when a message went out.
type round struct {
	roll
	since lease.Instant
	over  chan struct{}
}

func newAnnouncer(r *roster, life *lifetime) *announcer {
	a := &announcer{roster: r, life: life, applied: map[string]int64{}}
	var keys keyspace.Keys
	for shard := range keys {
		keys[shard] = r.keys.Roster
	}
	a.batcher = batch.New(r.client, keys, a.encode)
	return a
}

// tell returns once the message is out, with a channel that is closed when no member can serve what it voids.
func (a *announcer) tell(ctx context.Context, c change) (<-chan struct{}, error) {
	item := &announcement{text: c.text(), sent: make(chan struct{}), ctx: ctx}
	a.batcher.Add(item, 0, batch.Urgent, 1+len(item.text)/bytesPerWeight)
	select {
	case <-item.sent:
		if item.err != nil {
			return nil, item.err
		}
		return item.round.over, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *announcer) encode(groups []batch.Group[*announcement]) (*script.Call, func()) {
	items := slices.DeleteFunc(slices.Clone(groups[0].Items), func(item *announcement) bool { return item.ctx.Err() != nil })
	if len(items) == 0 {
		return nil, nil
	}
	var changes strings.Builder
	for _, item := range items {
		changes.WriteString(item.text)
	}
	learnsBy := byPolling
	if a.subscribed.Load() {
		learnsBy = bySubscription
	}
	call := a.announce(changes.String(), learnsBy)
	return call, func() {
		result, err := a.read(call)
		r := &round{roll: result, since: lease.Now(), over: make(chan struct{})}
		if err == nil {
			a.begin(r)
		}
		for _, item := range items {
			item.round, item.err = r, err
			close(item.sent)
		}
	}
}

func (a *announcer) begin(r *round) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rounds = append(a.rounds, r)
	if a.review(); len(a.rounds) > 0 && !a.watching {
		a.watching = a.client.Go(a.watch)
	}
	if len(a.applied) > 2*len(r.members)+16 { // most have left; a poll brings back what is still needed
		clear(a.applied)
	}
}

// Message takes an acknowledgement: <sequence><member>.
func (a *announcer) Message(payload string) {
	if len(payload) != timeDigits+idLength {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	id := payload[timeDigits:]
	a.applied[id] = max(a.applied[id], parseTime(payload[:timeDigits]))
	a.review()
}

// Subscribed says whether acknowledgements can be heard.
func (a *announcer) Subscribed(live bool) { a.subscribed.Store(live) }

// review ends the rounds that wait for nobody, in order. A member's later leases need no waiting for, as it cannot use them
// before it has applied the message.
func (a *announcer) review() {
	for now := lease.Now(); len(a.rounds) > 0; a.rounds[0], a.rounds = nil, a.rounds[1:] {
		r := a.rounds[0]
		for len(r.members) > 0 && (a.applied[r.members[0].id] >= r.sequence || r.members[0].leaseEnd < now) {
			r.members = r.members[1:]
		}
		if len(r.members) > 0 || now < r.unknownUntil {
			return
		}
		close(r.over)
	}
}

// watch ends rounds that no message ends, for as long as there are any. A poll that hangs holds up no lease's end for long.
func (a *announcer) watch(ctx context.Context) {
	for {
		wait, ok := a.untilPoll()
		if !ok || !sleep(ctx, wait) {
			return
		}
		a.mu.Lock()
		a.review()
		due, sent := len(a.rounds) > 0 && lease.Now().Sub(a.rounds[0].since) >= wait, lease.Now()
		a.mu.Unlock()
		if due {
			a.poll(ctx, sent)
		}
	}
}

// untilPoll returns false if there is no round left to watch.
func (a *announcer) untilPoll() (time.Duration, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.watching = len(a.rounds) > 0; !a.watching {
		return 0, false
	}
	first := firstPoll
	if a.subscribed.Load() {
		first = firstPollIfSubscribed
	}
	return min(max(first, lease.Now().Sub(a.rounds[0].since)/2), lastPoll), true
}

func (a *announcer) poll(ctx context.Context, sent lease.Instant) {
	ctx, cancel := context.WithTimeout(ctx, longestLease/2)
	defer cancel()
	call := a.announce("", byPolling)
	if a.client.Run(ctx, call) != nil {
		return
	}
	result, err := a.read(call)
	if err != nil || result.unknownUntil != 0 { // whoever is missing may have been forgotten
		return
	}
	applied := make(map[string]int64, len(result.members))
	for _, m := range result.members {
		applied[m.id] = m.applied
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.rounds {
		if r.since < sent {
			r.members = slices.DeleteFunc(r.members, func(m enrolled) bool {
				sequence, listed := applied[m.id]
				return !listed || sequence >= r.sequence
			})
		}
	}
	a.review()
}
