package cache_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// impatient is for a peer whose link is going to fail.
var impatient = config{RedisTimeout: 300 * time.Millisecond}

func TestReplyThatAnInvalidationOvertookIsNotKept(t *testing.T) {
	t.Parallel()
	for name, pattern := range map[string]string{"a read": "mget", "a store": "l[rz]0.*old"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, proxy, _ := pair(t, config{})
			db := newDatabase("k", "old", "warm-up", "1")
			a.want(db, "warm-up", "1") // which loads the scripts
			if name == "a read" {
				b.want(db, "k", "old")
			}
			fault := proxy.Once(redistest.HoldReply, "(?s)"+pattern)
			first := a.getLater(expect.Patient(t), "k", db.load)
			expect.Event(t, fault.Struck)
			b.update(db, "k", "new")
			fault.Release()
			wantResult(t, expect.Event(t, first), "old")
			a.want(db, "k", "new")
		})
	}
}

func TestMemberThatCannotHearNeverServesTheOldValue(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*redistest.Proxy, *redistest.Server){
		"subscription killed": func(_ *redistest.Proxy, s *redistest.Server) { s.Do("CLIENT", "KILL", "TYPE", "pubsub") },
		"messages dropped":    func(p *redistest.Proxy, _ *redistest.Server) { p.MuteMessages() },
		"link cut":            func(p *redistest.Proxy, _ *redistest.Server) { p.Cut() },
		"link silent":         func(p *redistest.Proxy, _ *redistest.Server) { p.BlackHole() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startFresh(t)
			proxy := redistest.NewProxy(t, server.Addr)
			a, b, db := newPeer(t, proxy.Addr, impatient), newPeer(t, server.Addr, config{}), newDatabase("k", "1", "idle", "1")
			a.wantInMemory(db, "k", "1")
			a.wantInMemory(db, "idle", "1")
			cut(proxy, server)
			db.setAll([]string{"k", "idle"}, "2")
			expect.Nil(t, b.Invalidate(expect.Patient(t), "k", "idle"))
			a.want(db, "k", "2")

			proxy.Heal()
			a.wantInMemory(db, "k", "2")
			a.want(db, "idle", "2")
			b.update(db, "k", "3")
			a.want(db, "k", "3")
		})
	}
}

func TestMessageAfterALostOneDropsEverything(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, config{})
	db := newDatabase("lost", "1", "heard", "1")
	a.wantInMemory(db, "lost", "1")
	proxy.MuteMessages()
	db.set("lost", "2")
	sequence := server.Do("HGET", cache.RosterOf(a.Cache), "sequence")
	first := later(func() error { return b.Invalidate(expect.Patient(t), "lost") })
	redistest.Eventually(t, "it is announced", func() bool { return server.Do("HGET", cache.RosterOf(a.Cache), "sequence") != sequence })
	time.Sleep(20 * time.Millisecond) // for the proxy to drop it
	proxy.Heal()
	b.update(db, "heard", "2")
	expect.Nil(t, expect.Event(t, first))
	a.want(db, "lost", "2")
}

func TestInvalidateWaitsForASilentMemberOnlyUntilItsLeaseEnds(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, config{})
	proxy.BlackHole()
	b.update(newDatabase(), "k", "1")
	expect.Equal(t, "the member still serves", a.Stats().LocalServing, false)
	b.update(newDatabase(), "k", "2")
	expect.Equal(t, "members on the roster", members(server, b), 1)
}

func members(server *redistest.Server, p *peer) int {
	return expect.Must(strconv.Atoi(server.Do("HLEN", cache.RosterOf(p.Cache)))) - 4
}

func TestCloseLeavesTheMembershipAtOnce(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	expect.Equal(t, "members", members(server, b), 2)
	expect.Nil(t, a.client.Close())
	expect.Equal(t, "members", members(server, b), 1)
}

func TestAcknowledgementsComeByPush(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	db := newDatabase()
	a.wantInMemory(db, "other", "")
	polls := server.Number("cmdstat_hgetall")
	for range 100 {
		b.update(db, "k", "1")
	}
	// Each announcement lists the members once. Without pushes, each would also need a poll.
	if lists := server.Number("cmdstat_hgetall") - polls; lists >= 200 {
		t.Fatalf("the roster was read %d times", lists)
	}
	hits := a.Stats().LocalHits
	a.want(db, "other", "")
	expect.Equal(t, "other keys stay in memory", a.Stats().LocalHits, hits+1)
}

func TestBoundedStaleness(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	proxy := redistest.NewProxy(t, server.Addr)
	const bound = 1500 * time.Millisecond
	a, db := newPeer(t, proxy.Addr, config{MaxStaleness: bound}), newDatabase("k", "1")
	b := newPeer(t, server.Addr, config{})
	expect.Equal(t, "members to wait for", members(server, b), 1)

	a.wantInMemory(db, "k", "1")
	a.update(db, "k", "2")
	a.want(db, "k", "2") // its own writes at once
	a.wantInMemory(db, "k", "2")

	proxy.MuteMessages()
	b.update(db, "k", "3")
	time.Sleep(bound)
	a.want(db, "k", "3")
}

