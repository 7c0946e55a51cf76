package cache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// contractConfig gives a value "<version>" the tag "even" or "odd" if its key starts with "tagged".
func contractConfig(tags bool) config {
	number := func(value string) int64 {
		n, _ := strconv.ParseInt(value, 10, 64)
		return n
	}
	c := config{Version: number}
	if tags {
		c.Tags = func(key, value string) []string {
			if !strings.HasPrefix(key, "tagged") {
				return nil
			}
			return []string{[]string{"even", "odd"}[number(value)%2], "", "all"}
		}
	}
	return c
}

// contract is what must hold for two peers of contractConfig, on every kind of server and with every kind of user.
var contract = map[string]func(t *testing.T, a, b *peer){
	"one load serves every process":            oneLoadServesAll,
	"an invalidation reaches every process":    invalidationReachesAll,
	"a slow load does not bring a value back":  slowLoadIsRefused,
	"a paused load does not store an absence":  staleAbsenceIsRefused,
	"waiters in other processes share failure": failureIsShared,
	"GetMany loads all missing keys at once":   getManyLoadsOnce,
	"Set replaces the value everywhere":        setReplaces,
	"only a newer version wins":                newerVersionWins,
	"any bytes are a key":                      anyKey,
	"Clear voids everything":                   clearVoidsAll,
}

func checkContract(t *testing.T, a, b *peer) {
	t.Helper()
	for name, check := range contract {
		t.Run(name, func(t *testing.T) {
			a, b := *a, *b
			a.t, b.t = t, t
			check(t, &a, &b)
		})
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, adjust := range map[string]func(c *config){
		"defaults":   func(*config) {},
		"Redis only": func(c *config) { c.DisableLocal = true },
		"tags":       func(c *config) { *c = contractConfig(true) },
		"JSON":       func(c *config) { c.Codec, c.StaleFor = cache.JSON[string]{}, time.Hour },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := contractConfig(false)
			adjust(&c)
			a, b, _, _ := pair(t, c)
			checkContract(t, a, b)
			expect.Equal(t, "lines logged", a.log.Count("\n")+b.log.Count("\n"), 0)
		})
	}
}

func TestContractOnTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	server := expect.Must(embedded.Start())
	t.Cleanup(server.Close)
	a, b := peerOn(t, dialURL(server.URL()), contractConfig(true)), peerOn(t, dialURL(server.URL()), contractConfig(true))
	checkContract(t, a, b)
	tagsVoidTheirValues(t, a, b)
}

func oneLoadServesAll(t *testing.T, a, b *peer) {
	db := newDatabase("hot", "1")
	first, resume := a.startPaused("hot", db.load)
	gets := []<-chan result{first}
	for range 100 {
		gets = append(gets, a.getLater(expect.Patient(t), "hot", db.load), b.getLater(expect.Patient(t), "hot", db.load))
	}
	b.awaitWaiter("hot")
	resume()
	for _, got := range gets {
		wantResult(t, expect.Event(t, got), "1")
	}
	expect.Equal(t, "loads", db.readsOf("hot"), 1)
}

func invalidationReachesAll(_ *testing.T, a, b *peer) {
	db := newDatabase()
	b.want(db, "row", "")
	for i := range 10 {
		value := strconv.Itoa(i)
		a.update(db, "row", value)
		b.want(db, "row", value)
		a.want(db, "row", value)
		a, b = b, a
	}
	expect.Equal(a.t, "loads", db.readsOf("row"), 11)
}

func slowLoadIsRefused(t *testing.T, a, b *peer) {
	db := newDatabase("slow", "1")
	first, resume := a.startPaused("slow", db.load)
	b.update(db, "slow", "2")
	second := a.getLater(expect.Patient(t), "slow", db.load)
	redistest.Eventually(t, "it has joined the paused load, or gone past it", func() bool { return cache.HasJoiner(a.Cache, "slow") || len(second) > 0 })
	resume()
	wantResult(t, expect.Event(t, first), "1")
	wantResult(t, expect.Event(t, second), "2")
	a.want(db, "slow", "2")
	b.want(db, "slow", "2")
}

func staleAbsenceIsRefused(t *testing.T, a, b *peer) {
	db := newDatabase()
	first, resume := a.startPaused("new", db.load)
	b.update(db, "new", "1")
	resume()
	wantResult(t, expect.Event(t, first), "")
	a.wantUncached("new")
	a.want(db, "new", "1")
}

func failureIsShared(t *testing.T, a, b *peer) {
	db, broken := newDatabase("broken", "1"), errors.New("password=secret")
	first, resume := a.startPaused("broken", func(context.Context, string) (string, error) { return "", broken })
	near, far := a.getLater(expect.Patient(t), "broken", db.load), b.getLater(expect.Patient(t), "broken", db.load)
	a.awaitJoiner("broken")
	b.awaitWaiter("broken")
	resume()
	expect.Is(t, expect.Event(t, first).err, broken)
	expect.Is(t, expect.Event(t, near).err, broken)
	err := expect.Event(t, far).err
	expect.Is(t, err, cache.ErrLoadFailed)
	expect.Equal(t, "the loader's text has gone through Redis", strings.Contains(err.Error(), "secret"), false)
	expect.Equal(t, "loads", db.readsOf("broken"), 0)
	b.want(db, "broken", "1")
}

