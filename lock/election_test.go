package lock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) election(name string) *lock.Election {
	return expect.Must(lock.NewElection(p.client, name, lock.ElectionConfig{Lease: p.client.MaxLease()}))
}

// win campaigns, and returns the hold and what observers should see.
func (p *peer) win(name, value string) (*lock.Hold, lock.Leader) {
	hold := expect.Must(p.election(name).Campaign(expect.Patient(p.t), value))
	return hold, lock.Leader{Value: value, Token: hold.Token()}
}

// sightings is a loop over Observe in the background.
type sightings struct {
	t       *testing.T
	leaders chan lock.Leader
	failure chan error
}

func observe(ctx context.Context, t *testing.T, e *lock.Election) sightings {
	s := sightings{t, make(chan lock.Leader, 100), make(chan error, 1)}
	go func() {
		for leader, err := range e.Observe(ctx) {
			if err != nil {
				s.failure <- err
			} else {
				s.leaders <- leader
			}
		}
	}()
	return s
}

func (s sightings) want(leader lock.Leader) {
	s.t.Helper()
	expect.Equal(s.t, "the next leader", expect.Event(s.t, s.leaders), leader)
}

// wantAfterAnyGap allows a time with no leader first.
func (s sightings) wantAfterAnyGap(leader lock.Leader) {
	s.t.Helper()
	if next := expect.Event(s.t, s.leaders); next != leader {
		expect.Equal(s.t, "the next leader", next, lock.Leader{})
		s.want(leader)
	}
}

func leadersSucceedEachOther(t *testing.T, a, b *peer, name string) {
	t.Helper()
	ctx, stop := context.WithCancel(expect.Patient(t))
	defer stop()
	e := b.election(name)
	expect.Is(t, errorOf(e.Leader(ctx)), lock.ErrNoLeader)
	seen := observe(ctx, t, e)
	seen.want(lock.Leader{})
	hold, first := a.win(name, "http://10.0.0.1:80/ 主")
	seen.want(first)
	expect.Equal(t, "the leader", expect.Must(e.Leader(ctx)), first)

	values, winners := []string{"second", "", "fourth"}, make(chan outcome, 3)
	for i, value := range values {
		candidate := []*peer{a, b, a}[i].election(name)
		go func() {
			hold, err := candidate.Campaign(ctx, value)
			winners <- outcome{hold, err}
		}()
		b.awaitWaiters(name, i+1)
	}
	for _, value := range values {
		a.unlock(hold)
		hold = granted(t, winners)
		seen.wantAfterAnyGap(lock.Leader{Value: value, Token: hold.Token()})
	}
	a.unlock(hold)
	seen.want(lock.Leader{})
	stop()
	expect.Is(t, expect.Event(t, seen.failure), context.Canceled)
}

func TestElectionOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a, b := clusterPeer(t, cluster, long).fresh(), clusterPeer(t, cluster, long)
	lock.RelyOnHints(b.client)
	leadersSucceedEachOther(t, a, b, "}a{b}")
}

func TestObserverHearsOfEachChangeByPush(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	subscribed := lock.RelyOnHints(b.client)
	seen := observe(t.Context(), t, b.election("chief"))
	seen.want(lock.Leader{})
	redistest.Eventually(t, "hints arrive", subscribed)
	awaitQuiet(t, server)
	hold, leader := a.win("chief", "a")
	seen.want(leader)
	awaitQuiet(t, server)
	a.unlock(hold)
	seen.want(lock.Leader{})

	_, leader = a.win("chief", "a")
	seen.want(leader)
	awaitQuiet(t, server)
	expect.Nil(t, a.client.Close())
	seen.want(lock.Leader{})
	expect.Nil(t, b.client.Close())
	expect.Is(t, expect.Event(t, seen.failure), redlatch.ErrClosed)
}

func TestObserverSeesACrashedLeadersLeaseEnd(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	lock.RelyOnHints(b.client)
	hold, leader := a.win("chief", "a")
	ended := watch(hold)
	seen := observe(t.Context(), t, b.election("chief"))
	seen.want(leader)
	time.Sleep(short) // the rechecks that follow the subscription are over
	proxy.Cut()
	seen.want(lock.Leader{})
	expect.Equal(t, "the leader had given up", ended(), true)
}

