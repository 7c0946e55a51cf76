package script

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// keysAt is where the keys start in "EVALSHA sha count key…".
const keysAt = 3

// Call is one run of a script: first its arguments, then its reply.
type Call struct {
	script *Script
	args   []any // the whole command, in the form that go-redis takes
	cmd    sendOnce
	texts  bool // the reply is read straight into strings

	mgetArgs []any
	mget     *redis.StringSliceCmd
}

// sendOnce is a command that go-redis does not resend when its reply is lost.
type sendOnce struct{ redis.Cmder }

func (sendOnce) NoRetry() bool { return true }

// Call starts a call on the given keys, with room for about that many arguments.
func (s *Script) Call(keys []string, room int) *Call {
	c := s.start(len(keys), room)
	for _, key := range keys {
		c.Text(key)
	}
	return c
}

// BulkCall starts a call whose first arguments, that many of them, are its keys, and whose reply is for Texts. It spares an
// allocation for each key and each text.
func (s *Script) BulkCall(keys, room int) *Call {
	c := s.start(keys, room)
	c.texts = true
	return c
}

func (s *Script) start(keys, room int) *Call {
	return &Call{script: s, args: append(make([]any, 0, keysAt+keys+room), "evalsha", s.sha, keys)}
}

// ReadFirst adds a key to an MGET that runs just before the script, on the same server. Values that the script only
// vouches for are thus spared the way through Lua, which copies and hashes each. The key must not change before the call
// has run.
func (c *Call) ReadFirst(key *string) {
	if c.mgetArgs == nil {
		c.mgetArgs = append(make([]any, 0, cap(c.args)), "mget")
	}
	c.mgetArgs = append(c.mgetArgs, key)
}

// Values returns what ReadFirst asked for, with "" for an absent key. An error is an *Error.
func (c *Call) Values() ([]string, error) { return c.mget.Val(), Explain(c.mget.Err()) }

// Text adds an argument.
func (c *Call) Text(s string) *Call {
	c.args = append(c.args, s)
	return c
}

// Ref adds an argument without allocating. The string must not change before the call has run.
func (c *Call) Ref(s *string) *Call {
	c.args = append(c.args, s)
	return c
}

// Int adds an argument.
func (c *Call) Int(n int64) *Call {
	c.args = append(c.args, n)
	return c
}

// Ints returns a reply that is a list of integers. An error is an *Error.
func (c *Call) Ints() ([]int64, error) {
	cmd, _ := c.cmd.Cmder.(*redis.Cmd)
	reply, err := cmd.Int64Slice()
	return reply, Explain(err)
}

// Texts returns a reply that is a list of strings. An error is an *Error.
func (c *Call) Texts() ([]string, error) {
	if cmd, ok := c.cmd.Cmder.(*redis.StringSliceCmd); ok {
		return cmd.Val(), c.Err()
	}
	cmd, _ := c.cmd.Cmder.(*redis.Cmd)
	reply, err := cmd.StringSlice()
	return reply, Explain(err)
}

// Err returns the *Error of a call that failed, or nil.
func (c *Call) Err() error { return Explain(c.cmd.Err()) }

// Run makes the calls in one round trip to each server, or two where the script is not loaded. Each call keeps its own
// outcome. go-redis ignores ctx once it waits on the socket, so Run must not be called on a user's goroutine.
func Run(ctx context.Context, rdb redis.UniversalClient, calls ...*Call) {
	send(ctx, rdb, calls)

	var unloaded []*Call
	for _, c := range calls {
		if err := c.cmd.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			c.args[0], c.args[1] = "eval", c.script.source
			unloaded = append(unloaded, c)
		}
	}
	if len(unloaded) > 0 {
		send(ctx, rdb, unloaded)
	}

	// go-redis looks for a promoted replica only on its way to a resend, which we have forbidden.
	if cluster, ok := rdb.(*redis.ClusterClient); ok {
		for _, c := range calls {
			if Transient(c.Err()) {
				cluster.ReloadState(ctx)
				return
			}
		}
	}
}

func send(ctx context.Context, rdb redis.UniversalClient, calls []*Call) {
	for _, c := range calls {
		if c.texts {
			c.cmd.Cmder = redis.NewStringSliceCmd(ctx, c.args...)
		} else {
			c.cmd.Cmder = redis.NewCmd(ctx, c.args...)
		}
	}
	var err error
	if len(calls) == 1 && calls[0].mgetArgs == nil {
		err = rdb.Process(ctx, &calls[0].cmd)
	} else {
		pipe := rdb.Pipeline()
		for _, c := range calls {
			if c.mgetArgs != nil {
				c.mget = redis.NewStringSliceCmd(ctx, c.mgetArgs...)
				_ = pipe.Process(ctx, c.mget)
			}
			_ = pipe.Process(ctx, &c.cmd) // only queues
		}
		_, err = pipe.Exec(ctx)
	}
	// A command that the pipeline never reached has neither a reply nor an error of its own.
	for _, c := range calls {
		if err != nil && c.cmd.Err() == nil && !c.answered() {
			c.cmd.SetErr(fmt.Errorf("no reply: %w", err))
		}
	}
}

func (c *Call) answered() bool {
	if cmd, ok := c.cmd.Cmder.(*redis.Cmd); ok {
		return cmd.Val() != nil
	}
	texts, _ := c.Texts()
	return texts != nil
}
