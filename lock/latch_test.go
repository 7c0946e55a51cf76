package lock_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// awkwardNames would share state, or break a script on a Cluster, if they were put into keys carelessly.
var awkwardNames = []string{"a{b}c", "{}x", "}x", "{{x}}", "x{", "{}{y}", "订单:7", "a b\n\xff\x00", "a:b", strings.Repeat("n", lock.MaxNameLength)}

// testLatch is a latch whose calls must succeed.
type testLatch struct {
	*lock.Latch
	*testing.T
	client *redlatch.Client
	key    string
}

func (p *peer) latch(name string) testLatch { return p.latchWith(name, lock.LatchConfig{}) }

func (p *peer) latchWith(name string, config lock.LatchConfig) testLatch {
	return testLatch{expect.Must(lock.NewLatch(p.client, name, config)), p.t, p.client, keyspace.Space("test").Latch(name)}
}

func (l testLatch) set(count int64) testLatch {
	l.Helper()
	expect.Equal(l.T, "set", expect.Must(l.TrySetCount(expect.Patient(l.T), count)), true)
	return l
}

func (l testLatch) down(left int64) {
	l.Helper()
	expect.Equal(l.T, "left", expect.Must(l.CountDown(expect.Patient(l.T))), left)
}

func (l testLatch) downAs(participant string, left int64) {
	l.Helper()
	expect.Equal(l.T, "left", expect.Must(l.CountDownAs(expect.Patient(l.T), participant)), left)
}

func (l testLatch) wantCount(count int64) {
	l.Helper()
	expect.Equal(l.T, "count", expect.Must(l.Count(expect.Patient(l.T))), count)
}

func (l testLatch) wantNone(why string) {
	l.Helper()
	ctx := expect.Patient(l.T)
	_, counted := l.Count(ctx)
	_, lowered := l.CountDown(ctx)
	for _, err := range []error{counted, lowered, l.Wait(ctx)} {
		expect.Is(l.T, err, lock.ErrNoLatch)
		expect.Text(l.T, err, why)
	}
}

// waitLater returns once the wait knows its round.
func (l testLatch) waitLater(ctx context.Context) <-chan error {
	done, before := make(chan error, 1), lock.Followers(l.client)
	go func() { done <- l.Wait(ctx) }()
	redistest.Eventually(l.T, "the wait has begun", func() bool { return lock.Followers(l.client) > before })
	return done
}

// awaitQuiet returns once the clients have stopped reading, so that only a hint or a timer can move them.
func awaitQuiet(t *testing.T, server *redistest.Server) {
	t.Helper()
	redistest.Eventually(t, "no script runs", func() bool {
		before := server.Number("cmdstat_evalsha")
		time.Sleep(700 * time.Millisecond)
		return server.Number("cmdstat_evalsha") == before
	})
}

func latchOpensAtZero(t *testing.T, a, b *peer, name string) {
	t.Helper()
	mine, theirs := a.latch(name), b.latch(name)
	mine.wantNone("never set")
	done := mine.set(3).waitLater(expect.Patient(t))
	expect.Equal(t, "set twice", expect.Must(theirs.TrySetCount(expect.Patient(t), 9)), false)
	theirs.down(2)
	theirs.downAs(name, 1)
	mine.downAs(name, 1)
	mine.wantCount(1)
	expect.Equal(t, "waits that ended early", len(done), 0)
	theirs.down(0)
	expect.Nil(t, expect.Event(t, done))
	theirs.down(0)
	expect.Nil(t, theirs.Wait(expect.Patient(t)))
}

func TestLatchOfAnyNameOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	a, b := clusterPeer(t, cluster, lossLease), clusterPeer(t, cluster, lossLease)
	for _, name := range awkwardNames {
		latchOpensAtZero(t, a, b, name)
	}

	l, to := a.latch("moving").set(2), cluster[0]
	if cluster.Owner(l.key) == to {
		to = cluster[1]
	}
	to.AwaitAge()
	done := l.waitLater(expect.Patient(t))
	l.wantCount(2)
	cluster.Move(l.key, to, func() {
		b.latch("moving").down(1)
		b.latch("moving").down(0)
		b.latch("moving").set(5)
	})
	expect.Nil(t, expect.Event(t, done))
	l.wantCount(5)
}

