package cache_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func giving[V any](value V) cache.Loader[V] {
	return func(context.Context, string) (V, error) { return value, nil }
}

// roundTrip checks a value as the loading process gets it, from memory, and from Redis.
func roundTrip[V any](t *testing.T, client *redlatch.Client, value V) {
	t.Helper()
	name := rand.Text()
	first, second := newCache(t, client, name, cache.Config[V]{}), newCache(t, client, name, cache.Config[V]{DisableLocal: true})
	for _, got := range []V{
		expect.Must(first.Get(expect.Patient(t), "k", giving(value))),
		expect.Must(first.Peek(expect.Patient(t), "k")),
		expect.Must(second.Peek(expect.Patient(t), "k")),
	} {
		if !reflect.DeepEqual(got, value) {
			t.Fatalf("got %#v, want %#v", got, value)
		}
	}
}

type profile struct {
	Name    string
	Scores  []int64
	Friends map[string]*profile
	joined  time.Time
}

func TestValuesAreKeptExactly(t *testing.T) {
	t.Parallel()
	client, _ := newClient(t, dial(startFresh(t).Addr))
	for _, text := range []string{"", "*", "NULL", "l", "\x00\xff", strings.Repeat("compressible ", 10_000)} {
		roundTrip(t, client, text)
	}
	roundTrip(t, client, []byte(nil))
	roundTrip(t, client, []byte{})
	roundTrip(t, client, bytes.Repeat([]byte{7}, 100_000))
	roundTrip(t, client, int64(math.MaxInt64))
	roundTrip(t, client, struct{}{})
	roundTrip(t, client, (*profile)(nil))
	roundTrip(t, client, &profile{"Ann", []int64{1<<53 + 1}, map[string]*profile{"Bo": {Scores: []int64{}}}, time.Unix(1, 1).UTC()})
}

func TestCallersNeverShareAValue(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	for name, c := range map[string]cache.Config[*profile]{
		"defaults": {}, "Redis only": {DisableLocal: true}, "JSON": {Codec: cache.JSON[*profile]{}}, "too large": {MaxValueBytes: 1},
	} {
		client, _ := newClient(t, dial(server.Addr))
		profiles, row := newCache(t, client, name, c), &profile{Name: "Ann", Scores: []int64{1}}
		got, gate := make(chan *profile), make(chan struct{})
		for range 5 {
			go func() {
				got <- expect.Must(profiles.Get(expect.Patient(t), "k", func(context.Context, string) (*profile, error) {
					<-gate
					return row, nil
				}))
			}()
		}
		redistest.Eventually(t, "callers share a load", func() bool { return cache.HasJoiner(profiles, "k") })
		close(gate)
		spoil := func(p *profile) {
			expect.Equal(t, name, p.Name == "Ann" && p.Scores[0] == 1, true)
			p.Name, p.Scores[0] = "spoilt", 2
		}
		for range 5 {
			spoil(expect.Event(t, got))
		}
		for range 2 {
			spoil(expect.Must(profiles.Get(expect.Patient(t), "k", giving(row))))
			spoil(expect.Must(profiles.GetMany(expect.Patient(t), []string{"k"}, func(context.Context, []string) (map[string]*profile, error) {
				return map[string]*profile{"k": row}, nil
			}))["k"])
		}
		spoil(row)
	}
}

// It is not parallel, because AllocsPerRun counts for the whole process.
func TestHitInMemoryAllocatesNothing(t *testing.T) {
	type flat struct {
		ID     int64
		Name   string
		Joined time.Time
	}
	client, _ := newClient(t, dial(startFresh(t).Addr))
	ctx, loadFlat, loadShared := expect.Patient(t), giving(flat{1, "Ann", time.Now()}), giving(&profile{Name: "Ann"})
	flats, shared := newCache(t, client, "flat", cache.Config[flat]{}), newCache(t, client, "shared", cache.Config[*profile]{Immutable: true})
	expect.Equal(t, "allocations", testing.AllocsPerRun(10_000, func() {
		expect.Must(flats.Get(ctx, "k", loadFlat))
		expect.Must(shared.Get(ctx, "k", loadShared))
	}), 0)
}

