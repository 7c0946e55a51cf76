package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
)

// stragglerTimeout is how long the other servers of a quorum get to answer once a majority has.
const stragglerTimeout = time.Second

// openAll returns a client for each server that is named. Of several, a minority may be down; but a wrong URL or password is a
// mistake that would not pass, and fails the whole.
func (f *serverFlags) openAll(ctx context.Context) ([]*redlatch.Client, error) {
	urls := f.givenURLs()
	if len(urls) < 2 {
		client, err := f.open(ctx)
		return []*redlatch.Client{client}, err
	}
	config, err := f.config()
	if err != nil {
		return nil, err
	}
	clients, failures := openEach(ctx, urls, config)
	var down []error
	for i, failure := range failures {
		if failure == nil {
			continue
		}
		named := fmt.Errorf("server %d of %d: %s", i+1, len(urls), withoutOrigin(failure.Error()))
		if !errors.Is(failure, redlatch.ErrUnavailable) {
			err = named
		} else {
			clients[i], err = redlatch.NewFromURL(urls[i], config) // it may come back
		}
		if err != nil {
			closeAll(clients)
			return nil, err
		}
		down = append(down, named)
	}
	if len(down) >= len(urls)-len(urls)/2 {
		closeAll(clients)
		return nil, fmt.Errorf("a quorum needs %d of the %d servers: %w", len(urls)/2+1, len(urls), errors.Join(down...))
	}
	for _, failure := range down {
		complain(fmt.Errorf("going on without %w", failure))
	}
	return clients, nil
}

func openEach(ctx context.Context, urls []string, config redlatch.Config) ([]*redlatch.Client, []error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	clients, failures := make([]*redlatch.Client, len(urls)), make([]error, len(urls))
	var opened atomic.Int64
	var all sync.WaitGroup
	for i, url := range urls {
		all.Go(func() {
			clients[i], failures[i] = redlatch.Open(ctx, url, config)
			if errors.Is(failures[i], context.Canceled) {
				failures[i] = fmt.Errorf("%w: no answer in time", redlatch.ErrUnavailable)
			} else if failures[i] == nil && int(opened.Add(1)) == len(urls)/2+1 {
				time.AfterFunc(stragglerTimeout, cancel)
			}
		})
	}
	all.Wait()
	return clients, failures
}

// closeAll closes the clients side by side, so that servers that are down cost their time only once.
func closeAll(clients []*redlatch.Client) {
	var all sync.WaitGroup
	for _, client := range clients {
		if client != nil {
			all.Go(func() { _ = client.Close() })
		}
	}
	all.Wait()
}
