package redlatch

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/script"
)

// Client is a connection to Redis and a key prefix. It is safe for concurrent use. Make one for each process and share
// it: calls made through one client travel together.
type Client core.Client

// New returns a client that borrows rdb and never closes it. It does no I/O.
//
// rdb may be a standalone, Sentinel (failover) or Cluster client, with either protocol version. Clients that can move a
// key to an unrelated server, as a Ring does, are refused: a lock would be free there while it is held.
func New(rdb redis.UniversalClient, config Config) (*Client, error) {
	switch rdb.(type) {
	case nil:
		return nil, errors.New("redlatch: the go-redis client is nil; pass one, or use Open")
	case *redis.Ring, *redis.MultiDBClient:
		return nil, errors.New("redlatch: a Ring or MultiDB client moves keys between unrelated servers; use a standalone, Sentinel or Cluster client")
	}
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	settings.Redis = rdb
	return (*Client)(core.New(settings)), nil
}

func (c *Client) core() *core.Client { return (*core.Client)(c) }

// Redis returns the go-redis client, for commands of your own. If Open made it, Close closes it.
func (c *Client) Redis() redis.UniversalClient { return c.core().Settings().Redis }

// MaxLease returns the Config.MaxLease in force.
func (c *Client) MaxLease() time.Duration { return c.core().Settings().MaxLease }

// DeclareFresh states that nobody has used this prefix, so that the first lock or invalidation on a server that has just
// started need not wait for holders whom Redis may have forgotten. State that exists is never touched, so call it before
// any lock, and before making a cache.
//
// It is for tests and one-time set-up. Never call it when a service starts: after a restart of Redis the statement
// would be false, and two holders could follow.
func (c *Client) DeclareFresh(ctx context.Context) error {
	return c.onEveryTable(ctx, func(key string) *script.Call { return epoch.DeclareFresh(key, c.MaxLease()) })
}

// Close ends the context of every hold, releases the locks, fails waiting calls with ErrClosed, and waits for the
// client's goroutines. A function running under Do gets a second to return before its lock is released. If it does not,
// or Redis does not confirm a release, Close returns an error, and that lock lapses with its lease.
// Before all that, queues' workers stop, and running jobs get their grace.
// Caches leave their membership and cancel their loads; Close returns an error if a loader does not return, or an
// invalidation could not be delivered. Close may be called again, and returns the same result.
//
// A request that hangs on a borrowed go-redis client delays Close until that client's read time-out.
func (c *Client) Close() error { return c.core().Close() }

// onEveryTable makes a call on each lock table, and returns the first error.
func (c *Client) onEveryTable(ctx context.Context, callOn func(key string) *script.Call) error {
	var calls []*script.Call
	for _, key := range c.core().Settings().Keys.Locks() {
		calls = append(calls, callOn(key))
	}
	if err := c.core().Run(ctx, calls...); err != nil {
		return err
	}
	for _, call := range calls {
		if err := call.Err(); err != nil {
			return err
		}
	}
	return nil
}