func TestValueThatNoLongerDecodesIsAMiss(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	p := newPeer(t, server.Addr, config{DisableLocal: true})
	big := strings.Repeat("compressible ", 1000)
	db := newDatabase("k", big)
	p.want(db, "k", big)
	redisKey := p.show("k").RedisKey
	other := newCache(t, p.client, "user", cache.Config[int]{DisableLocal: true})

	for name, damage := range map[string]func(entry string){
		"another type":      func(string) { expect.Nil(t, other.Set(expect.Patient(t), "k", 7, cache.Expiry{})) },
		"cut short":         func(entry string) { server.Do("SET", redisKey, entry[:len(entry)-3]) },
		"only half a head":  func(entry string) { server.Do("SET", redisKey, entry[:30]) },
		"a wrong tag count": func(string) { server.Do("SETRANGE", redisKey, "51", "\x01") },
		"a wrong expiry":    func(string) { server.Do("SETRANGE", redisKey, "35", "x") },
		"a huge length":     func(entry string) { server.Do("SET", redisKey, entry[:52]+"\xff\xff\xff\xff\x0f") },
		"another format":    func(entry string) { server.Do("SET", redisKey, "2"+entry[1:]) },
		"a list":            func(string) { server.Do("DEL", redisKey); server.Do("RPUSH", redisKey, "x") },
	} {
		damage(server.Do("GET", redisKey))
		reads := db.readsOf("k")
		p.want(db, "k", big)
		p.want(db, "k", big)
		expect.Equal(t, "loads after "+name, db.readsOf("k"), reads+1)
	}
}

func TestLargeValues(t *testing.T) {
	t.Parallel()
	server := startFresh(t)
	p := newPeer(t, server.Addr, config{MaxValueBytes: 200_000})
	text, huge := strings.Repeat("compressible ", 10_000), strings.Repeat("x", 200_001)
	db := newDatabase("text", text, "huge", huge)
	p.want(db, "text", text)
	if entry := p.show("text"); entry.StoredBytes > len(text)/10 || !bytes.HasSuffix(entry.Value, []byte(text)) {
		t.Fatalf("%d bytes are stored as %d", len(entry.Value), entry.StoredBytes)
	}
	p.want(db, "huge", huge)
	p.wantUncached("huge")
	expect.Is(t, p.Set(expect.Patient(t), "text", huge, cache.Expiry{}), cache.ErrTooLarge)
	p.wantUncached("text")

	newPeer(t, server.Addr, config{DisableCompression: true}).want(db, "text", text)
	expect.Equal(t, "it is stored whole", p.show("text").StoredBytes > len(text), true)
	p.wantCached("text", text)
}

func TestValueThatCannotBeEncodedIsAnErrorAndHoldsNoLease(t *testing.T) {
	t.Parallel()
	type job struct{ Run func() }
	client, _ := newClient(t, dial(startFresh(t).Addr))
	jobs := newCache(t, client, "job", cache.Config[job]{})
	_, err := jobs.Get(expect.Patient(t), "k", giving(job{func() {}}))
	expect.Text(t, err, "Run")
	hash, field := cache.LeaseOf(jobs, "k")
	expect.Equal(t, "a lease is left", client.Redis().HExists(expect.Patient(t), hash, field).Val(), false)
}

func TestProcessWithoutTagsHonoursThoseOfOthers(t *testing.T) {
	t.Parallel()
	server, db := startFresh(t), newDatabase("tagged", "1")
	tagging, plain := newPeer(t, server.Addr, contractConfig(true)), newPeer(t, server.Addr, config{})
	tagging.want(db, "tagged", "1")
	plain.wantInMemory(db, "tagged", "1")
	expect.Nil(t, tagging.InvalidateTags(expect.Patient(t), "odd"))
	plain.wantUncached("tagged")
}

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	p := newPeer(t, startFresh(t).Addr, config{Tags: func(_, value string) []string { return strings.Split(value, ",") }})
	for text, c := range map[string]config{
		"Config.TTL": {TTL: -1}, "Config.NotFoundTTL": {NotFoundTTL: time.Microsecond}, "Config.Jitter": {Jitter: math.NaN()},
		"Config.MaxLoads": {MaxLoads: -1}, "Config.LoadWait": {LoadWait: -1}, "Config.LoadTimeout": {LoadTimeout: math.MaxInt64},
		"Config.RedisTimeout": {RedisTimeout: 500}, "Config.LocalBytes": {LocalBytes: -1}, "Config.MaxStaleness": {MaxStaleness: 1},
		"Config.StaleFor": {StaleFor: -1}, "Config.SoftTimeout": {SoftTimeout: 1}, "Config.MaxValueBytes": {MaxValueBytes: 1 << 30},
		"Config.DisableLocal": {MaxStaleness: time.Second, DisableLocal: true},
	} {
		_, err := cache.New(p.client, "user", c)
		expect.Text(t, err, text)
	}
	ctx, db, long := expect.Patient(t), newDatabase("k", "1"), strings.Repeat("x", cache.MaxKeyLength+1)
	p.want(db, "k", "1")
	for text, err := range map[string]error{
		"client is nil":     errorOf(cache.New(nil, "user", config{})),
		"name is empty":     errorOf(cache.New(p.client, "", config{})),
		"Config.Codec":      errorOf(cache.New(p.client, "files", cache.Config[*os.File]{})),
		"key is empty":      errorOf(p.Get(ctx, "", db.load)),
		"loader is nil":     errorOf(p.Get(ctx, "other", nil)),
		"key has 4097":      p.Invalidate(ctx, "k", long),
		"tag has 4097":      p.InvalidateTags(ctx, "1", long),
		"100001 keys":       errorOf(p.GetMany(ctx, make([]string, cache.MaxKeys+1), db.loadMany)),
		"65 tags":           p.Set(ctx, "k", strings.Repeat("t,", cache.MaxTags)+"t", cache.Expiry{}),
		"Expiry.After":      p.Set(ctx, "k", "2", cache.Expiry{After: 1, At: time.Now()}),
		"Config.Version":    errorOf(p.SetIfNewer(ctx, "k", "2", cache.Expiry{})),
		"Write needs":       p.Write(ctx, func(context.Context) error { panic("it ran") }),
		"less than the TTL": errorOf(p.Pin(ctx, "k", time.Hour, db.load)),
		"WarmConfig.Rate":   errorOf(p.Warm(ctx, listing(nil), db.loadMany, cache.WarmConfig{Rate: -1})),
	} {
		expect.Text(t, err, text)
	}
	p.wantCached("k", "1")
}

