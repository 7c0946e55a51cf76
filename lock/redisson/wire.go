package redisson

import (
	"embed"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/script"
)

//go:embed lua
var luaFiles embed.FS

var (
	batchScript = script.Load("batch.lua", luaFiles)
	probeScript = script.Load("probe.lua", luaFiles)
)

// mostTokens keeps a grant's tokens within a millisecond of the clock, which a release would have to wait for.
const mostTokens = 256

// verdict is how an operation went, numbered as in operations.lua.
type verdict int64

const (
	granted verdict = iota + 1
	busy
	busySilent
	done
	gone
	late
	noLock
	noCounter
)

type result struct {
	verdict verdict
	number  int64
}

// tokens is how many an acquire gets. A counter gives one, so that getToken in Java is the present holder's.
func (s *store) tokens(op lockstore.Op) int64 {
	if s.fenced {
		return 1
	}
	return min(max(op.Tokens, 1), mostTokens)
}

// call makes a call of batch.lua.
func (s *store) call(requests []*request, deadline int64) *script.Call {
	keys := make([]string, 0, len(requests))
	for _, r := range requests {
		keys = append(keys, r.name)
		if s.fenced && (r.acquires() || r.op.Action == lockstore.Renew && r.op.Floor != 0) {
			keys = append(keys, keyspace.RedissonCounter(r.name))
		}
	}
	mode := "0"
	if s.fenced {
		mode = "1"
	}
	call := batchScript.Call(keys, 2+5*len(requests)).Int(deadline).Text(mode)
	for _, r := range requests {
		// Like Redisson's <uuid>:<thread id>. The mode tells a client's two stores apart.
		field := r.op.ID + ":" + mode
		millis := (r.op.Lease + time.Millisecond - 1).Milliseconds()
		switch {
		case r.acquires():
			call.Text("a").Text(field).Int(max(millis, 1)).Int(s.tokens(r.op)).Ref(&r.op.Owner)
		case r.op.Action == lockstore.Release:
			call.Text("r").Text(field).Text(keyspace.RedissonChannel(r.name))
		case r.op.Floor != 0:
			call.Text("f").Text(field).Int(millis).Int(r.op.Floor)
		default:
			call.Text("n").Text(field).Int(millis)
		}
	}
	return call
}

// readReply returns the server's time, and a result for each of that many requests.
func readReply(call *script.Call, requests int) (stamp int64, results []result, err error) {
	reply, err := call.Ints()
	if err != nil {
		return 0, nil, err
	}
	if len(reply) != 1+2*requests {
		return 0, nil, fmt.Errorf("redisson: Redis answered %d operations with %d numbers", requests, len(reply))
	}
	results = make([]result, requests)
	for i := range results {
		results[i] = result{verdict(reply[1+2*i]), reply[2+2*i]}
	}
	return reply[0], results, nil
}
