package cache_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func restricted(server *redistest.Server) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret", Protocol: 2})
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
			server := startFresh(t, "user app on >secret "+c.rules)
			a := &peer{t: t}
			a.client, a.log = newClient(t, restricted(server))
			settings := contractConfig(true)
			settings.RedisTimeout = redistest.Patience
			a.Cache = expect.Must(cache.New(a.client, "user", settings))
			if c.warning == "pub/sub is denied" {
				b := newPeer(t, server.Addr, settings)
				// b learns of a's invalidations only by its beats, so each takes a while.
				slowLoadIsRefused(t, b, a)
				oneLoadServesAll(t, b, a)
				setReplaces(t, a, b)
				expect.Equal(t, "it serves from memory", a.Stats().LocalServing, false)
			} else {
				b := peerOn(t, restricted(server), settings)
				checkContract(t, a, b)
				tagsVoidTheirValues(t, a, b)
			}
			inspector := expect.Must(cache.NewInspector(a.client))
			redistest.Eventually(t, "both have reported", func() bool { return len(expect.Must(inspector.Reports(expect.Patient(t)))) == 2 })
			expect.Nil(t, a.client.Close())

			if c.warning != "" {
				expect.Equal(t, "warnings", a.log.Count(c.warning), 1)
			}
			expect.Equal(t, "log entries", a.log.Count("\n"), min(len(c.warning), 1))
			server.WantGoodTenant()
		})
	}
}

func TestMissingPermissionIsLoggedOnceAndReadsGoOn(t *testing.T) {
	t.Parallel()
	server := startFresh(t, "user app on >secret ~other:* &test:* +@all")
	p, db := peerOn(t, restricted(server), config{DisableLocal: true}), newDatabase("k", "1")
	for range 3 {
		p.want(db, "k", "1")
	}
	expect.Equal(t, "warnings", p.log.Count("NOPERM"), 1)
	expect.Equal(t, "passwords logged", p.log.Count("secret"), 0)
	expect.Text(t, p.Invalidate(expect.Patient(t), "k"), "NOPERM")
}

func TestScriptFlushBetweenAnyTwoCalls(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, config{})
	db := newDatabase("k", "1")
	server.Do("SCRIPT", "FLUSH")
	first, resume := a.startPaused("k", db.load)
	for _, step := range []func(){
		func() { resume(); wantResult(t, expect.Event(t, first), "1") },
		func() { b.want(db, "k", "1") },
		func() { a.update(db, "k", "2") },
		func() { b.want(db, "k", "2") },
	} {
		server.Do("SCRIPT", "FLUSH")
		step()
	}
	expect.Equal(t, "loads", db.readsOf("k"), 2)
}

func TestFullServerServesAndInvalidatesButStoresNothing(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, contractConfig(true))
	db := newDatabase("kept", "1", "k", "1", "tagged", "1", "new", "1", "loading", "1")
	expect.Must(a.GetMany(expect.Patient(t), []string{"kept", "k", "tagged"}, db.loadMany))
	loading, resume := a.startPaused("loading", db.load)
	server.Do("CONFIG", "SET", "maxmemory", "1")

	resume()
	wantResult(t, expect.Event(t, loading), "1")
	b.wantInMemory(db, "kept", "1")
	b.want(db, "new", "1")
	b.update(db, "k", "2")
	a.want(db, "k", "2")
	expect.Nil(t, b.InvalidateTags(expect.Patient(t), "odd"))
	expect.Is(t, a.Set(expect.Patient(t), "set", "1", cache.Expiry{}), redlatch.ErrUnavailable)
	for _, key := range []string{"k", "tagged", "new", "loading", "set"} {
		a.wantUncached(key)
	}
	expect.Equal(t, "loads of the kept key", db.readsOf("kept"), 1)
	expect.Nil(t, a.Clear(expect.Patient(t)))
	b.wantUncached("kept")
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	server, db := startFresh(t), newDatabase("k", "1")
	p := newPeer(t, server.Addr, config{DisableLocal: true})
	hash, _ := cache.LeaseOf(p.Cache, "k")
	server.Do("HSET", hash, "epoch", "2 something else")
	p.want(db, "k", "1")
	expect.Equal(t, "warnings", p.log.Count("written by a newer release"), 1)
	expect.Text(t, p.Invalidate(expect.Patient(t), "k"), "written by a newer release")
	expect.Equal(t, "fields", server.Do("HLEN", hash), "1")
}

func TestCachesWithSimilarNamesShareNothing(t *testing.T) {
	t.Parallel()
	client, _ := newClient(t, dial(startFresh(t).Addr))
	pairs := [][2]string{{"a", "b:c"}, {"a:b", "c"}, {"a%3Ab", "c"}, {"{a}", "c"}, {"a b", "c"}, {"a+b", "c"}, {"订单\xff", "c"}, {strings.Repeat("}", cache.MaxNameLength), "c"}}
	var caches []*cache.Cache[string]
	for _, pair := range pairs {
		caches = append(caches, newCache(t, client, pair[0], config{DisableLocal: true}))
		expect.Nil(t, caches[len(caches)-1].Set(expect.Patient(t), pair[1], pair[0], cache.Expiry{}))
	}
	for i, pair := range pairs {
		expect.Equal(t, "value", expect.Must(caches[i].Peek(expect.Patient(t), pair[1])), pair[0])
		expect.Nil(t, caches[i].Clear(expect.Patient(t)))
	}
}

func TestTwoCachesOfOneNameOnOneClientAreMembersEach(t *testing.T) {
	t.Parallel()
	a := newPeer(t, startFresh(t).Addr, config{})
	b := *a
	b.Cache = newCache(t, a.client, "user", config{})
	invalidationReachesAll(t, a, &b)
}
