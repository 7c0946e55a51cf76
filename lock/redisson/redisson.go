// Package redisson has locks that are shared with Java programs: each excludes and wakes Redisson's RLock of the same name,
// and the other way round.
//
// The layout is Redisson's, so the keys lie outside the client's prefix, waiters are not served in turn, and a Redis that
// loses writes can grant a lock twice. Where no Java program needs the lock, use package lock. docs/redisson.md has the
// details.
package redisson

import (
	"errors"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/lock"
)

// Config configures a Locker. The zero value is ready to use. Fair and AtLeast are refused with [errors.ErrUnsupported].
type Config struct {
	lock.Config

	// Fenced takes tokens from the counter of Redisson's RFencedLock, so that those of Java and Go rise together. As in
	// Java, each name's counter stays in Redis for ever. Without it, tokens come from the server's clock and a free lock
	// has no key. The two kinds of token cannot be compared, so all users of a name should agree.
	Fenced bool
}

// A client has one engine for each type of store.
type (
	clockStore   struct{ *store }
	counterStore struct{ *store }
)

// New returns a Locker whose names are those of Redisson's getLock and getFencedLock. It does no I/O.
func New(client *redlatch.Client, config Config) (*lock.Locker, error) {
	if client == nil {
		return nil, errors.New("redisson: the client is nil; make one with redlatch.New or redlatch.Open")
	}
	inner := (*core.Client)(client)
	watcher, err := core.Shared(inner, newWatcher)
	if err != nil {
		return nil, err
	}
	if config.Fenced {
		return lock.NewOn(inner, func(c *core.Client) counterStore { return counterStore{newStore(c, watcher, true)} }, config.Config)
	}
	return lock.NewOn(inner, func(c *core.Client) clockStore { return clockStore{newStore(c, watcher, false)} }, config.Config)
}
