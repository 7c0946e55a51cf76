package lock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

// MaxFenceArgs is the most arguments that [Fence.Do] passes on.
const MaxFenceArgs = 4000

var fenceScript = script.Load("fence.lua", luaFiles)

// ErrStaleToken matches every [*StaleTokenError].
var ErrStaleToken = errors.New("lock: the token is stale")

// StaleTokenError means that a later holder has used the key, so the call did nothing and this holder must stop.
type StaleTokenError struct {
	Key string
	// Token is the one that was refused, and Highest the one that the key has seen.
	Token, Highest int64
}

func (e *StaleTokenError) Error() string {
	return fmt.Sprintf("%v: key %q has seen token %d, and this is %d", ErrStaleToken, e.Key, e.Highest, e.Token)
}

// Unwrap returns [ErrStaleToken].
func (e *StaleTokenError) Unwrap() error { return ErrStaleToken }

// FenceConfig configures a Fence. The zero value is ready to use.
type FenceConfig struct {
	// Retention is how long a key's highest token is remembered after its last use. A process that is paused for longer
	// can write again. The default is 24 h.
	Retention time.Duration
}

// Fence reads and writes Redis keys of your own, and refuses a token below the highest that the key has seen. That stops a
// holder who was paused past its lease. The tokens may come from any back end, but those of one key must all come from
// exclusive holds of one lock. It is safe for concurrent use.
//
// Every call that succeeds raises the key's fence to its token, and a refused one returns a [*StaleTokenError]. A write
// whose reply is lost is not sent again; its error says that the outcome is unknown.
type Fence struct {
	client    *core.Client
	retention int64 // in milliseconds
}

// NewFence returns a Fence on the Redis that has the data, which need not be the one that has the locks. It does no I/O.
func NewFence(client *redlatch.Client, config FenceConfig) (*Fence, error) {
	inner, err := coreClient(client)
	if err != nil {
		return nil, err
	}
	retention, err := retentionMillis("FenceConfig.Retention", config.Retention)
	if err != nil {
		return nil, err
	}
	return &Fence{client: inner, retention: retention}, nil
}

// Get returns a string key's value. It raises the fence, also for an absent key, so no earlier holder can write between
// this read and a write that depends on it.
func (f *Fence) Get(ctx context.Context, token int64, key string) (value string, found bool, err error) {
	reply, err := f.command(ctx, onlyReads, token, key, "GET")
	if err != nil || len(reply) == 0 {
		return "", false, err
	}
	return reply[0], true, nil
}

// Set sets a string key, which expires after ttl, or never if that is 0.
func (f *Fence) Set(ctx context.Context, token int64, key, value string, ttl time.Duration) error {
	args := []string{value}
	if ttl < 0 {
		return fmt.Errorf("lock: the ttl is %v; use a positive one, or 0 for none", ttl)
	} else if ttl > 0 {
		args = append(args, "PX", strconv.FormatInt(max(ttl.Milliseconds(), 1), 10))
	}
	_, err := f.Do(ctx, token, key, "SET", args...)
	return err
}

// Delete removes a key of any type. Its fence stays, so no earlier holder can bring it back.
func (f *Fence) Delete(ctx context.Context, token int64, key string) error {
	_, err := f.Do(ctx, token, key, "UNLINK")
	return err
}

// Do runs "command key args…", for a Redis command that touches only its first argument, such as HSET, HGETALL or RPUSH.
// It returns the reply as a flat list: empty for nil, with "" for a nil inside an array, and with integers in decimal.
func (f *Fence) Do(ctx context.Context, token int64, key, command string, args ...string) ([]string, error) {
	return f.command(ctx, writesEveryTime, token, key, command, args...)
}

func (f *Fence) command(ctx context.Context, effect callEffect, token int64, key, command string, args ...string) ([]string, error) {
	if err := checkText("the key", key); err != nil {
		return nil, err
	}
	switch {
	case token < 1:
		return nil, fmt.Errorf("lock: the token is %d; pass the Token of a hold, which is positive", token)
	case command == "" || strings.Contains(command, " "):
		return nil, errors.New("lock: the command must be one word, such as HSET; its arguments follow separately")
	case len(args) > MaxFenceArgs:
		return nil, fmt.Errorf("lock: the command has %d arguments; use at most %d", len(args), MaxFenceArgs)
	}
	call := fenceScript.Call([]string{key, f.client.Settings().Keys.Fence(key)}, 3+len(args))
	call.Text(fmt.Sprintf("%019d", token)).Int(f.retention).Text(command)
	for _, arg := range args {
		call.Text(arg)
	}
	reply, err := callScript(ctx, f.client, call, effect)
	if err != nil {
		return nil, err
	}
	switch reply[0] {
	case "stale":
		highest, _ := strconv.ParseInt(reply[1], 10, 64) // the script checked its digits
		return nil, &StaleTokenError{Key: key, Token: token, Highest: highest}
	case "rounded":
		return nil, fmt.Errorf("lock: %s has run, but a script cannot return an integer of 2^53 or more exactly; read the value as a string", command)
	}
	return reply[1:], nil
}
