package zookeeper

import (
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/lock"
)

// Client is a session with a ZooKeeper ensemble, which it replaces if it expires. It is safe for concurrent use. Make one
// for each process and share it.
type Client struct {
	core  *core.Client
	store *store
}

// Open starts a session, and creates the root if it is missing. Each of servers is a host or host:port of one ensemble.
// If none of them answers, the error matches redlatch.ErrUnavailable. ctx bounds only Open.
func Open(ctx context.Context, servers []string, config Config) (*Client, error) {
	settings, err := config.settings(servers)
	if err != nil {
		return nil, err
	}
	client := core.New(core.Settings{Logger: settings.Logger})
	store := newStore(client, settings)
	if err := store.open(ctx); err != nil {
		return nil, err
	}
	return &Client{core: client, store: store}, nil
}

// Locker returns a Locker. It does no I/O. The lease may be up to half the session timeout that ZooKeeper granted to Open,
// and that is the default. AtLeast, semaphores, Takeover, Downgrade, Export and Import fail with errors.ErrUnsupported.
func (c *Client) Locker(config lock.Config) (*lock.Locker, error) {
	return lock.NewOn(c.core, func(*core.Client) *store { return c.store }, config)
}

// Close ends the context of every hold, releases the locks, fails waiting calls with redlatch.ErrClosed, ends the session,
// and waits for the client's goroutines. A function running under Do gets a second to return. If it does not, or ZooKeeper
// does not confirm a release, Close returns an error, and that lock lapses with the session at the latest. Close may be
// called again, and returns the same result.
func (c *Client) Close() error { return c.core.Close() }
