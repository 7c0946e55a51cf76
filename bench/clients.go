package main

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
)

// dialer makes a go-redis client, which h closes.
type dialer func(h *harness, addr string) redis.UniversalClient

var autoPipelined, fullDuplex = pipelined(nil), pipelined(&redis.AutoPipelineOptions{FullDuplex: true})

func plain(h *harness, addr string) redis.UniversalClient {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	h.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func pipelined(options *redis.AutoPipelineOptions) dialer {
	return func(h *harness, addr string) redis.UniversalClient {
		pipeliner, err := plain(h, addr).AutoPipelineWithOptions(options)
		h.check(err)
		return pipeliner
	}
}

// onEach connects to each of the addresses, which are joined by commas.
func onEach[C any](h *harness, addrs string, connect func(h *harness, addr string) C) (clients []C) {
	for addr := range strings.SplitSeq(addrs, ",") {
		clients = append(clients, connect(h, addr))
	}
	return clients
}

func newRedlatch(h *harness, addr string) *redlatch.Client {
	client, err := redlatch.New(plain(h, addr), redlatch.Config{})
	h.check(err)
	h.Cleanup(func() { _ = client.Close() })
	h.check(client.DeclareFresh(context.Background()))
	return client
}
