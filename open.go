package redlatch

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/script"
)

// greeting does nothing but what every script does first. It fails on an old server, a replica or a forbidden key.
var greeting = script.New("--#include observe.lua\nreturn {}", epoch.Lua)

// Open connects to the Redis at url, checks that it can be used, and returns a client that owns the connection.
// ctx bounds only the check. The forms are:
//
//	redis://[user:password@]host[:port][/database]
//	unix://[user:password@]/path/to/redis.sock[?db=database]
//	redis+sentinel://[user:password@]host[:port][,host[:port]…]/primary-name[/database]
//	redis+cluster://[user:password@]host[:port][,host[:port]…]
//
// Write rediss for TLS. The user and password are those of the data servers; Sentinels with their own take the options
// sentinel_username and sentinel_password. Other options are those of go-redis, such as ?protocol=2&pool_size=20.
// A redis:// URL that leads to a node of a Cluster opens the Cluster. No error shows the password.
func Open(ctx context.Context, url string, config Config) (*Client, error) {
	target, settings, err := prepare(url, config)
	if err != nil {
		return nil, err
	}
	c, err := connect(ctx, target, settings)
	if target.topology == standalone && script.HasCode(err, "MOVED") {
		target.topology = cluster
		c, err = connect(ctx, target, settings)
	}
	return c, err
}

// NewFromURL is Open without the check, for a server that may be down just now, as one of a quorum may. It does no I/O, so
// a Cluster needs a redis+cluster:// URL.
func NewFromURL(url string, config Config) (*Client, error) {
	target, settings, err := prepare(url, config)
	if err != nil {
		return nil, err
	}
	return newOwner(target, settings)
}

func prepare(url string, config Config) (*target, core.Settings, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, settings, err
	}
	target, err := parseURL(url)
	return target, settings, err
}

func newOwner(target *target, settings core.Settings) (*Client, error) {
	rdb, err := target.newClient()
	if err != nil {
		return nil, err
	}
	settings.Redis, settings.Owned = rdb, true
	return (*Client)(core.New(settings)), nil
}

func connect(ctx context.Context, target *target, settings core.Settings) (*Client, error) {
	c, err := newOwner(target, settings)
	if err != nil {
		return nil, err
	}
	err = c.onEveryTable(ctx, func(key string) *script.Call { return greeting.Call([]string{key}, 0) })
	if err == nil {
		return c, nil
	}
	_ = c.Close() // nothing is held yet

	cure := "check that Redis runs there"
	if target.url.Scheme != "unix" {
		cure += ", and whether it wants TLS (rediss://)"
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w: no answer from %s (%w); %s", ErrUnavailable, target.address(), err, cure)
	case script.Transient(err) && script.HasCode(err, ""):
		return nil, fmt.Errorf("%w; the address is %s: %s", err, target.address(), cure)
	case target.topology == sentinel && script.HasCode(err, "redis:"): // go-redis's word for a nil reply
		return nil, errors.New("redlatch: the Sentinels know no such primary; check the primary's name in the URL")
	case target.topology == sentinel && (script.HasCode(err, "WRONGPASS") || script.HasCode(err, "NOAUTH")):
		return nil, fmt.Errorf("%w; Sentinels take theirs from the options sentinel_username and sentinel_password", err)
	case strings.Contains(err.Error(), "cluster support disabled"):
		return nil, errors.New("redlatch: the server is not part of a Cluster; use a redis:// URL")
	}
	return nil, err
}
