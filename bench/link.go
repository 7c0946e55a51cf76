package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/redistest"
)

// link is a way to the server.
type link struct{ name, addr string }

// startProxy runs the delay proxy as a process of its own, so that its allocations count against nobody.
func startProxy(h *harness, target string) (addr string) {
	self, err := os.Executable()
	h.check(err)
	cmd := exec.Command(self, "-proxy", target)
	stdin, err := cmd.StdinPipe()
	h.check(err)
	stdout, err := cmd.StdoutPipe()
	h.check(err)
	h.check(cmd.Start())
	h.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	_, err = fmt.Fscanln(stdout, &addr)
	h.check(err)
	return addr
}

// serveProxy prints the proxy's address, and serves until its input ends.
func serveProxy(h *harness, target string) {
	runtime.GOMAXPROCS(64) // each delay sleeps in a system call, which keeps its P
	proxy := redistest.NewProxy(h, target)
	proxy.Delay(time.Millisecond)
	fmt.Println(proxy.Addr)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// roundTrip returns the median time of a PING.
func roundTrip(h *harness, addr string) time.Duration {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	defer rdb.Close()
	times := make([]time.Duration, 101)
	for i := range times {
		start := time.Now()
		h.check(rdb.Ping(context.Background()).Err())
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2]
}
