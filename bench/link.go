package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/redistest"
)

// link is a way to the servers, with an address for each.
type link struct {
	name   string
	addrs  []string
	direct bool
}

func startServers(t redistest.T, count int) ([]*redistest.Server, []string) {
	servers, addrs := make([]*redistest.Server, count), make([]string, count)
	for i := range servers {
		servers[i] = redistest.Start(t)
		addrs[i] = servers[i].Addr
	}
	return servers, addrs
}

// startProxy runs the delay proxy as a process of its own, so that its allocations count against nobody.
func startProxy(h *harness, targets []string) (addrs []string) {
	self, err := os.Executable()
	h.check(err)
	cmd := exec.Command(self, "-proxy", strings.Join(targets, ","))
	stdin, err := cmd.StdinPipe()
	h.check(err)
	stdout, err := cmd.StdoutPipe()
	h.check(err)
	h.check(cmd.Start())
	h.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	addrs = make([]string, len(targets))
	for i := range addrs {
		_, err = fmt.Fscanln(stdout, &addrs[i])
		h.check(err)
	}
	return addrs
}

// serveProxy prints the address of a proxy for each target, and serves until its input ends.
func serveProxy(h *harness, targets []string) {
	runtime.GOMAXPROCS(1) // more would spin, on cores that the contenders need
	proxy := newDelayer(h, time.Millisecond)
	for _, target := range targets {
		fmt.Println(proxy.listen(h, target))
	}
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