func TestLatchRounds(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	ctx, l := expect.Patient(t), a.latch("round")
	expect.Nil(t, l.Delete(ctx))
	expect.Equal(t, "created", expect.Must(l.Create(ctx, 1)), true)
	l.downAs("worker", 0)
	expect.Equal(t, "created over an open latch", expect.Must(l.Create(ctx, 1)), false)
	l.wantCount(0)

	l.set(lock.MaxLatchCount).downAs("worker", lock.MaxLatchCount-1)
	expect.Nil(t, l.Delete(ctx))
	l.wantNone("deleted")
	if ttl := server.Admin.PTTL(ctx, l.key).Val(); ttl <= 0 || ttl > time.Minute {
		t.Fatalf("a deleted latch is kept for %v", ttl)
	}
	expect.Nil(t, l.set(0).Wait(ctx))

	for range 300 {
		l.set(1).down(0)
	}
	if fields, past := server.Admin.HLen(ctx, l.key).Val(), len(server.Do("HGET", l.key, "past")); fields > 20 || past > 600 {
		t.Fatalf("many rounds have left %d fields, and a past of %d bytes", fields, past)
	}
}

func TestLatchUnderContention(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	const workers = 40
	var all sync.WaitGroup
	created, lefts := make(chan bool, workers), make(chan int64, workers)
	for i := range workers {
		l := []*peer{a, b}[i%2].latch("crowd")
		all.Go(func() {
			if expect.Must(l.Create(expect.Patient(t), workers)) {
				created <- true
			}
			lefts <- expect.Must(l.CountDown(expect.Patient(t)))
			if err := l.Wait(expect.Patient(t)); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	distinct := map[int64]bool{}
	for range workers {
		distinct[<-lefts] = true
	}
	expect.Equal(t, "creators", len(created), 1)
	expect.Equal(t, "distinct counts", len(distinct), workers)
}

func TestLatchWakesByPushAndWaitersShareTheirReads(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	subscribed := lock.RelyOnHints(a.client)
	b.latch("opens").set(1)
	b.latch("goes").set(1)
	impatient, giveUp := context.WithCancel(t.Context())
	first, deleted := a.latch("opens").waitLater(impatient), a.latch("goes").waitLater(expect.Patient(t))
	others := make(chan error, 100)
	for range cap(others) {
		go func() { others <- a.latch("opens").Wait(expect.Patient(t)) }()
	}
	redistest.Eventually(t, "hints arrive", subscribed)
	awaitQuiet(t, server)
	expect.Equal(t, "followers", lock.Followers(a.client), 2)
	giveUp()
	expect.Is(t, expect.Event(t, first), context.Canceled)

	b.latch("opens").down(0)
	for range cap(others) {
		expect.Nil(t, expect.Event(t, others))
	}
	expect.Nil(t, b.latch("goes").Delete(expect.Patient(t)))
	expect.Is(t, expect.Event(t, deleted), lock.ErrNoLatch)
	redistest.Eventually(t, "nobody follows", func() bool { return lock.Followers(a.client) == 0 })
}

func TestLatchWaiterThatWasCutOffLearnsItsOwnRound(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	ctx := expect.Patient(t)
	open, remove, renew := func(l testLatch) { l.down(0) }, func(l testLatch) { expect.Nil(t, l.Delete(ctx)) }, func(l testLatch) { l.set(1) }
	cases := map[string]struct {
		steps []func(testLatch)
		want  error
	}{
		"opened and set again":          {[]func(testLatch){open, renew}, nil},
		"opened and deleted":            {[]func(testLatch){open, remove}, nil},
		"opened, and the next deleted":  {[]func(testLatch){open, renew, remove, renew}, nil},
		"deleted, and the next opened":  {[]func(testLatch){remove, renew, open}, lock.ErrNoLatch},
		"vanished, and the next opened": {[]func(testLatch){func(l testLatch) { l.client.Redis().Del(ctx, l.key) }, renew, open}, lock.ErrNoLatch},
	}
	waits := map[string]<-chan error{}
	for name := range cases {
		waits[name] = a.latch(name).set(1).waitLater(ctx)
	}
	proxy.Cut()
	for name, c := range cases {
		for _, step := range c.steps {
			step(b.latch(name))
		}
	}
	proxy.Heal()
	for name, c := range cases {
		if err := expect.Event(t, waits[name]); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestLatchWaitEnds(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	proxy.MuteMessages()
	done := a.latch("no push").set(1).waitLater(expect.Patient(t))
	expired := b.latchWith("brief", lock.LatchConfig{Retention: short}).set(2).waitLater(expect.Patient(t))
	expect.Text(t, expect.Event(t, expired), "has expired")
	b.latch("no push").down(0)
	expect.Nil(t, expect.Event(t, done))

	redistest.Eventually(t, "nobody follows", func() bool { return lock.Followers(b.client) == 0 })
	done = b.latch("closing").set(1).waitLater(expect.Patient(t))
	expect.Nil(t, b.client.Close())
	expect.Is(t, expect.Event(t, done), redlatch.ErrClosed)

	proxy.BlackHole()
	expect.Is(t, a.latch("closing").Wait(expect.Within(t, 200*time.Millisecond)), context.DeadlineExceeded)
	proxy.Heal()
	proxy.Cut()
	expect.Is(t, a.latch("closing").Wait(expect.Patient(t)), redlatch.ErrUnavailable)
}

func TestLatchWaitThatEndsInAnOutageSaysSo(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	l := a.latch("outage").set(1)
	for _, outage := range []bool{false, true} {
		ctx, giveUp := context.WithCancel(t.Context())
		redistest.Eventually(t, "nobody follows", func() bool { return lock.Followers(a.client) == 0 })
		done := l.waitLater(ctx)
		if outage {
			proxy.Cut()
			redistest.Eventually(t, "the wait has noticed", func() bool { return lock.WaitsInAnOutage(l.Latch) })
		}
		giveUp()
		err := expect.Event(t, done)
		expect.Is(t, err, context.Canceled)
		expect.Equal(t, "unavailable", errors.Is(err, redlatch.ErrUnavailable), outage)
	}
}

func TestReadThatHangsHidesNoChange(t *testing.T) {
	t.Parallel()
	_, b, proxy, _ := pair(t, long)
	a := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}), long)
	done := a.latch("hung-latch").set(1).waitLater(expect.Patient(t))
	seen := observe(t.Context(), t, a.election("hung-election"))
	seen.want(lock.Leader{})
	for _, name := range []string{":latch:hung-latch", "hung-election"} {
		expect.Event(t, proxy.Once(redistest.HoldRequest, name).Struck)
	}
	b.latch("hung-latch").down(0)
	_, leader := b.win("hung-election", "b")
	expect.Nil(t, expect.Event(t, done))
	seen.want(leader)
}

func TestLatchChangesTakeEffectOnce(t *testing.T) {
	t.Parallel()
	a, b, proxy, server := pair(t, long)
	ctx, mine, theirs := expect.Patient(t), a.latch("once"), b.latch("once")
	theirs.wantNone("never set") // loads the script

	lostSet := proxy.Once(redistest.DropReply, "\r\nset\r\n")
	mine.set(3)
	expect.Event(t, lostSet.Struck)
	server.Do("PEXPIRE", mine.key, "600000")
	lostDown := proxy.Once(redistest.DropReply, "\r\ndown\r\n")
	mine.down(2)
	expect.Event(t, lostDown.Struck)
	if ttl := server.Admin.PTTL(ctx, mine.key).Val(); ttl < lock.DefaultRetention-time.Hour {
		t.Fatalf("after a count-down the latch is kept for %v", ttl)
	}
	theirs.down(1)

	// overtake lets a call's change arrive only after others.
	overtake := func(operation string, call func() error, others func()) {
		t.Helper()
		held, done := proxy.Once(redistest.HoldRequest, "\r\n"+operation+"\r\n"), make(chan error, 1)
		go func() { done <- call() }()
		expect.Event(t, held.Struck)
		others()
		held.Release()
		expect.Nil(t, expect.Event(t, done))
	}
	countDown := func() error { return errorOf(mine.CountDown(ctx)) }
	nextRound := func() {
		theirs.down(0)
		theirs.set(1)
	}
	overtake("down", countDown, nextRound)
	theirs.wantCount(1)
	overtake("delete", func() error { return mine.Delete(ctx) }, nextRound)
	theirs.wantCount(1)
	overtake("down", countDown, func() { theirs.down(0) })
	theirs.wantCount(0)
	var set bool
	overtake("set", func() (err error) { set, err = mine.TrySetCount(ctx, 9); return err }, func() { theirs.set(1) })
	expect.Equal(t, "set after another", set, false)
	theirs.wantCount(1)

	held := proxy.Once(redistest.HoldReply, "\r\ndown\r\n")
	impatient, giveUp := context.WithCancel(ctx)
	go func() {
		<-held.Struck
		giveUp()
	}()
	_, err := mine.CountDown(impatient)
	held.Release()
	expect.Is(t, err, context.Canceled)
	expect.Text(t, err, "may or may not")
}

func TestLatchCountDownThatOutlivesItsMarkTakesNoEffect(t *testing.T) {
	t.Parallel()
	l := newPeer(t, redistest.Start(t).Addr, long).latch("late").set(2)
	_, err := lock.CountDownWithin(expect.Patient(t), l.Latch, time.Microsecond)
	expect.Is(t, err, redlatch.ErrUnavailable)
	l.wantCount(2)
}

func TestLatchThatRedisLostIsNeverOpen(t *testing.T) {
	t.Parallel()
	for name, loss := range redistest.Losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			proxy := redistest.NewProxy(t, server.Addr)
			a := newPeer(t, proxy.Addr, lossLease)
			a.latch("unwatched").set(0) // open is what an old copy says
			a.latch("watched").set(0)
			strike := loss(t, server)
			a.latch("unwatched").set(1)
			done := a.latch("watched").set(1).waitLater(expect.Patient(t))
			addr := strike()
			proxy.Redirect(addr)

			expect.Is(t, expect.Event(t, done), lock.ErrNoLatch)
			newcomer := newPeer(t, addr, lossLease).latch("unwatched")
			newcomer.wantNone("lost")
			expect.Equal(t, "created", expect.Must(newcomer.Create(expect.Patient(t), 1)), true)
			newcomer.down(0)
		})
	}
}