func errorOf[T any](_ T, err error) error { return err }

func TestStatsReachTheInspectorAndLeaveWithTheProcess(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, config{})
	db, inspector := newDatabase("k", "1", "l", "1"), expect.Must(cache.NewInspector(b.client))
	a.want(db, "k", "1")
	b.want(db, "l", "1")
	a.want(db, "l", "1")
	a.wantCached("k", "1")
	stats := a.Stats()
	expect.Equal(t, "counts", [3]int64{stats.Misses, stats.Loads, stats.RedisHits + stats.LocalHits}, [3]int64{1, 1, 2})

	redistest.Eventually(t, "both have reported", func() bool {
		reports := expect.Must(inspector.Reports(expect.Patient(t)))
		return len(reports) == 2 && reports[0].Loads+reports[1].Loads == 2 && reports[0].Cache == "user" && reports[0].PID == os.Getpid()
	})
	expect.Nil(t, a.client.Close())
	expect.Equal(t, "reports", len(expect.Must(inspector.Reports(expect.Patient(t)))), 1)
}

func TestTaggedValueThatIsNotStoredIsNotHandedToLateCallers(t *testing.T) {
	t.Parallel()
	c := contractConfig(true)
	c.MaxValueBytes = 1
	a, b, _, _ := pair(t, c)
	db := newDatabase("tagged", "1")
	_, resume := a.startPaused("tagged", db.load)
	db.set("tagged", "2")
	expect.Nil(t, b.InvalidateTags(expect.Patient(t), "odd"))
	late := a.getLater(expect.Patient(t), "tagged", db.load)
	a.awaitJoiner("tagged")
	resume()
	wantResult(t, expect.Event(t, late), "2")
}

func TestInspectorKnowsACachesKeysAndMakesNone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client, _ := newClient(t, dial(server.Addr))
	ctx, inspector := expect.Patient(t), expect.Must(cache.NewInspector(client))
	expect.Is(t, errorOf(inspector.Show(ctx, "user", "k")), cache.ErrNotCached)
	expect.Equal(t, "it exists", expect.Must(inspector.Exists(ctx, "user")), false)
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")

	p := newPeer(t, server.Addr, config{})
	p.want(newDatabase("k", "1"), "k", "1")
	expect.Nil(t, p.client.Close())
	expect.Equal(t, "it exists", expect.Must(inspector.Exists(ctx, "user")), true)
	server.Do(append([]string{"DEL"}, inspector.Keys("user", "k")...)...)
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")
}

func TestLargeValuesAreReadAFewAtATime(t *testing.T) {
	t.Parallel()
	server, keys := startFresh(t), expect.Numbered("k", 40)
	c, db := config{DisableLocal: true, DisableCompression: true}, filled(keys, strings.Repeat("x", 300_000))
	expect.Must(newPeer(t, server.Addr, c).GetMany(expect.Patient(t), keys, db.loadMany))
	reads := server.Number("cmdstat_mget")
	expect.Must(newPeer(t, server.Addr, c).GetMany(expect.Patient(t), keys, db.loadMany))
	if reads = server.Number("cmdstat_mget") - reads; reads < 9 || db.batchCount() != 1 {
		t.Fatalf("12 MB came in %d replies, after %d loads", reads, db.batchCount())
	}
}
