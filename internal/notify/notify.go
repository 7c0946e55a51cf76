// Package notify keeps one subscriber connection for a client. Messages can be lost, so listeners back them with timers.
package notify

import (
	"context"
	"errors"
	"os"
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
	added  chan struct{} // says that listeners has grown

	mu        sync.Mutex
	listeners map[string][]Listener
	channels  []string // one for each listener, in the order they came
}

// For returns the client's hub.
func For(client *core.Client) (*Hub, error) {
	return core.Shared(client, func(client *core.Client) *Hub {
		return &Hub{client: client, added: make(chan struct{}, 1), listeners: map[string][]Listener{}}
	})
}

// Drain has nothing to give back.
func (h *Hub) Drain() error { return nil }

// Listen subscribes to a channel in the background, for the rest of the client's life. Other listeners miss nothing for it.
func (h *Hub) Listen(channel string, listener Listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[channel], h.channels = append(h.listeners[channel], listener), append(h.channels, channel)
	if len(h.channels) == 1 {
		h.client.Go(h.run)
	}
	select {
	case h.added <- struct{}{}:
	default:
	}
}

func (h *Hub) channelsFrom(first int) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.channels[first:]
}

func (h *Hub) listenersOf(channel string) []Listener {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.listeners[channel]
}

func (h *Hub) tell(channel string, live bool) {
	for _, listener := range h.listenersOf(channel) {
		listener.Subscribed(live)
	}
}

func (h *Hub) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := h.subscribe(ctx)
		pause := retryFailed
		if errors.Is(err, errDenied) || redis.IsPermissionError(err) {
			h.client.WarnOnce("redlatch: pub/sub is denied, so waiters poll and caches keep nothing in memory; " +
				"allow SUBSCRIBE and PUBLISH on the channels under the prefix")
			pause = retryDenied
		}
		for _, channel := range h.channelsFrom(0) {
			h.tell(channel, false)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// subscribe serves one connection until it fails or ctx ends.
func (h *Hub) subscribe(ctx context.Context) error {
	channels := h.channelsFrom(0)
	if err := h.checkAllowed(ctx, channels); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	pubsub := h.client.Settings().Redis.Subscribe(ctx, channels...)
	var extending sync.WaitGroup
	extending.Go(func() {
		defer pubsub.Close() // interrupts the read
		h.extend(ctx, pubsub, len(channels))
	})
	defer extending.Wait()
	defer cancel()

	return Receive(ctx, pubsub,
		func(s *redis.Subscription) { h.tell(s.Channel, s.Kind == "subscribe") },
		func(m *redis.Message) {
			for _, listener := range h.listenersOf(m.Channel) {
				listener.Message(m.Payload)
			}
		})
}

// Receive hands on what a subscriber gets, until its connection fails, falls silent or is closed.
func Receive(ctx context.Context, pubsub *redis.PubSub, changed func(*redis.Subscription), published func(*redis.Message)) error {
	for pinged := false; ; {
		received, err := pubsub.ReceiveTimeout(ctx, pingAfter)
		if errors.Is(err, os.ErrDeadlineExceeded) && !pinged {
			pinged, err = true, pubsub.Ping(ctx)
		} else {
			pinged = false
		}
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *redis.Subscription:
			changed(m)
		case *redis.Message:
			published(m)
		}
	}
}

// extend subscribes for the listeners that come after the first known, until that fails or ctx ends.
func (h *Hub) extend(ctx context.Context, pubsub *redis.PubSub, known int) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.added:
		}
		channels := h.channelsFrom(known)
		if len(channels) > 0 && (h.checkAllowed(ctx, channels) != nil || pubsub.Subscribe(ctx, channels...) != nil) {
			return
		}
		known += len(channels)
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
