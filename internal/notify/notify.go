// Package notify keeps one subscriber connection for a client. Messages can be lost, so listeners back them with timers.
package notify

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

const (
	pingAfter   = 3 * time.Second // of silence; as much again without a reply, and the connection is replaced
	retryFailed = 250 * time.Millisecond
	retryDenied = time.Minute
)

// probe replies {1} if the user may use the channels in ARGV. It only reads.
var probe = script.New(`
for _, channel in ipairs(ARGV) do
  if not (allowed('SUBSCRIBE', channel) and allowed('PUBLISH', channel, '')) then return {0} end
end
return {1}`)

var errDenied = errors.New("pub/sub is denied")

// Listener hears one channel. Its methods are called from one goroutine and must not block.
type Listener interface {
	// Message delivers what was published.
	Message(payload string)
	// Subscribed says whether messages arrive from now on. Any may have been missed before.
	Subscribed(live bool)
}

// Hub is a client's subscriber.
type Hub struct {
	client *core.Client

	mu        sync.Mutex
	listeners map[string]Listener
	restart   context.CancelFunc // ends the current subscription
}

// For returns the client's hub.
func For(client *core.Client) (*Hub, error) {
	return core.Shared(client, func(client *core.Client) *Hub {
		return &Hub{client: client, listeners: map[string]Listener{}}
	})
}

// Drain has nothing to give back.
func (h *Hub) Drain() error { return nil }

// Listen subscribes to a channel in the background, for the rest of the client's life.
func (h *Hub) Listen(channel string, listener Listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[channel] = listener
	if len(h.listeners) == 1 {
		h.client.Go(h.run)
	} else if h.restart != nil {
		h.restart()
	}
}

func (h *Hub) run(clientCtx context.Context) {
	for clientCtx.Err() == nil {
		ctx, cancel := context.WithCancel(clientCtx)
		h.mu.Lock()
		listeners := maps.Clone(h.listeners)
		h.restart = cancel
		h.mu.Unlock()

		pause := retryFailed
		if err := h.subscribe(ctx, listeners); errors.Is(err, errDenied) || redis.IsPermissionError(err) {
			h.client.WarnOnce("redlatch: pub/sub is denied, so waiters poll; allow SUBSCRIBE and PUBLISH on the channels under the prefix")
			pause = retryDenied
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		cancel()
	}
}

// subscribe serves one connection until it fails or ctx ends.
func (h *Hub) subscribe(ctx context.Context, listeners map[string]Listener) error {
	channels := slices.Collect(maps.Keys(listeners))
	if err := h.checkAllowed(ctx, channels); err != nil {
		return err
	}
	pubsub := h.client.Settings().Redis.Subscribe(ctx, channels...)
	defer pubsub.Close()
	defer context.AfterFunc(ctx, func() { _ = pubsub.Close() })() // interrupts the read

	for pinged := false; ; {
		received, err := pubsub.ReceiveTimeout(ctx, pingAfter)
		if errors.Is(err, os.ErrDeadlineExceeded) && !pinged {
			pinged, err = true, pubsub.Ping(ctx)
		} else {
			pinged = false
		}
		if err != nil {
			for _, listener := range listeners {
				listener.Subscribed(false)
			}
			return err
		}
		switch m := received.(type) {
		case *redis.Subscription:
			listeners[m.Channel].Subscribed(m.Kind == "subscribe")
		case *redis.Message:
			listeners[m.Channel].Message(m.Payload)
		}
	}
}

func (h *Hub) checkAllowed(ctx context.Context, channels []string) error {
	call := probe.Call(nil, len(channels))
	for _, channel := range channels {
		call.Text(channel)
	}
	script.Run(ctx, h.client.Settings().Redis, call)
	reply, err := call.Ints()
	if err == nil && reply[0] == 0 {
		return errDenied
	}
	return err
}
