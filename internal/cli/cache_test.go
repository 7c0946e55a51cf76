package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/cache/httpcache"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// verbatim stores a string's own bytes.
type verbatim struct{}

func (verbatim) Marshal(value string) ([]byte, error)  { return []byte(value), nil }
func (verbatim) Unmarshal(data []byte) (string, error) { return string(data), nil }

// filledCache returns a cache that has loaded the values, each with the tag "of,<key>".
func filledCache(t *testing.T, client *redlatch.Client, name string, values map[string]string) *cache.Cache[string] {
	t.Helper()
	c, err := cache.New(client, name, cache.Config[string]{
		Codec: verbatim{}, RedisTimeout: redistest.Patience, NotFoundTTL: 10 * time.Minute,
		Tags: func(key, _ string) []string { return []string{"of," + key} },
	})
	check(t, err)
	redistest.Eventually(t, "the cache serves from memory", func() bool { return c.Stats().LocalServing })
	for key, value := range values {
		_, err := c.Get(t.Context(), key, func(context.Context, string) (string, error) { return value, nil })
		check(t, err)
	}
	return c
}

func loadAbsent(t *testing.T, c *cache.Cache[string], key string) {
	t.Helper()
	_, err := c.Get(t.Context(), key, func(context.Context, string) (string, error) { return "", cache.ErrNotFound })
	expect.Is(t, err, cache.ErrNotFound)
}

func TestCacheStats(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	execute(t, s.URL(), "cache", "stats").want(t, 0, "No live process reports a cache")
	execute(t, s.URL(), "cache", "stats", "--json").want(t, 0, "[]")

	filledCache(t, s.client, "\x1b[2J\xff", nil)
	filledCache(t, s.client, "user", map[string]string{"1": "Ann"})
	for range 3 {
		filledCache(t, s.client, "user", map[string]string{"1": "not loaded"})
	}
	var all result
	summed := regexp.MustCompile(`\nuser +1 +4 +75\.0% +0\.0% +1 +0 +0 +0 `)
	redistest.Eventually(t, "every read is reported", func() bool {
		all = execute(t, s.URL(), "cache", "stats")
		return summed.MatchString(all.stdout)
	})
	all.want(t, 0, `"\x1b[2J\xff"`)
	pid := strconv.Itoa(os.Getpid())
	execute(t, s.URL(), "cache", "stats", "--json").want(t, 0, `"hit_rate": 0.75`, `"hit_rate": null`, `"name_base64": "G1sySv8="`)
	execute(t, s.URL(), "cache", "stats", "user").want(t, 0, "HOST", pid, "75.0%")
	execute(t, s.URL(), "cache", "stats", "user", "--json").want(t, 0, `"pid": `+pid, `"redis_hits": 3`)
	execute(t, s.URL(), "cache", "stats", "usr").want(t, exitFailed, `named "usr"`, `report "\x1b[2J\xff", user,`)
	expect.Equal(t, "what completion offers", execute(t, s.URL(), "__complete", "cache", "get", "").stdout, "user\n:4\n")
}

func TestCacheStatsSumEveryCountOverProcesses(t *testing.T) {
	t.Parallel()
	var ones cache.Stats
	for _, field := range reflect.ValueOf(&ones).Elem().Fields() {
		if field.CanInt() {
			field.SetInt(1)
		}
	}
	serving := ones
	serving.LocalServing = true
	reports := []cache.Report{
		{Cache: "a", Host: "x", PID: 1, Stats: ones}, {Cache: "a", Host: "y", PID: 1, Stats: serving}, {Cache: "b", Host: "y", PID: 1, Stats: serving},
	}
	list := byCache(reports)
	if len(list) != 2 || list[0].Processes != 2 || list[0].LocalServing || !list[1].LocalServing || len(byProcess(reports, "a")) != 2 {
		t.Fatalf("got %+v", list)
	}
	for name, field := range reflect.ValueOf(list[0].Stats).Fields() {
		if field.CanInt() {
			expect.Equal(t, name.Name, field.Int(), 2)
		}
	}
}

func TestCacheGet(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	large := strings.Repeat("订", 50_000)
	loadAbsent(t, filledCache(t, s.client, "user", map[string]string{"1": `{"name":"Ann"}`, "large": large}), "gone")
	get := func(args ...string) result {
		return execute(t, s.URL(), append([]string{"cache", "get", "user"}, args...)...)
	}

	get("1").want(t, 0, "1 is cached in user.", "Age", "Expiry", "}:cache:user:1\n", "14 B", `  {"name":"Ann"}`)
	get("large").want(t, 0, "146.5 KiB", "订… (--raw writes it all)")
	get("gone").want(t, 0, "as absent")
	get("gone", "--json").want(t, 0, `"state": "absent"`)
	expect.Equal(t, "the raw value", get("large", "--raw"), result{stdout: large})
	for code, r := range map[int]result{exitAbsent: get("gone", "--raw"), exitNotCached: get("2", "--json")} {
		r.want(t, code, "cached in")
		expect.Equal(t, "the output", r.stdout, "")
	}

	var entry entryView
	check(t, json.Unmarshal([]byte(get("1", "--json").stdout), &entry))
	if entry.State != "found" || entry.Text != `{"name":"Ann"}` || string(entry.Value) != entry.Text || entry.Tags != 1 ||
		entry.ExpiresIn <= 0 || s.Do("STRLEN", entry.RedisKey) != strconv.Itoa(entry.StoredBytes) {
		t.Fatalf("got %+v", entry)
	}
}

