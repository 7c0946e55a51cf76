package script_test

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/script"
)

func TestMain(m *testing.M) { redistest.Main(m) }

var count = script.Load("count.lua",
	fstest.MapFS{"lua/count.lua": {Data: []byte("--#include step.lua\nreturn {call('INCRBY', KEYS[1], step)}")}},
	fstest.MapFS{"lua/step.lua": {Data: []byte("local step = ARGV[1]")}},
)

func TestCallIsNotResentWhenItsReplyIsLost(t *testing.T) {
	for _, keys := range [][]string{{"alone"}, {"first", "second"}} {
		server := redistest.Start(t)
		proxy := redistest.NewProxy(t, server.Addr)
		rdb := redis.NewClient(&redis.Options{Addr: proxy.Addr})
		t.Cleanup(func() { _ = rdb.Close() })
		run := func() (calls []*script.Call) {
			for _, key := range keys {
				calls = append(calls, count.Call([]string{key}, 1).Int(1))
			}
			script.Run(t.Context(), rdb, calls...)
			return calls
		}
		for _, call := range run() { // loads the script
			if reply, err := call.Ints(); !slices.Equal(reply, []int64{1}) {
				t.Fatalf("got %v, %v", reply, err)
			}
		}

		proxy.Once(redistest.DropReply, keys[0])
		for i, call := range run() {
			if err := call.Err(); !script.Transient(err) || script.Unsent(err) {
				t.Errorf("got %v, want a transient error that leaves the outcome open", err)
			}
			if got := server.Do("GET", keys[i]); got != "2" {
				t.Errorf("the script ran %s times, want 2", got)
			}
		}
	}
}

func TestOneBadCallFailsAlone(t *testing.T) {
	server := redistest.Start(t)
	bad, good := count.Call([]string{"a"}, 1).Text("no number"), count.Call([]string{"b"}, 1).Int(7)
	script.Run(t.Context(), server.Admin, bad, good)
	if reply, err := good.Ints(); !slices.Equal(reply, []int64{7}) || bad.Err() == nil || script.Transient(bad.Err()) {
		t.Fatalf("got %v, %v and %v", reply, err, bad.Err())
	}
}
