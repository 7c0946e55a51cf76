// Shop runs a flash sale of one product: a page and a JSON API on Redlatch's stock, cache, Bloom filter, rate limiter and
// queue. With no flags it needs no server. docs/shop.md has the flags and the API.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

const (
	startTimeout   = time.Minute
	requestTimeout = 10 * time.Second
	writeTime      = 5 * time.Second // more, in which a request that has timed out can say so
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends.
func run(ctx context.Context, args []string, out io.Writer) error {
	config, err := parseFlags(args, out)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", config.listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	defer listener.Close()

	if config.redis == "" {
		server, err := embedded.Start()
		if err != nil {
			return err
		}
		defer server.Close()
		config.redis = server.URL()
	}
	if config.database == "" {
		dir, err := os.MkdirTemp("", "shop")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		config.database = "sqlite:" + filepath.Join(dir, "shop.db")
	}

	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	store, err := sqlstore.Open(starting, config.database, sqlstore.Config{Table: config.prefix + "_stock"})
	if err != nil {
		return err
	}
	defer store.Close() // after the client, which may still be committing
	client, err := redlatch.Open(starting, config.redis, redlatch.Config{Prefix: config.prefix, MaxLease: config.maxLease})
	if err != nil {
		return err
	}
	defer client.Close()
	s, err := openShop(starting, config, client, store)
	if err != nil {
		return err
	}
	return s.serve(ctx, listener, out)
}

// serve answers requests and does the background work. When ctx ends, it lets the requests under way finish.
func (s *shop) serve(ctx context.Context, listener net.Listener, out io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	s.address, s.stopping = listener.Addr().(*net.TCPAddr), ctx
	handler, err := s.routes()
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:     handler,
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout + writeTime, IdleTimeout: time.Minute,
		MaxHeaderBytes: 32 << 10,
	}
	fmt.Fprintf(out, "The shop is open at http://%s\n", s.address)

	group.Go(func() error { return every(ctx, pollEvery, s.poll) })
	group.Go(func() error { return every(ctx, time.Second, s.catalog.tendFilter) })
	group.Go(func() error { return except(s.events.Work(ctx, s.feed.add), context.Canceled) })
	group.Go(func() error { return except(server.Serve(listener), http.ErrServerClosed) })
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout+writeTime)
		defer cancel()
		return server.Shutdown(grace)
	})
	return group.Wait()
}

// except returns err, unless it is the expected one.
func except(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