func TestLostRepliesDoNoHarm(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, contractConfig(false))
	db := newDatabase("k", "1", "warm-up", "1")
	a.want(db, "warm-up", "1")
	a.update(db, "warm-up", "1")
	_, field := cache.LeaseOf(a.Cache, "k")
	strike := func(pattern string, call func()) {
		t.Helper()
		fault := proxy.Once(redistest.DropReply, "(?s)"+pattern)
		call()
		expect.Event(t, fault.Struck)
	}

	reads := server.Number("cmdstat_mget")
	strike(field+".*\x01\x03\r\n", func() { a.want(db, "k", "1") })
	expect.Equal(t, "one read and two claims, with no wait for its own lease", server.Number("cmdstat_mget")-reads, 3)
	b.wantCached("k", "1")
	expect.Equal(t, "loads", db.readsOf("k"), 1)
	expect.Equal(t, "loads without a lease", a.Stats().Bypassed, 0)

	strike(field, func() { a.update(db, "k", "2") })
	b.wantInMemory(db, "k", "2")
	strike("k1:k", func() { a.update(db, "k", "3") })
	b.wantInMemory(db, "k", "3")
	strike(field, func() {
		expect.Equal(t, "it won", expect.Must(a.SetIfNewer(expect.Patient(t), "k", "4", cache.Expiry{})), true)
	})
	b.want(db, "k", "4")
}

func TestSetThatItsCallerGaveUpOnStoresNothing(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, config{})
	db := newDatabase("k", "1")
	a.update(db, "k", "1")
	hash, field := cache.LeaseOf(a.Cache, "k")
	fault := proxy.Once(redistest.HoldRequest, field)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	set := later(func() error { return a.Set(ctx, "k", "1", cache.Expiry{}) })
	expect.Event(t, fault.Struck)
	cancel()
	expect.Is(t, expect.Event(t, set), context.Canceled)

	b.update(db, "k", "2")
	fault.Release()
	expect.Nil(t, a.client.Close()) // which waits for the Set
	b.want(db, "k", "2")
	expect.Equal(t, "a lease is left", b.client.Redis().HExists(expect.Patient(t), hash, field).Val(), false)
}

func TestInvalidationGoesOnWithoutItsCaller(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db := newDatabase("k", "1")
	b.wantInMemory(db, "k", "1")
	ctx, cancel := context.WithCancel(expect.Patient(t))
	failure := errors.New("the commit's reply was lost")
	err := a.Write(ctx, func(context.Context) error {
		db.set("k", "2")
		cancel()
		return failure
	}, "k")
	expect.Is(t, err, failure)
	expect.Is(t, err, cache.ErrNotInvalidated)
	expect.Is(t, err, context.Canceled)
	redistest.Eventually(t, "the new value is served", func() bool { return expect.Must(b.Get(expect.Patient(t), "k", db.load)) == "2" })
}

func TestWriteInvalidatesAfterItsFunctionEvenIfThatPanics(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db := newDatabase("k", "1")
	expect.Nil(t, a.Write(expect.Patient(t), func(context.Context) error {
		b.wantInMemory(db, "k", "1")
		db.set("k", "2")
		return nil
	}, "k"))
	b.want(db, "k", "2")

	defer func() {
		expect.Equal(t, "the panic reaches the caller", recover() != nil, true)
		b.want(db, "k", "3")
	}()
	_ = a.Write(expect.Patient(t), func(context.Context) error {
		db.set("k", "3")
		panic("after the commit")
	}, "k")
}

func TestInvalidationThatFailedIsDeliveredWhenRedisIsBack(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, config{Tags: func(key, _ string) []string { return []string{key} }})
	db := newDatabase("k", "1", "tagged", "1")
	b.wantInMemory(db, "k", "1")
	b.wantInMemory(db, "tagged", "1")
	proxy.Cut()
	db.setAll([]string{"k", "tagged"}, "2")
	byTag := later(func() error { return a.InvalidateTags(expect.Patient(t), "tagged") })
	expect.Is(t, a.Invalidate(expect.Patient(t), "k"), redlatch.ErrUnavailable)
	expect.Is(t, expect.Event(t, byTag), redlatch.ErrUnavailable)
	expect.Equal(t, "undelivered", a.Stats().Undelivered, 2)

	proxy.Heal()
	redistest.Eventually(t, "all is delivered", func() bool { return a.Stats().Undelivered == 0 })
	for _, key := range []string{"k", "tagged"} {
		redistest.Eventually(t, "the new value is served", func() bool { return expect.Must(b.Get(expect.Patient(t), key, db.load)) == "2" })
	}
}

func TestTooManyUndeliveredKeysBecomeAClear(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, config{})
	b.wantInMemory(newDatabase("bystander", "1"), "bystander", "1")
	proxy.Cut()
	expect.Is(t, a.Invalidate(expect.Patient(t), "being retried"), redlatch.ErrUnavailable)
	most := later(func() error { return a.Invalidate(expect.Patient(t), expect.Numbered("k", cache.MaxKeys)...) })
	expect.Is(t, a.Invalidate(expect.Patient(t), "one more"), redlatch.ErrUnavailable)
	expect.Is(t, expect.Event(t, most), redlatch.ErrUnavailable)
	proxy.Heal()
	redistest.Eventually(t, "the cache is cleared", func() bool {
		_, err := b.Peek(expect.Patient(t), "bystander")
		return errors.Is(err, cache.ErrNotCached)
	})
}

func TestCloseSaysWhatWasNeverDelivered(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, config{})
	proxy.Cut()
	expect.Is(t, a.Invalidate(expect.Within(t, 10*time.Millisecond), "k", "l"), context.DeadlineExceeded)
	expect.Text(t, a.client.Close(), `2 invalidations of cache "user" were never delivered`)
}
