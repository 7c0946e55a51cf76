package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
)

const (
	urlVariable    = "REDLATCH_URL"
	connectTimeout = 5 * time.Second
)

// serverFlags say which Redis and which prefix a command works on.
type serverFlags struct {
	urls     []string
	prefix   string
	maxLease time.Duration
}

func (f *serverFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	// The variable is not the flag's default, which --help would print with its password.
	flags.StringArrayVar(&f.urls, "url", nil, "Redis, as in redis://localhost:6379; run takes several, for a quorum (default $"+urlVariable+")")
	flags.StringVar(&f.prefix, "prefix", redlatch.DefaultPrefix, "prefix of the keys; clients share locks, caches and stock if they share it")
	flags.DurationVar(&f.maxLease, "max-lease", redlatch.DefaultMaxLease, "longest lease of any client of the prefix")
}

// nextURL finds where another URL starts in a list. Any other comma or space belongs to a URL: its hosts, or a socket's path.
var nextURL = regexp.MustCompile(`[\s,]+([\w+]+://)`)

func (f *serverFlags) givenURLs() []string {
	if len(f.urls) > 1 || len(f.urls) == 1 && f.urls[0] != "" {
		return splitURLs(f.urls...)
	}
	if variable := strings.TrimSpace(os.Getenv(urlVariable)); variable != "" {
		return splitURLs(variable)
	}
	return nil
}

func splitURLs(lists ...string) (urls []string) {
	for _, list := range lists {
		urls = append(urls, strings.Split(nextURL.ReplaceAllString(strings.TrimSpace(list), "\x00$1"), "\x00")...)
	}
	return urls
}

// open has no default server: machines that each fell back on their own would each get the lock.
func (f *serverFlags) open(ctx context.Context) (*redlatch.Client, error) {
	urls := f.givenURLs()
	if len(urls) == 0 {
		return nil, errors.New("no server is named; give --url redis://host:6379, or set " + urlVariable)
	} else if len(urls) > 1 {
		return nil, fmt.Errorf("%d servers are named, and only \"redlatch run\" takes several; give one --url", len(urls))
	}
	config, err := f.config()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return redlatch.Open(ctx, urls[0], config)
}

func (f *serverFlags) config() (redlatch.Config, error) {
	if f.prefix == "" {
		return redlatch.Config{}, errors.New("--prefix is empty; give one, or leave the flag out")
	}
	return redlatch.Config{Prefix: f.prefix, MaxLease: f.maxLease, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}, nil
}

// inspect connects, and runs work on what newInspector makes of the client.
func inspect[I any](ctx context.Context, f *serverFlags, newInspector func(*redlatch.Client) (I, error), work func(I) error) error {
	client, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	inspector, err := newInspector(client)
	if err != nil {
		return err
	}
	return work(inspector)
}
