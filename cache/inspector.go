package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

var (
	reportsScript = loadScript("reports.lua")
	// existsScript replies {1} if KEYS[1] exists. It only reads.
	existsScript = script.New("return {call('EXISTS', KEYS[1])}")
)

// Inspector looks at the caches of a prefix, whatever the types of their values.
type Inspector struct{ client *core.Client }

// NewInspector returns an Inspector. It does no I/O.
func NewInspector(client *redlatch.Client) (*Inspector, error) {
	if client == nil {
		return nil, errNoClient
	}
	return &Inspector{(*core.Client)(client)}, nil
}

// Reports returns what each live process last reported of each of its caches, sorted by cache, host and PID.
func (i *Inspector) Reports(ctx context.Context) ([]Report, error) {
	call := reportsScript.Call([]string{i.client.Settings().Keys.CacheReports()}, 0)
	if err := i.client.Run(ctx, call); err != nil {
		return nil, err
	}
	texts, err := call.Texts()
	var reports []Report
	for _, text := range texts {
		var stored storedReport
		if json.Unmarshal([]byte(text), &stored) == nil && stored.Format == 1 {
			reports = append(reports, Report{string(stored.Name), stored.Host, stored.PID, stored.Stats})
		}
	}
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.Cache, b.Cache), cmp.Compare(a.Host, b.Host), cmp.Compare(a.PID, b.PID))
	})
	return reports, err
}

// Keys returns the Redis keys that a cache may have made for its own state, and for the entries of the given keys. One of them,
// that of the reports, is shared by all caches of the prefix.
func (i *Inspector) Keys(name string, keys ...string) []string {
	space := i.client.Settings().Keys
	of := space.Cache(name)
	all := append([]string{of.Roster, space.CacheReports()}, of.Shards[:]...)
	for _, key := range keys {
		_, redisKey := of.Entry(key)
		all = append(all, redisKey)
	}
	return all
}

// Exists reports whether any process has used a cache of that name.
func (i *Inspector) Exists(ctx context.Context, name string) (bool, error) {
	of := i.client.Settings().Keys.Cache(name)
	return i.anyExists(ctx, append(of.Shards[:], of.Roster)...)
}

func (i *Inspector) anyExists(ctx context.Context, keys ...string) (bool, error) {
	calls := make([]*script.Call, len(keys))
	for n := range keys {
		calls[n] = existsScript.Call(keys[n:n+1], 0)
	}
	if err := i.client.Run(ctx, calls...); err != nil {
		return false, err
	}
	for _, call := range calls {
		if reply, err := call.Ints(); err != nil || reply[0] == 1 {
			return err == nil, err
		}
	}
	return false, nil
}

// Entry is what Redis holds for a key.
type Entry struct {
	// RedisKey is where.
	RedisKey string
	// Absent says that the key is cached as not found.
	Absent bool
	// Value is the bytes that the codec wrote, and StoredBytes the size of the entry in Redis, perhaps compressed.
	Value       []byte
	StoredBytes int
	Tags        int
	// Age counts from the start of its load. ExpiresIn is negative for a value that is kept under Config.StaleFor.
	Age, ExpiresIn time.Duration
}

// Show returns the entry for a key of the named cache, or [ErrNotCached] if it has none, or one that has been invalidated.
func (i *Inspector) Show(ctx context.Context, name, key string) (Entry, error) {
	if err := errors.Join(checkLength("name", name, MaxNameLength), checkLength("key", key, MaxKeyLength)); err != nil {
		return Entry{}, err
	}
	s := newShards(i.client, name)
	p := s.placeOf(key)
	if exists, err := i.anyExists(ctx, s.keys.Shards[p.shard]); !exists { // or a look would make the shard
		return Entry{}, cmp.Or(err, ErrNotCached)
	}
	a := s.runAlone(ctx, claimScript, newOp(opPeek, p))
	e := entry(a.verdict)
	if a.err != nil || !e.belongsTo(a.at.generation) {
		return Entry{}, cmp.Or(a.err, ErrNotCached)
	}
	value, err := e.unpack(largestValue)
	return Entry{
		RedisKey: p.key, Absent: e.origin() == originAbsent, Value: []byte(value), StoredBytes: len(e), Tags: len(e.tags()) / tagDigits,
		Age:       time.Duration(max(a.at.now-parseTime(e.began()), 0)) * time.Microsecond,
		ExpiresIn: time.Duration(e.expiry()-a.at.now) * time.Microsecond,
	}, err
}