func TestObserverConvergesThroughOutages(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, 2*short)
	hold, leader := b.win("chief", "first")
	seen := observe(t.Context(), t, a.election("chief"))
	seen.want(leader)
	proxy.BlackHole()
	seen.want(lock.Leader{}) // it no longer knows
	proxy.Heal()
	seen.want(leader)

	proxy.Cut()
	b.unlock(hold)
	hold, leader = b.win("chief", "second")
	proxy.Heal()
	seen.wantAfterAnyGap(leader)
	proxy.MuteMessages()
	b.unlock(hold)
	seen.want(lock.Leader{})

	proxy.Cut()
	expect.Is(t, expect.Event(t, observe(t.Context(), t, a.election("chief")).failure), redlatch.ErrUnavailable)
}

func TestObserverCatchesUpWhenItsSubscriptionIsBack(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	subscribed := lock.RelyOnHints(a.client)
	hold, leader := b.win("chief", "b")
	seen := observe(t.Context(), t, a.election("chief"))
	seen.want(leader)
	redistest.Eventually(t, "hints arrive", subscribed)
	proxy.Cut()
	time.Sleep(short) // its reads fail and come to an end
	expect.Equal(t, "changes within the leader's lease", len(seen.leaders), 0)
	b.unlock(hold)
	awaitQuiet(t, server)
	proxy.Heal()
	seen.want(lock.Leader{})
}

func TestObserverNeverGoesBackToALeaderFromASnapshot(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	old, _ := a.win("chief", "old")
	server.Do("SAVE")
	a.unlock(old)
	_, leader := a.win("chief", "new")
	e := b.election("chief")
	seen := observe(t.Context(), t, e)
	seen.want(leader)
	proxy.Cut()
	server.Restart()
	seen.want(lock.Leader{})
	expect.Equal(t, "the holder in Redis", b.status("chief").Holder.Label, "old")
	expect.Is(t, errorOf(e.Leader(expect.Patient(t))), lock.ErrNoLeader)
}

func TestDeposedOrRetiredLeaderIsNoLeader(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	hold, _ := a.win("chief", "a")
	released := make(chan error, 1)
	go func() { released <- errorOf(b.inspector.ForceRelease(expect.Patient(t), "chief")) }()
	awaitLoss(t, hold)
	expect.Is(t, errorOf(b.election("chief").Leader(expect.Patient(t))), lock.ErrNoLeader)
	expect.Is(t, hold.Unlock(expect.Patient(t)), lock.ErrLost)
	expect.Nil(t, expect.Event(t, released))

	keeper := expect.Must(lock.New(a.client, lock.Config{AtLeast: long}))
	a.unlock(expect.Must(keeper.Lock(expect.Patient(t), "chief")))
	expect.Is(t, errorOf(b.election("chief").Leader(expect.Patient(t))), lock.ErrNoLeader)
}

func TestIdleObserverAndLatchCostLittle(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	_, leader := a.win("chief", "a")
	observe(t.Context(), t, b.election("chief")).want(leader)
	b.latch("idle").set(1).waitLater(t.Context())
	redistest.Eventually(t, "a second passes with a read or two for each", func() bool {
		before := server.Number("cmdstat_evalsha")
		time.Sleep(time.Second)
		return server.Number("cmdstat_evalsha")-before <= 4
	})
}

func TestElectionRefusesBadInputAndLeavesNothing(t *testing.T) {
	t.Parallel()
	a, _, _, _ := pair(t, long)
	ctx, e := expect.Patient(t), a.election("chief")
	for want, err := range map[string]error{
		"client is nil":            errorOf(lock.NewElection(nil, "x", lock.ElectionConfig{})),
		"election's name is empty": errorOf(lock.NewElection(a.client, "", lock.ElectionConfig{})),
		"Config.Lease is 1ms":      errorOf(lock.NewElection(a.client, "x", lock.ElectionConfig{Lease: time.Millisecond})),
		"a candidate's value":      errorOf(e.Campaign(ctx, "two\nlines")),
		"has 257 bytes":            errorOf(e.Campaign(ctx, strings.Repeat("v", lock.MaxLabelLength+1))),
	} {
		expect.Text(t, err, want)
	}
	for _, err := range e.Observe(ctx) {
		expect.Nil(t, err)
		break
	}
	expect.Equal(t, "followers", lock.Followers(a.client), 0)
}
