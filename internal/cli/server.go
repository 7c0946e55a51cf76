package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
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
	url, prefix string
	maxLease    time.Duration
}

func (f *serverFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	// The variable is not the flag's default, which --help would print with its password.
	flags.StringVar(&f.url, "url", "", "Redis, as in redis://localhost:6379 (default $"+urlVariable+")")
	flags.StringVar(&f.prefix, "prefix", redlatch.DefaultPrefix, "prefix of the keys; clients share locks, caches and stock if they share it")
	flags.DurationVar(&f.maxLease, "max-lease", redlatch.DefaultMaxLease, "longest lease of any client of the prefix")
}

func (f *serverFlags) givenURL() string { return cmp.Or(f.url, os.Getenv(urlVariable)) }

// open has no default server: machines that each fell back on their own would each get the lock.
func (f *serverFlags) open(ctx context.Context) (*redlatch.Client, error) {
	if f.givenURL() == "" {
		return nil, errors.New("no server is named; give --url redis://host:6379, or set " + urlVariable)
	}
	if f.prefix == "" {
		return nil, errors.New("--prefix is empty; give one, or leave the flag out")
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	return redlatch.Open(ctx, f.givenURL(), redlatch.Config{Prefix: f.prefix, MaxLease: f.maxLease, Logger: logger})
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
