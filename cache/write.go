package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
)

// Invalidate removes keys from the cache. Call it after the write to the database has committed. Once it has returned nil,
// no Get that starts in any process returns an older value.
//
// It waits for the other processes that serve this cache from memory, for up to 2 s if one has died. If ctx ends, or Redis is
// unavailable for 5 s, it returns an error and goes on in the background for as long as the client is open. Package outbox
// also survives a crash.
func (c *Cache[V]) Invalidate(ctx context.Context, keys ...string) error {
	if err := checkAll("key", keys, MaxKeys); err != nil {
		return err
	}
	return c.invalidate(ctx, change{keys: slices.Clone(keys)})
}

// InvalidateTags is Invalidate for every value to which Config.Tags gave one of the tags. Its cost does not depend on how many
// they are. An absence has no tags.
func (c *Cache[V]) InvalidateTags(ctx context.Context, tags ...string) error {
	if err := checkAll("tag", tags, MaxKeys); err != nil {
		return err
	}
	return c.invalidate(ctx, change{tags: hashTags(tags)})
}

// Clear is Invalidate for every key, in constant time. Redis frees the values as they expire.
func (c *Cache[V]) Clear(ctx context.Context) error { return c.invalidate(ctx, change{all: true}) }

func (c *Cache[V]) invalidate(ctx context.Context, what change) error {
	c.counts.invalidations.Add(1)
	return c.invalidator.detach(ctx, what, func() (<-chan struct{}, error) { return c.invalidator.apply(what) })
}

// Write runs a write to the database, and then invalidates the keys that it changes. It also does so if write fails or panics,
// or ctx ends, because a commit may have gone through all the same. It returns the errors of both steps, joined.
func (c *Cache[V]) Write(ctx context.Context, write func(ctx context.Context) error, keys ...string) (err error) {
	if write == nil || len(keys) == 0 {
		return errors.New("cache: Write needs a function, and the keys that it changes")
	}
	if err := errors.Join(checkAll("key", keys, MaxKeys), c.ended(ctx)); err != nil {
		return err
	}
	defer func() {
		if failure := c.Invalidate(ctx, keys...); failure != nil {
			err = errors.Join(err, fmt.Errorf("%w: %w", ErrNotInvalidated, failure))
		}
	}()
	return write(ctx)
}

// Expiry says when a value that is Set expires. The zero value stands for the cache's TTL.
type Expiry struct {
	// After counts from when the value is stored. At is judged by the clock of Redis. Set at most one; neither has jitter.
	After time.Duration
	At    time.Time
}

// Set is Invalidate that leaves a value in place of the old one. Such a value is not refreshed ahead of its expiry.
//
// Two processes that each write to the database and then call Set can do so in either order. Use Invalidate for that, or
// SetIfNewer.
func (c *Cache[V]) Set(ctx context.Context, key string, value V, expiry Expiry) error {
	_, err := c.set(ctx, key, value, expiry, false)
	return err
}

// SetIfNewer is Set, unless the key has had a value with the same or a higher Config.Version; it then returns false. The version
// of the last value stored is remembered until that would have expired, through Invalidate but not Clear.
func (c *Cache[V]) SetIfNewer(ctx context.Context, key string, value V, expiry Expiry) (bool, error) {
	if c.config.Version == nil {
		return false, errors.New("cache: SetIfNewer needs Config.Version")
	}
	return c.set(ctx, key, value, expiry, true)
}

func (c *Cache[V]) set(ctx context.Context, key string, value V, expiry Expiry, ifNewer bool) (bool, error) {
	if err := errors.Join(checkLength("key", key, MaxKeyLength), c.ended(ctx)); err != nil {
		return false, err
	}
	if expiry.After < 0 || expiry.After > longestTTL || expiry.After != 0 && !expiry.At.IsZero() {
		return false, fmt.Errorf("cache: Expiry.After is %v; use up to 10 years, and only without Expiry.At", expiry.After)
	}
	b, err := c.encode(key, &value)
	if err != nil {
		return false, err
	}
	s := setter[V]{Cache: c, key: key, body: b, expiry: expiry, version: c.versionOf(&value)}
	if ifNewer {
		s.ifNewer = s.version
	}
	if expiry.After == 0 && expiry.At.IsZero() {
		s.expiry.After = c.lifetimeOf(key, &value)
	}
	c.counts.invalidations.Add(1)
	err = c.invalidator.detach(ctx, change{keys: []string{key}}, func() (<-chan struct{}, error) { return s.run(ctx) })
	if err != nil {
		return false, err
	}
	return s.won, s.notStored
}

// setter is a Set in progress. It takes the key's lease by force and then stores as a load does, so that neither a repeated
// nor a late request can overwrite what came after it.
type setter[V any] struct {
	*Cache[V]
	key              string
	body             *body
	expiry           Expiry
	ifNewer, version string

	won       bool
	notStored error
}

func (s *setter[V]) run(caller context.Context) (<-chan struct{}, error) {
	defer s.body.done()
	p, stem, id := s.remote.placeOf(s.key), rand.Text()[:leaseIDLength-2], ""
	var seized answer
	tries := 0
	if err := s.invalidator.persist(func(ctx context.Context) error {
		// Each try has an id of its own, or one that comes late could revive the lease for a store that comes late too.
		tries, id = tries+1, fmt.Sprintf("%s%02x", stem, tries)
		seized = s.remote.send(opSeize, p, id+s.ifNewer).await(ctx)
		return seized.err
	}); err != nil {
		return nil, err
	}

	var settle *op
	switch s.won = seized.verdict == verdictLeased; {
	case !s.won: // members may still have an older value, if a load has brought this version to Redis
	case s.tooLarge(s.body):
		s.notStored = fmt.Errorf("%w: %d bytes, where Config.MaxValueBytes is %d", ErrTooLarge, len(s.body.plain), s.config.MaxValueBytes)
		fallthrough
	case caller.Err() != nil, s.expiry.After < 0: // a caller who has left may have written something newer since
		settle = s.remote.send(opRelease, p, id)
	default:
		settle = s.store(p, id, newEntry(seized.at, s.expiresAt(seized.at), originSet, s.body), s.version)
	}
	over, err := s.invalidator.announce(change{keys: []string{s.key}})
	if settle != nil {
		if a := settle.await(s.life.lingering); a.verdict == verdictFull {
			s.notStored = fmt.Errorf("%w: it is full; the older value has been invalidated", redlatch.ErrUnavailable)
		} else if a.err != nil {
			s.notStored = fmt.Errorf("%w; the older value has been invalidated, and the new one may not be stored", a.err)
		}
	}
	return over, err
}

func (s *setter[V]) expiresAt(at *moment) int64 {
	if s.expiry.At.IsZero() {
		return at.serverTime() + s.expiry.After.Microseconds()
	}
	left := s.expiry.At.Sub(time.UnixMicro(at.now))
	return at.now + min(max(left, 0), longestTTL).Microseconds()
}
