package cache

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2/stats"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/codec"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/notify"
)

// sweepEvery is how often memory is freed of values that have expired.
const sweepEvery = 30 * time.Second

// Cache is a named cache of values of one type. It is safe for concurrent use.
//
// It lives until its client is closed, so make one for each name when the program starts.
type Cache[V any] struct {
	name   string
	config Config[V]
	coder  coder[V]
	shared bool // callers can be given the same value

	life        *lifetime
	local       *local[V] // nil without the tier in memory, as is member
	member      *member
	remote      *remote
	invalidator *invalidator

	airborne flights[V]
	slots    chan struct{} // one for each running load
	dueReads *dueReads     // only without the tier in memory
	// missRun counts the reads in a row that Redis had nothing for.
	missRun atomic.Int32
	counts  counts
}

// New returns a cache. Processes share it if they have the same prefix and name. It does no I/O itself, but joins the cache's
// members in the background.
func New[V any](client *redlatch.Client, name string, config Config[V]) (*Cache[V], error) {
	if client == nil {
		return nil, errNoClient
	}
	config, err := config.withDefaults()
	if err = errors.Join(checkLength("name", name, MaxNameLength), err); err != nil {
		return nil, err
	}
	c := &Cache[V]{name: name, config: config, coder: plugged[V]{config.Codec}, shared: config.Immutable || codec.Shareable[V]()}
	if config.Codec == nil {
		if c.coder, err = codec.For[V](); err != nil {
			return nil, fmt.Errorf("cache: %w", err)
		}
	}
	inner := (*core.Client)(client)
	hub, err := notify.For(inner)
	if err != nil {
		return nil, err
	}
	if c.life, err = lifetimeOf(inner); err != nil {
		return nil, err
	}
	c.connect(newShards(inner, name), hub)
	return c, nil
}

var errNoClient = errors.New("cache: the client is nil; make one with redlatch.New or redlatch.Open")

func (c *Cache[V]) connect(s *shards, hub *notify.Hub) {
	r := &roster{shards: s}
	c.remote, c.slots, c.counts.hits = newRemote(s, c.config.RedisTimeout, c.life), make(chan struct{}, c.config.MaxLoads), stats.NewCounter()
	c.invalidator = &invalidator{remote: c.remote, announcer: newAnnouncer(r, c.life), life: c.life}
	if c.config.DisableLocal {
		c.dueReads = new(dueReads)
	} else {
		c.local = newLocal[V](c.config.LocalBytes, c.config.Tags != nil)
		c.member, c.invalidator.tier = newMember(r, c.local, c.life, c.config.MaxStaleness), c.local
		c.life.start(c.member.run)
		s.client.Go(c.member.acknowledge)
		c.life.start(func() {
			for sleep(c.life.open, sweepEvery) {
				c.local.sweep()
			}
		})
	}
	c.life.reporter.add(s.id, c)
	hub.Listen(s.client.Settings().Keys.Inbox(s.id), c.invalidator.announcer)
	hub.Listen(s.keys.Channel, listener[V]{c})
}

// Name returns the name that the cache was made with.
func (c *Cache[V]) Name() string { return c.name }

// listener hears the cache's channel: i<announcement>, or w<Redis key> when a lease that others wait for has ended.
type listener[V any] struct{ cache *Cache[V] }

func (l listener[V]) Message(payload string) {
	c := l.cache
	if key, ok := strings.CutPrefix(payload, "w"); ok {
		c.airborne.wake(key)
	} else if announcement, ok := strings.CutPrefix(payload, "i"); ok && c.member != nil {
		c.member.hear(announcement)
	}
}

func (l listener[V]) Subscribed(live bool) {
	l.cache.airborne.subscribed.Store(live)
	if l.cache.member != nil {
		l.cache.member.setSubscribed(live)
	}
}
