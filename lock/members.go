package lock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/script"
)

// MaxServers is the most servers that a quorum may have.
const MaxServers = 15

// introductions is how long NewQuorum waits for the other servers once a majority has answered.
const introductions = 500 * time.Millisecond

// identify replies with the run_id of the server that has KEYS[1], or nothing if INFO is denied. It only reads.
var identify = script.New(`
local info = allowed('INFO', 'server') and redis.pcall('INFO', 'server')
return {type(info) == 'string' and match(info, 'run_id:(%x+)') or ''}`)

// member is one server of a quorum.
type member struct {
	*tables
	position  int          // among the clients given to NewQuorum
	address   string       // the same in every process, as a rule
	admitted  atomic.Bool  // it is known to be no other member
	nextProbe atomic.Int64 // a lease.Instant
}

// NewQuorum returns a Locker whose locks are held on a majority of independent servers, one for each client: the Redlock
// algorithm. It works on while any minority of them are down, stalled or have lost their data.
//
// It asks each server who it is, and refuses the same one twice. A server that does not answer now is used once it has. The
// clients stay the caller's to close. A quorum has no Fair, Semaphore or Export.
func NewQuorum(ctx context.Context, clients []*redlatch.Client, config Config) (*Locker, error) {
	if len(clients) < 3 || len(clients) > MaxServers {
		return nil, fmt.Errorf("lock: a quorum has %d servers; use 3 to %d, and best an odd number", len(clients), MaxServers)
	}
	q := &quorum{}
	for i, client := range clients {
		t, err := tablesOf(client)
		if err != nil {
			return nil, err
		}
		m := &member{tables: t, position: i, address: t.client.Settings().Address()}
		for _, other := range q.members {
			if other.tables == t || other.address == m.address && m.address != "" {
				return nil, sameServer(other, m)
			}
		}
		q.members = append(q.members, m)
	}
	slices.SortStableFunc(q.members, func(a, b *member) int { return strings.Compare(a.address, b.address) })

	maxLease, engines := clients[0].MaxLease(), make([]*engine, len(clients))
	for i, m := range q.members {
		maxLease, engines[i] = min(maxLease, m.client.Settings().MaxLease), m.engine
	}
	can := tableAbilities(maxLease)
	can.Name, can.Fair, can.single = "a quorum", false, false
	l, err := newLocker(engines, can, config)
	if err != nil {
		return nil, err
	}
	l.quorum, q.hopeless = q, min(l.terms.lease/4, time.Second)
	if err := q.introduce(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

func sameServer(a, b *member) error {
	return fmt.Errorf("lock: servers %d and %d of the quorum are the same server; give independent ones",
		min(a.position, b.position)+1, max(a.position, b.position)+1)
}

// introduce waits for each server's first answer or failure, but not long once it has a majority.
func (q *quorum) introduce(ctx context.Context) (err error) {
	type outcome struct{ unreachable, refused error }
	outcomes, identities := make(chan outcome, len(q.members)), map[string]*member{}
	abandoned, abandon := context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			abandon()
		}
	}()
	for _, m := range q.members {
		report := func(unreachable, refused error) { outcomes <- outcome{unreachable, refused} }
		if !m.client.Go(func(ctx context.Context) { q.admit(ctx, abandoned, m, identities, report) }) {
			return redlatch.ErrClosed
		}
	}

	var b ballot
	for limit, left := time.After(patience), len(q.members); left > 0 && b.failed <= q.slack(); left-- {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-limit:
			left = 0
		case o := <-outcomes:
			if o.refused != nil {
				return o.refused
			}
			if b.count(0, o.unreachable); o.unreachable == nil && b.granted == q.majority() {
				limit = time.After(introductions)
			}
		}
	}
	if b.granted < q.majority() {
		return q.unavailable(b)
	}
	return nil
}

// admit asks a server who it is until it answers, and reports the first outcome.
func (q *quorum) admit(ctx, abandoned context.Context, m *member, identities map[string]*member, report func(unreachable, refused error)) {
	for pause := (backoff.Pause{First: 20 * time.Millisecond, Longest: 250 * time.Millisecond}); abandoned.Err() == nil; {
		call := identify.Call(m.keys[:1], 0)
		reply, err := callScript(ctx, m.client, call, onlyReads)
		if err != nil {
			report(err, nil)
			if report = func(_, _ error) {}; !pause.Wait(ctx) {
				return
			}
			continue
		}

		q.mu.Lock()
		first := cmp.Or(identities[reply[0]], m)
		if reply[0] != "" {
			identities[reply[0]] = first
		}
		q.mu.Unlock()
		if first != m {
			err = sameServer(first, m)
			m.client.WarnOnce(err.Error() + "; only one of them is used")
		}
		m.admitted.Store(err == nil)
		report(nil, err)
		return
	}
}
