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
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func restrictedPeer(t *testing.T, server *redistest.Server, lease time.Duration) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"}), lease)
}

func TestRestrictedUsers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rules, warning string
	}{
		"the smallest ACL":        {redistest.SmallestACL, ""},
		"no pub/sub commands":     {"~test:* &test:* +@all -@pubsub", "pub/sub is denied"},
		"no channels":             {"~test:* +@all", "pub/sub is denied"},
		"no CONFIG, INFO, CLIENT": {"~test:* &test:* +@all -config -info -client", "INFO is denied"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, "user app on >secret "+c.rules)
			a, b := restrictedPeer(t, server, locktest.Lease).fresh(), restrictedPeer(t, server, locktest.Lease)
			checkInspector(t, a, b)
			if c.rules == redistest.SmallestACL {
				locktest.RunQuick(t, backEndOf(plainClients("redis://app:secret@"+server.Addr)))
			}
			if c.warning != "" {
				expect.Equal(t, "warnings", a.log.Count(c.warning), 1)
			}
			expect.Equal(t, "log entries", a.log.Count("\n"), min(len(c.warning), 1))
			server.WantGoodTenant()
		})
	}
}

func TestServerWithInfoRemoved(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, `rename-command INFO ""`, `rename-command PUBLISH ""`)
	a := newPeer(t, server.Addr, long).fresh()
	h := a.lock("job")
	later := newPeer(t, server.Addr, long).lockLater(expect.Patient(t), "job")
	a.awaitWaiters("job", 1)
	a.unlock(h)
	wantHigher(t, granted(t, later).Token(), h.Token())
	expect.Equal(t, "warnings", a.log.Count("INFO is denied"), 1)
}

func TestRefusalIsNotRetriedAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	for want, rules := range map[string]string{
		"refused the user name or password": "on >another ~* +@all",
		"the keys under the prefix":         "on >secret ~other:* +@all",
	} {
		p := restrictedPeer(t, redistest.Start(t, "user app "+rules), long)
		_, err := p.Lock(expect.Patient(t), "job")
		expect.Text(t, err, want)
		if errors.Is(err, redlatch.ErrUnavailable) || strings.Contains(err.Error(), "secret") {
			t.Fatalf("got %v", err)
		}
	}
}

func TestScriptFlushBetweenAnyTwoCalls(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]*redistest.Server{"standalone": redistest.Start(t), "slots enforced": redistest.StartCluster(t, 1)[0]} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var flusher sync.WaitGroup
			t.Cleanup(flusher.Wait)
			flusher.Go(func() {
				for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
					server.Admin.ScriptFlush(t.Context())
				}
			})
			checkInspector(t, newPeer(t, server.Addr, locktest.Lease).fresh(), newPeer(t, server.Addr, locktest.Lease))
			locktest.RunQuick(t, backEndOf(plainClients(server.URL())))
		})
	}
}

func TestFullServerRenewsAndReleasesButGrantsNothingNew(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, short)
	kept, plain := a.lock("kept"), a.lock("plain")
	later := b.lockLater(expect.Patient(t), "kept")
	b.awaitWaiters("kept", 1)
	server.Do("CONFIG", "SET", "maxmemory", "1")

	for deadline := time.Now().Add(2 * short); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		_, err := a.Lock(expect.Patient(t), "new")
		expect.Is(t, err, redlatch.ErrUnavailable)
		expect.Text(t, err, "out of memory")
	}
	a.unlock(plain)
	a.unlock(kept)
	b.unlock(granted(t, later))

	server.Do("CONFIG", "SET", "maxmemory", "0")
	for _, name := range []string{"kept", "plain", "new"} {
		b.wantFree(name)
	}
}

var damages = []string{"junk", "q - -\n", "abc 1 \th x", "abc\th 1 1 1"}

func TestDamagedRecordHarmsOnlyItsOwnName(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	table := tableOf(t, a, "job")
	a.unlock(h)
	for _, damage := range damages {
		server.Do("HSET", table, "Ljob", damage)
		later := []<-chan outcome{a.lockLater(expect.Patient(t), "job")}
		for _, name := range expect.Numbered("other", 64) {
			later = append(later, a.lockLater(expect.Patient(t), name))
		}
		expect.Text(t, expect.Event(t, later[0]).err, "damaged")
		for _, l := range later[1:] {
			a.unlock(granted(t, l))
		}
		expect.Equal(t, "damaged", b.status("job").Damaged, true)
		server.Do("HDEL", table, "Ljob")
	}
}

func TestForcedReleaseOfADamagedRecordWaitsOutItsHolder(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for _, damage := range damages {
		all[damage] = func(t *testing.T) {
			a, b, proxy, server := pair(t, short)
			ended := watch(a.lock("job"))
			proxy.BlackHole()
			server.Do("HSET", tableOf(t, b, "job"), "Ljob", damage)
			expect.Equal(t, "holder", expect.Must(b.inspector.ForceRelease(expect.Patient(t), "job")), lock.Holder{})
			b.wantFree("job")
			expect.Equal(t, "the hold had ended", ended(), true)
		}
	}
	locktest.Together(t, all)
}

func TestQueueMendsItselfAroundADamagedWaiter(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	table := tableOf(t, a, "job")
	done := make(chan error, 3)
	for i := range 3 {
		waiter := newPeer(t, server.Addr, long)
		go func() {
			done <- waiter.Do(expect.Patient(t), "job", func(ctx context.Context) error { return ctx.Err() })
		}()
		b.awaitWaiters("job", i+1)
	}
	last := strings.Fields(server.Do("HGET", table, "Ljob"))[2]
	for _, field := range expect.Must(server.Admin.HKeys(expect.Patient(t), table).Result()) {
		if field[0] == 'W' && !strings.Contains(field, last) {
			server.Do("HSET", table, field, "junk")
		}
	}
	a.unlock(h)
	for range 3 {
		expect.Nil(t, expect.Event(t, done))
	}
}

func TestForeignTableIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	h := a.lock("job")
	table := tableOf(t, a, "job")
	a.unlock(h)
	for _, plant := range [][]string{{"HSET", table, "epoch", "2 from the future"}, {"SET", table, "a string"}} {
		server.Do(plant...)
		dump := server.Do("DUMP", table)
		expect.Text(t, errorOf(a.Lock(expect.Patient(t), "job")), "other data or a newer format")
		expect.Text(t, errorOf(b.inspector.List(expect.Patient(t))), "other data or a newer format")
		a.wantFree("warm-up") // in another table
		expect.Equal(t, "the table", server.Do("DUMP", table), dump)
	}
}

func TestPrefixesShareNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for prefix, name := range map[string]string{"a": "b:c", "a:b": "c", "a*": "b:c", "": "b:c"} {
		client := expect.Must(redlatch.New(server.Admin, redlatch.Config{Prefix: prefix}))
		t.Cleanup(func() { _ = client.Close() })
		expect.Nil(t, client.DeclareFresh(expect.Patient(t)))
		expect.Nil(t, errorOf(expect.Must(lock.New(client, lock.Config{})).TryLock(expect.Patient(t), name)))
	}
}