func TestLatchWithoutInfoNoticesWhatItSawLost(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user app on >secret ~test:* &test:* +@all -info")
	p := restrictedPeer(t, server, long)
	l := p.latch("blind").set(0)
	server.Do("SAVE")
	l.set(1)
	server.Restart()
	l.wantNone("may have lost")
	expect.Equal(t, "warnings", p.log.Count("INFO is denied"), 1)
}

func TestLatchOnAFullServer(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	l := a.latch("old").set(1)
	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
	l.down(0)
	_, err := a.latch("new").Create(expect.Patient(t), 1)
	expect.Is(t, err, redlatch.ErrUnavailable)
}

func TestLatchRefusesBadInputAndOtherData(t *testing.T) {
	t.Parallel()
	a, _, _, server := pair(t, long)
	ctx, l := expect.Patient(t), a.latch("bad")
	for want, err := range map[string]error{
		"client is nil":                errorOf(lock.NewLatch(nil, "x", lock.LatchConfig{})),
		"latch's name is empty":        errorOf(lock.NewLatch(a.client, "", lock.LatchConfig{})),
		"LatchConfig.Retention is -1s": errorOf(lock.NewLatch(a.client, "x", lock.LatchConfig{Retention: -time.Second})),
		"count is -1":                  errorOf(l.Create(ctx, -1)),
		"count is 1000000000000001":    errorOf(l.TrySetCount(ctx, lock.MaxLatchCount+1)),
		"participant's name is empty":  errorOf(l.CountDownAs(ctx, "")),
	} {
		expect.Text(t, err, want)
	}
	for _, write := range [][]string{{"SET", l.key, "0"}, {"HSET", l.key, "epoch", "2 o 0 0", "latch", "a live 0 1"}} {
		server.Do("DEL", l.key)
		server.Do(write...)
		before := server.Do("DUMP", l.key)
		for _, err := range []error{l.Wait(ctx), l.Delete(ctx), errorOf(l.Create(ctx, 1))} {
			expect.Text(t, err, "newer format")
		}
		expect.Equal(t, "the key", server.Do("DUMP", l.key), before)
	}
}

func TestLatchElectionAndFenceForRestrictedUsers(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]string{
		"the smallest ACL": redistest.SmallestACL + " +get",
		"no pub/sub":       "~test:* +@all -@pubsub",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, "user app on >secret "+rules)
			a, b := restrictedPeer(t, server, long).fresh(), restrictedPeer(t, server, long)
			latchOpensAtZero(t, a, b, "latch")
			leadersSucceedEachOther(t, a, b, "election")
			fenceRefusesOlderTokens(t, a, "test:mine", 1)
			server.WantGoodTenant()
		})
	}
}
