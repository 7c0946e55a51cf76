package bloom_test

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// long is a MaxLease with which no rebuild lapses, and tending is rare.
const long = 10 * time.Minute

var (
	// roomy gives no false positive among the keys of these tests.
	roomy = bloom.Config{Capacity: 5000, FalsePositiveRate: 1e-6}
	// Each list is long enough to have keys in every shard.
	members, later, strangers = expect.Numbered("member", 200), expect.Numbered("later", 200), expect.Numbered("stranger", 200)

	shardKeys = keyspace.Space("test").Bloom("user")
)

// peer is one client with the filter "user", as a separate process would have.
type peer struct {
	*bloom.Filter
	t      *testing.T
	client *redlatch.Client
	log    *expect.Log
}

func newPeer(t *testing.T, addr string, maxLease time.Duration) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: addr}), maxLease)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, maxLease time.Duration) *peer {
	t.Helper()
	p := &peer{t: t, log: &expect.Log{}}
	logger := slog.New(slog.NewTextHandler(p.log, nil))
	p.client = expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", MaxLease: maxLease, Logger: logger}))
	t.Cleanup(func() {
		_ = rdb.Close() // first, to end any request that the test left hanging
		_ = p.client.Close()
	})
	return p.with("user", roomy)
}

// pair starts a server, builds the filter from members, and returns two peers. The first goes through the proxy.
func pair(t *testing.T, maxLease time.Duration) (a, b *peer, proxy *redistest.Proxy, server *redistest.Server) {
	t.Helper()
	server = redistest.Start(t)
	proxy = redistest.NewProxy(t, server.Addr)
	a, b = newPeer(t, proxy.Addr, maxLease), newPeer(t, server.Addr, maxLease)
	b.rebuild(members)
	return a, b, proxy, server
}

// with returns the same client with another Filter.
func (p *peer) with(name string, config bloom.Config) *peer {
	other := *p
	other.Filter = expect.Must(bloom.New(p.client, name, config))
	return &other
}

func listing(lists ...[]string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, key := range slices.Concat(lists...) {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// meanwhile lists members once event has run, which is in the middle of a Rebuild.
func meanwhile(event func()) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		event()
		listing(members)(yield)
	}
}

func (p *peer) rebuild(lists ...[]string) {
	p.t.Helper()
	expect.Nil(p.t, p.Rebuild(expect.Patient(p.t), listing(lists...)))
}

func (p *peer) add(keys []string) {
	p.t.Helper()
	expect.Nil(p.t, p.Add(expect.Patient(p.t), keys...))
}

func (p *peer) maybes(keys []string) (count int) {
	p.t.Helper()
	answers, err := p.MayContainMany(expect.Patient(p.t), keys)
	expect.Nil(p.t, err)
	for _, maybe := range answers {
		if maybe {
			count++
		}
	}
	return count
}

func (p *peer) wantMaybe(lists ...[]string) {
	p.t.Helper()
	keys := slices.Concat(lists...)
	expect.Equal(p.t, `keys with "maybe"`, p.maybes(keys), len(keys))
}

// wantWorking checks that the filter has the listed keys, and rules out the strangers.
func (p *peer) wantWorking(lists ...[]string) {
	p.t.Helper()
	p.wantMaybe(lists...)
	expect.Equal(p.t, `strangers with "maybe"`, p.maybes(strangers), 0)
}

func (p *peer) status() bloom.Status {
	p.t.Helper()
	status, err := p.Status(expect.Patient(p.t))
	expect.Nil(p.t, err)
	return status
}

// fields counts the fields of all shards.
func fields(server *redistest.Server) (count int64) {
	for _, key := range shardKeys {
		count += expect.Must(server.Admin.HLen(context.Background(), key).Result())
	}
	return count
}

// keepBusy has goroutines add keys and look them up until stop is called, which returns what they added.
func keepBusy(peers ...*peer) (stop func() []string) {
	var group sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	added := make([][]string, 4*len(peers))
	for i := range added {
		p := peers[i%len(peers)]
		group.Go(func() {
			for _, key := range expect.Numbered(string(rune('a'+i)), 200) {
				err := p.Add(context.Background(), key)
				added[i] = append(added[i], key)
				answers, lookErr := p.MayContainMany(context.Background(), added[i][max(len(added[i])-8, 0):])
				if err != nil || lookErr != nil || slices.Contains(answers, false) {
					p.t.Errorf("after adding %s (%v) the answers are %v (%v)", key, err, answers, lookErr)
					return
				}
				if ctx.Err() != nil {
					return
				}
			}
		})
	}
	return func() []string {
		cancel()
		group.Wait()
		return slices.Concat(added...)
	}
}
