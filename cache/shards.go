package cache

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

//go:embed lua
var luaFiles embed.FS

func loadScript(name string) *script.Script { return script.Load(name, luaFiles, epoch.Lua) }

var (
	readScript   = loadScript("read.lua")
	claimScript  = loadScript("claim.lua")
	settleScript = loadScript("settle.lua")
	eraseScript  = loadScript("erase.lua")
)

const (
	// longestLease is how long a dead process holds up a load or an invalidation, unless MaxLease is shorter.
	longestLease = 2 * time.Second
	// A Cache has a random id. That of a lease adds a counter.
	idLength, leaseIDLength = 16, 24
)

// shards speaks the protocol of shard.lua for one cache.
type shards struct {
	client *core.Client
	keys   keyspace.Cache
	id     string
	lease  time.Duration

	maxLeaseText, leaseText string
	leases                  atomic.Uint32
	witnesses               [keyspace.Shards]epoch.Witness
}

func newShards(client *core.Client, name string) *shards {
	settings := client.Settings()
	s := &shards{client: client, keys: settings.Keys.Cache(name), id: rand.Text()[:idLength], lease: min(longestLease, settings.MaxLease)}
	s.maxLeaseText, s.leaseText = strconv.FormatInt(settings.MaxLease.Microseconds(), 10), strconv.FormatInt(s.lease.Microseconds(), 10)
	return s
}

func (s *shards) placeOf(key string) (p place) {
	p.shard, p.key = s.keys.Entry(key)
	return p
}

// header is the place of an op on a shard as a whole.
func (s *shards) header(shard int) place { return place{shard, s.keys.Shards[shard]} }

func (s *shards) newLeaseID() string {
	var counter [4]byte
	var digits [leaseIDLength - idLength]byte
	binary.BigEndian.PutUint32(counter[:], s.leases.Add(1))
	hex.Encode(digits[:], counter[:])
	return s.id + string(digits[:])
}

// request is one call of a script, for ops of one or more shards.
type request struct {
	call *script.Call
	ops  []*op // those of a shard stand together
	id   string
	sent lease.Instant

	shards int
	seen   [keyspace.Shards]string
}

// newRequest returns nil if none of the ops is still wanted.
func (s *shards) newRequest(source *script.Script, groups []batch.Group[*op]) *request {
	count := 0
	for _, g := range groups {
		count += len(g.Items)
	}
	r := &request{ops: make([]*op, 0, count), id: s.newLeaseID()}
	program, args := make([]byte, 0, len(groups)+count), 0
	for _, g := range groups {
		start := len(r.ops)
		for _, o := range g.Items {
			if !o.over.Load() || opStore <= o.kind && o.kind <= opWaive { // which free a lease
				r.ops, args = append(r.ops, o), args+len(o.args)
			}
		}
		if len(r.ops) == start {
			continue
		}
		r.shards++
		if source == readScript {
			program = append(program, 0)
			continue
		}
		program = append(program, byte(len(r.ops)-start))
		for _, o := range r.ops[start:] {
			program = append(program, byte(o.kind))
		}
	}
	if len(r.ops) == 0 {
		return nil
	}

	r.call = source.BulkCall(len(program), 5+r.shards+args)
	for i, o := range r.ops {
		if r.startsShard(i) {
			r.call.Ref(&s.keys.Shards[o.shard])
		}
		if source == readScript {
			r.call.ReadFirst(&o.key)
		} else {
			r.call.Ref(&o.key)
		}
	}
	r.call.Ref(&s.maxLeaseText).Ref(&s.leaseText).Ref(&s.keys.Channel).Ref(&r.id).Text(string(program))
	for i, o := range r.ops {
		if r.startsShard(i) {
			r.seen[o.shard] = formatTime(s.witnesses[o.shard].Seen())
			r.call.Ref(&r.seen[o.shard])
		}
		for a := range o.args {
			r.call.Ref(&o.args[a])
		}
	}
	r.sent = lease.Now()
	return r
}

func (r *request) startsShard(i int) bool { return i == 0 || r.ops[i].shard != r.ops[i-1].shard }

// deliver calls each for every op of a request that has run, unless it returns an error.
func (s *shards) deliver(r *request, each func(o *op, a answer)) error {
	reply, err := r.call.Texts()
	var values []string
	if err == nil && r.ops[0].kind == opRead {
		values, err = r.call.Values()
	}
	if err != nil {
		return err
	}
	if reply[1] == "1" {
		s.client.WarnOnce(epoch.BlindWarning)
	}

	now, received, moments, rest := parseTime(reply[0]), lease.Now(), make([]moment, 0, r.shards), reply[2:]
	shard := -1
	for i, o := range r.ops {
		if o.shard != shard {
			shard, moments = o.shard, append(moments, moment{r.id, rest[0], rest[1], now, r.sent, received})
			s.witnesses[shard].Saw(parseTime(rest[1]))
			rest = rest[2:]
		}
		a := answer{at: &moments[len(moments)-1]}
		if values != nil {
			a.verdict = values[i]
		} else {
			a.verdict, rest = rest[0], rest[1:]
		}
		each(o, a)
	}
	return nil
}

// runAlone runs one op outside any batch.
func (s *shards) runAlone(ctx context.Context, source *script.Script, o *op) (result answer) {
	r := s.newRequest(source, []batch.Group[*op]{{Shard: o.shard, Items: []*op{o}}})
	if result.err = s.client.Run(ctx, r.call); result.err == nil {
		result.err = s.deliver(r, func(_ *op, a answer) { result = a })
	}
	return result
}
