// Package core is the inside of a redlatch.Client: what the features of one client share, and their lifetime.
package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// ErrClosed is the error of every call on a closed client.
var ErrClosed = errors.New("redlatch: the client is closed")

// joinLimit bounds Close on a borrowed client that has its socket time-outs turned off.
const joinLimit = 30 * time.Second

// Settings are a client's validated configuration.
type Settings struct {
	Redis    redis.UniversalClient
	Owned    bool // Close closes Redis
	Keys     keyspace.Space
	MaxLease time.Duration
	Logger   *slog.Logger
}

// OneServer reports whether every key is reached through the same connection pool.
func (s *Settings) OneServer() bool {
	_, plain := s.Redis.(*redis.Client)
	return plain
}

// Address returns where a plain client connects to, or nothing for Sentinel and Cluster.
func (s *Settings) Address() string {
	if plain, ok := s.Redis.(*redis.Client); ok && strings.ContainsAny(plain.Options().Addr, ":/") {
		return plain.Options().Addr
	}
	return ""
}

// Client has no exported field, because redlatch.Client is defined as this struct.
type Client struct {
	settings Settings
	ctx      context.Context // ends once the parts have drained
	cancel   context.CancelFunc
	close    func() error
	warned   sync.Map

	partsMu sync.Mutex
	parts   map[reflect.Type]Part // nil once Close has begun

	goMu       sync.Mutex // orders Go against the end of ctx
	goroutines sync.WaitGroup
}

// Part is state that a feature keeps once for each client.
type Part interface {
	// Drain refuses new calls and gives back what the part holds in Redis. Background goroutines still run.
	Drain() error
}

// Host is a Part whose Drain waits for users' code, which may still use the other parts. It drains before them.
type Host interface {
	Part
	Hosts()
}

// New returns a client, which has started no goroutine yet.
func New(settings Settings) *Client {
	c := &Client{settings: settings, parts: map[reflect.Type]Part{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	return c
}

// Settings returns what the client was made with.
func (c *Client) Settings() *Settings { return &c.settings }

// Done is closed once Close has drained the parts.
func (c *Client) Done() <-chan struct{} { return c.ctx.Done() }

// Shared returns the client's one P, which build makes on first use.
func Shared[P Part](c *Client, build func(*Client) P) (P, error) {
	c.partsMu.Lock()
	defer c.partsMu.Unlock()
	part, ok := c.parts[reflect.TypeFor[P]()].(P)
	if c.parts == nil {
		return part, ErrClosed
	}
	if !ok {
		part = build(c)
		c.parts[reflect.TypeFor[P]()] = part
	}
	return part, nil
}

// Go runs work on a goroutine that Close ends and joins. It returns false if the client is closed.
func (c *Client) Go(work func(ctx context.Context)) bool {
	c.goMu.Lock()
	defer c.goMu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.goroutines.Go(func() { work(c.ctx) })
	return true
}

// Run makes calls outside any batch, and returns as soon as ctx ends. After an error from Run the calls must not be
// read; otherwise each has its own outcome.
func (c *Client) Run(ctx context.Context, calls ...*script.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan struct{})
	if !c.Go(func(context.Context) {
		defer close(done)
		script.Run(ctx, c.settings.Redis, calls...)
	}) {
		return ErrClosed
	}
	select {
	case <-done:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return ErrClosed
	}
}

// WarnOnce logs a message the first time that this client meets it.
func (c *Client) WarnOnce(message string) {
	if _, repeated := c.warned.LoadOrStore(message, true); !repeated {
		c.settings.Logger.Warn(message, "prefix", string(c.settings.Keys))
	}
}

// Close drains the parts and joins every goroutine. Later calls return the same result.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	c.partsMu.Lock()
	parts := c.parts
	c.parts = nil
	c.partsMu.Unlock()

	var errs []error
	for _, hosts := range []bool{true, false} {
		for _, part := range parts {
			if _, isHost := part.(Host); isHost == hosts {
				errs = append(errs, part.Drain())
			}
		}
	}
	c.goMu.Lock()
	c.cancel()
	c.goMu.Unlock()
	if c.settings.Owned {
		errs = append(errs, c.settings.Redis.Close())
	}

	joined := make(chan struct{})
	go func() {
		c.goroutines.Wait()
		close(joined)
	}()
	select {
	case <-joined:
	case <-time.After(joinLimit):
		errs = append(errs, fmt.Errorf("%w: a request still hangs; close the go-redis client to end it", script.ErrUnavailable))
	}
	return errors.Join(errs...)
}
