package cache

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

const never = lease.Instant(math.MaxInt64)

// item is a value, or the absence of one, as a process holds it. But for dueReads, it does not change once others can see it.
type item[V any] struct {
	value   V      // if callers may share it
	payload string // otherwise, to decode a copy for each
	absent  bool

	// No invalidation that returned before asOf has outdated the value.
	asOf               lease.Instant
	refreshAt, expires lease.Instant
	// The rest is of its entry, if it has one.
	began int64
	tags  string
	size  int

	dueReads atomic.Int32 // since refreshAt, up to two or so
}

// open returns a caller's own copy of an item's value.
func (c *Cache[V]) open(it *item[V]) (V, error) {
	switch {
	case it.absent:
		return it.value, ErrNotFound
	case c.shared:
		return it.value, nil
	}
	var value V
	if err := c.coder.Decode(it.payload, &value); err != nil {
		return it.value, fmt.Errorf("cache: decode a value that was just encoded: %w", err)
	}
	return value, nil
}

// decode returns the item for the verdict on a read, perhaps an expired one, and a copy of its value for one caller. It
// returns nil if there is no entry that can be used.
func (c *Cache[V]) decode(a answer) (it *item[V], own V) {
	e := entry(a.verdict)
	if a.err != nil || !e.belongsTo(a.at.generation) {
		return nil, own
	}
	it = &item[V]{absent: e.origin() == originAbsent, asOf: a.at.sent}
	if !it.absent {
		payload, err := e.unpack(c.config.MaxValueBytes)
		if err != nil || c.coder.Decode(payload, &it.value) != nil {
			c.counts.undecodable.Add(1)
			return nil, own
		}
		if own, it.size = it.value, len(payload); !c.shared {
			it.value, it.payload = *new(V), payload
		}
	}
	c.describe(it, e, a.at)
	return it, own
}

// describe gives an item the times and tags of its entry.
func (c *Cache[V]) describe(it *item[V], e entry, at *moment) {
	expiry := e.expiry()
	it.began, it.expires, it.refreshAt = parseTime(e.began()), at.instant(expiry), never
	it.tags = strings.Clone(e.tags()) // or they would keep the whole entry alive
	if e.origin() == originLoad && !c.config.DisableRefresh {
		it.refreshAt = at.instant(expiry - (expiry-it.began)/5)
	}
	it.size += e.payloadAt()
}

// encode returns the body for a value, or with nil for an absence. It is packed unless it is too large to store. The caller
// is done with it also after an error.
func (c *Cache[V]) encode(key string, value *V) (b *body, err error) {
	if b = newBody(); value == nil {
		return b, nil
	}
	if b.plain, err = c.coder.Append(b.plain, value); err != nil {
		return b, fmt.Errorf("cache: encode a value: %w", err)
	}
	if c.config.Tags != nil {
		tags := c.config.Tags(key, *value)
		if slices.Contains(tags, "") { // as from a field that is not set
			tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return tag == "" })
		}
		if err := checkAll("tag", tags, MaxTags); err != nil {
			return b, err
		}
		b.tags = hashTags(tags)
	}
	if !c.tooLarge(b) {
		b.pack(!c.config.DisableCompression)
	}
	return b, nil
}

func (c *Cache[V]) tooLarge(b *body) bool { return len(b.plain) > c.config.MaxValueBytes }

// lifetimeOf returns how long to keep a value, or with nil the absence of one. It is negative for not at all.
func (c *Cache[V]) lifetimeOf(key string, value *V) time.Duration {
	ttl := c.config.TTL
	if value == nil {
		ttl = c.config.NotFoundTTL
	} else if c.config.Lifetime != nil {
		if own := c.config.Lifetime(key, *value); own != 0 {
			ttl = min(own, longestTTL)
		}
	}
	return ttl - time.Duration(rand.Float64()*c.config.Jitter*float64(ttl)) //nolint:gosec // It only spreads load.
}

// store sends an entry, with the lease of the given id, and its version if it has one.
func (c *Cache[V]) store(p place, id string, e entry, version string) *op {
	keepUntil := e.expiry()
	if e.origin() != originAbsent {
		keepUntil += c.config.StaleFor.Microseconds()
	}
	if version == "" {
		return c.remote.send(opStore, p, id, string(e), formatMillis(keepUntil))
	}
	return c.remote.send(opStoreVersion, p, id, string(e), formatMillis(keepUntil), version)
}

// versionOf returns a value's version, as text that sorts as the numbers do, or "" if it has none.
func (c *Cache[V]) versionOf(value *V) string {
	if value == nil || c.config.Version == nil {
		return ""
	}
	return fmt.Sprintf("%020d", uint64(c.config.Version(*value))^1<<63)
}
