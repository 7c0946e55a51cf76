package lock

import (
	"context"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/notify"
)

// changeFeed passes hints that a latch or an election has changed to those of a client who follow it. A hint is the topic:
// "L" or "E", and the name.
type changeFeed struct {
	client *core.Client
	listen func() // subscribes, for the first follower

	mu        sync.Mutex
	followers map[string]map[*changeHints]struct{}
	// How long a follower goes without reading, while hints can arrive and while they cannot.
	quiet, deaf time.Duration
	subscribed  bool
}

func changeFeedOf(client *redlatch.Client) (*changeFeed, error) {
	inner, err := coreClient(client)
	if err != nil {
		return nil, err
	}
	hub, err := notify.For(inner)
	if err != nil {
		return nil, err
	}
	return core.Shared(inner, func(*core.Client) *changeFeed {
		f := &changeFeed{client: inner, followers: map[string]map[*changeHints]struct{}{}, quiet: time.Second, deaf: 250 * time.Millisecond}
		f.listen = sync.OnceFunc(func() { hub.Listen(inner.Settings().Keys.Changes(), f) })
		return f
	})
}

// Drain has nothing to give back.
func (*changeFeed) Drain() error { return nil }

// Message wakes the followers of a topic.
func (f *changeFeed) Message(topic string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wake(topic)
}

// Subscribed wakes every follower, because a hint may have been missed.
func (f *changeFeed) Subscribed(live bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if live != f.subscribed {
		f.subscribed = live
		for topic := range f.followers {
			f.wake(topic)
		}
	}
}

func (f *changeFeed) wake(topic string) {
	for follower := range f.followers[topic] {
		select {
		case follower.hinted <- struct{}{}:
		default:
		}
	}
}

// interval returns how long a follower may rely on hints.
func (f *changeFeed) interval() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscribed {
		return f.quiet
	}
	return f.deaf
}

// changeHints is one follower's end of the feed. It must read after it has begun to follow, and after each await.
type changeHints struct {
	feed   *changeFeed
	topic  string
	hinted chan struct{}
}

func (f *changeFeed) follow(topic string) *changeHints {
	f.listen()
	h := &changeHints{feed: f, topic: topic, hinted: make(chan struct{}, 1)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.followers[topic] == nil {
		f.followers[topic] = map[*changeHints]struct{}{}
	}
	f.followers[topic][h] = struct{}{}
	return h
}

func (h *changeHints) stop() {
	f := h.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.followers[h.topic], h); len(f.followers[h.topic]) == 0 {
		delete(f.followers, h.topic)
	}
}

// await reports whether a hint came before the limit, the end of ctx, or Close.
func (h *changeHints) await(ctx context.Context, limit time.Duration) bool {
	select {
	case <-h.hinted:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	case <-h.feed.client.Done():
	}
	return false
}

// readWithin makes an outage of a read that hangs, which would otherwise hide every later change from a follower.
func readWithin(ctx context.Context, limit time.Duration, read func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := read(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return errSilent
	}
	return err
}