func getManyLoadsOnce(t *testing.T, a, b *peer) {
	keys := expect.Numbered("many", 300)
	db, want := filled(keys[:290], "1"), map[string]string{}
	for _, key := range keys[:290] {
		want[key] = "1"
	}
	a.want(db, keys[0], "1")
	b.want(db, keys[1], "1")
	for _, p := range []*peer{a, b, a} {
		got, err := p.GetMany(expect.Patient(t), append(keys, keys[5], keys[0]), db.loadMany)
		expect.Nil(t, err)
		expect.Equal(t, "the values are right", maps.Equal(got, want), true)
	}
	expect.Equal(t, "calls of the loader", db.batchCount(), 1)
	for _, key := range keys {
		expect.Equal(t, "reads of "+key, db.readsOf(key), 1)
	}

	db.setAll(keys, "2")
	expect.Nil(t, b.Invalidate(expect.Patient(t), keys...))
	got := expect.Must(a.GetMany(expect.Patient(t), keys, db.loadMany))
	for _, key := range keys {
		expect.Equal(t, key, got[key], "2")
	}
}

func setReplaces(t *testing.T, a, b *peer) {
	db := newDatabase("set", "1", "set early", "1")
	b.want(db, "set", "1")
	expect.Nil(t, a.Set(expect.Patient(t), "set", "2", cache.Expiry{}))
	a.want(db, "set", "2")
	b.want(db, "set", "2")

	loading, resume := b.startPaused("set early", db.load)
	expect.Nil(t, a.Set(expect.Patient(t), "set early", "2", cache.Expiry{After: time.Hour}))
	resume()
	wantResult(t, expect.Event(t, loading), "1")
	b.wantCached("set early", "2")
}

func newerVersionWins(t *testing.T, a, b *peer) {
	offer := func(p *peer, version int64, want bool) {
		t.Helper()
		won, err := p.SetIfNewer(expect.Patient(t), "versioned", fmt.Sprint(version), cache.Expiry{})
		expect.Nil(t, err)
		expect.Equal(t, fmt.Sprint("version ", version, " wins"), won, want)
	}
	offer(a, -9, true)
	offer(a, -10, false)
	expect.Nil(t, a.Invalidate(expect.Patient(t), "versioned"))
	b.want(newDatabase("versioned", "5"), "versioned", "5")
	offer(a, 4, false) // the loaded value counts
	offer(a, 5, false)
	offer(a, 10, true)
	b.wantCached("versioned", "10")
	expect.Nil(t, a.Invalidate(expect.Patient(t), "versioned"))
	offer(b, 9, false) // also once it is invalidated
	b.wantUncached("versioned")

	const huge = 1 << 62 // neighbours that a Lua number cannot tell apart
	var writers sync.WaitGroup
	for i := range int64(40) {
		writers.Go(func() {
			if _, err := []*peer{a, b}[i%2].SetIfNewer(expect.Patient(t), "versioned", fmt.Sprint(huge+i*7%40), cache.Expiry{}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	a.wantCached("versioned", fmt.Sprint(huge+39))
	b.wantCached("versioned", fmt.Sprint(huge+39))
}

func anyKey(_ *testing.T, a, b *peer) {
	keys := []string{"a{b}c", "{}x", "}x", "{{x}}", "订单:7", "a:b", "a", " ", "\x00\xff\r\n", "epoch", "k3:abc", strings.Repeat("x", cache.MaxKeyLength)}
	db := newDatabase()
	for round := range 2 {
		for i, key := range keys {
			a.update(db, key, fmt.Sprint(round, i))
			b.want(db, key, fmt.Sprint(round, i))
		}
	}
	for i, key := range keys {
		a.wantCached(key, fmt.Sprint(1, i))
	}
}

func clearVoidsAll(t *testing.T, a, b *peer) {
	keys := expect.Numbered("cleared", 100)
	db := filled(append(keys, "cleared late"), "1")
	expect.Must(b.GetMany(expect.Patient(t), keys, db.loadMany))
	loading, resume := b.startPaused("cleared late", db.load)
	expect.Nil(t, a.Clear(expect.Patient(t)))
	resume()
	wantResult(t, expect.Event(t, loading), "1")
	for _, key := range append(keys, "cleared late") {
		b.wantUncached(key)
	}
}

func tagsVoidTheirValues(t *testing.T, a, b *peer) {
	keys, db := expect.Numbered("tagged", 60), newDatabase("tagged odd", "1", "tagged even", "2")
	for i, key := range keys {
		db.set(key, strconv.Itoa(i))
	}
	expect.Must(b.GetMany(expect.Patient(t), keys, db.loadMany))
	odd, resumeOdd := b.startPaused("tagged odd", db.load)
	even, resumeEven := b.startPaused("tagged even", db.load)

	db.set("tagged odd", "3")
	expect.Nil(t, a.InvalidateTags(expect.Patient(t), "odd", "unused"))
	late := b.getLater(expect.Patient(t), "tagged odd", db.load)
	b.awaitJoiner("tagged odd")
	resumeOdd()
	resumeEven()
	wantResult(t, expect.Event(t, odd), "1")
	wantResult(t, expect.Event(t, late), "3")
	wantResult(t, expect.Event(t, even), "2")
	a.wantCached("tagged odd", "3")
	a.wantCached("tagged even", "2")
	for i, key := range keys {
		if i%2 == 1 {
			b.wantUncached(key)
		} else {
			b.wantCached(key, strconv.Itoa(i))
		}
	}

	expect.Must(b.GetMany(expect.Patient(t), keys, db.loadMany)) // which must not bring the old entries of the tag back
	expect.Nil(t, a.Set(expect.Patient(t), "tagged by Set", "2", cache.Expiry{}))
	expect.Nil(t, b.InvalidateTags(expect.Patient(t), "all"))
	for _, key := range append(keys, "tagged by Set") {
		a.wantUncached(key)
		b.wantUncached(key)
	}
}