func TestCacheGetEscapesControlBytes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	values := map[string]string{"escape": "\x1b[2J", "c1": "\u009b2J", "delete": "\x7f", "return": "a\rb", "bytes": "\x00\xff", "lines": "a\nb"}
	filledCache(t, s.client, "user", values)
	for key, value := range values {
		text, asJSON := execute(t, s.URL(), "cache", "get", "user", key), execute(t, s.URL(), "cache", "get", "user", key, "--json")
		text.want(t, 0, strconv.Quote(value))
		asJSON.want(t, 0, "value_base64")
		if output := text.stdout + asJSON.stdout; regexp.MustCompile(`[^\n -~]`).MatchString(output) {
			t.Errorf("%s: got %q", key, output)
		}
		expect.Equal(t, "the raw value", execute(t, s.URL(), "cache", "get", "user", key, "--raw"), result{stdout: value})
	}
}

func TestCacheGetGivesAnyKeyExactlyInJSON(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const control, binary = "\x7f\u009b2J", "a\xff"
	filledCache(t, s.client, "user", map[string]string{control: "a", binary: "b"})
	execute(t, s.URL(), "cache", "get", "user", control, "--json").want(t, 0, `"key": "\u007f\u009b2J"`)

	var entry entryView
	check(t, json.Unmarshal([]byte(execute(t, s.URL(), "cache", "get", "user", binary, "--json").stdout), &entry))
	expect.Equal(t, "the key", string(entry.KeyBytes), binary)
	expect.Equal(t, "the Redis key exists", s.Do("EXISTS", string(entry.RedisKeyBytes)), "1")
}

func TestCacheInvalidatePurgesAnHTTPCacheByTag(t *testing.T) {
	t.Parallel()
	s, runs := newSite(t), 0
	pages := expect.Must(httpcache.New(s.client, "pages", httpcache.Config{RedisTimeout: redistest.Patience}))
	get := func() int {
		pages.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			runs++
			w.Header().Set("Cache-Control", "max-age=600")
			w.Header().Set("Cache-Tag", "home, products")
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		return runs
	}
	redistest.Eventually(t, "a hit", func() bool {
		first := get()
		return get() == first
	})
	before := runs
	execute(t, s.URL(), "cache", "invalidate", "pages", "--tag", "products").want(t, 0)
	expect.Equal(t, "runs", get(), before+1)
}

func TestCacheInvalidateReachesAnotherProcess(t *testing.T) {
	t.Parallel()
	for _, server := range []*redistest.Server{redistest.Start(t), redistest.StartCluster(t, 1)[0]} {
		client := openFresh(t, server)
		c := filledCache(t, client, "a b:{c}", map[string]string{"1": "a", "2": "b", "3": "c", "4": "d", "-5": "e", "6": "f"})
		for _, step := range []struct{ args, says, left string }{
			{"1", "the key 1 in", "2 3 4 -5 6"},
			{"--tag of,2 --json", `"keys": []`, "3 4 -5 6"},
			{"--tag of,3 -- 4 -5", `2 keys and the tag "of,3"`, "6"},
			{"--all", "every key", ""},
		} {
			execute(t, server.URL(), append([]string{"cache", "invalidate", c.Name()}, strings.Fields(step.args)...)...).want(t, 0, step.says)
			var left []string
			for key := range strings.FieldsSeq("1 2 3 4 -5 6") {
				if _, err := c.Peek(t.Context(), key); !errors.Is(err, cache.ErrNotCached) {
					check(t, err)
					left = append(left, key)
				}
			}
			expect.Equal(t, "the keys left after "+step.args, strings.Join(left, " "), step.left)
		}
	}
}

func TestOnlyACacheThatWasUsedIsTouched(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	filledCache(t, s.client, "a user", map[string]string{"1": "Ann"})
	check(t, s.client.Close())

	for _, args := range []string{"get usr 1", "invalidate usr 1", "invalidate usr --tag a", "invalidate usr --all"} {
		execute(t, s.URL(), strings.Fields("cache "+args)...).want(t, exitFailed, `no cache named "usr"`)
	}
	expect.Equal(t, "the keys of the mistyped cache", s.Do("KEYS", "*usr*"), "[]")

	// Nobody reports this one any more, but Redis has its values.
	execute(t, s.URL(), "cache", "get", "a user", "1").want(t, 0, "Ann")
	execute(t, s.URL(), "cache", "invalidate", "a user", "1").want(t, 0)
	execute(t, s.URL(), "cache", "get", "a user", "1").want(t, exitNotCached)
}
