package redisson

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/notify"
	"github.com/redlatch/redlatch/internal/script"
)

// access is how the user may subscribe to a channel, numbered as in probe.lua.
type access int64

const (
	denied access = iota
	plainOnly
	plainAndSharded
)

// link is one subscriber connection to one server. It ends at its first failure.
type link struct {
	watcher *watcher
	server  redis.UniversalClient
	changed chan struct{} // says that changes has grown

	changes    map[string]bool   // whether each channel is wanted; guarded by the watcher's mutex
	subscribed map[string]access // as far as requests have been sent; only for update
}

func (w *watcher) newLink(server redis.UniversalClient) *link {
	l := &link{watcher: w, server: server, changed: make(chan struct{}, 1), changes: map[string]bool{}, subscribed: map[string]access{}}
	w.client.Go(l.run)
	return l
}

func (c *channel) joinLink(l *link) {
	c.leaveLink()
	c.link, c.retryAt, l.changes[c.name] = l, lease.Now().Add(retryFailed), true
	signal(l.changed)
}

func (c *channel) leaveLink() {
	if l := c.link; l != nil {
		c.link, l.changes[c.name] = nil, false
		c.set(false, false)
		signal(l.changed)
	}
}

func (l *link) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	pubsub := l.server.Subscribe(ctx)
	var updating sync.WaitGroup
	updating.Go(func() {
		defer pubsub.Close() // interrupts the read
		for l.update(ctx, pubsub) == nil {
			select {
			case <-l.changed:
			case <-ctx.Done():
				return
			}
		}
	})
	_ = notify.Receive(ctx, pubsub, l.confirmed, func(m *redis.Message) { l.with(m.Channel, (*channel).wake) })

	w := l.watcher
	w.mu.Lock()
	delete(w.links, l.server)
	for _, c := range w.channels {
		if c.link == l {
			c.leaveLink()
		}
	}
	w.mu.Unlock()
	cancel()
	updating.Wait()
}

// with calls use for a channel, if it is on this link.
func (l *link) with(name string, use func(*channel)) {
	l.watcher.mu.Lock()
	defer l.watcher.mu.Unlock()
	if c := l.watcher.channels[name]; c != nil && c.link == l {
		use(c)
	}
}

// confirmed also gets a sunsubscribe that nobody asked for, when a slot moves.
func (l *link) confirmed(s *redis.Subscription) {
	l.with(s.Channel, func(c *channel) {
		switch s.Kind {
		case "subscribe", "unsubscribe":
			c.set(s.Kind == "subscribe", c.sharded)
		case "ssubscribe", "sunsubscribe":
			c.set(c.plain, s.Kind == "ssubscribe")
		}
	})
}

// update sends the changes that have queued up.
func (l *link) update(ctx context.Context, pubsub *redis.PubSub) error {
	l.watcher.mu.Lock()
	changes := l.changes
	l.changes = map[string]bool{}
	l.watcher.mu.Unlock()

	var wanted []string
	for name, want := range changes {
		if want {
			wanted = append(wanted, name)
		} else if err := l.unsubscribe(ctx, pubsub, name); err != nil {
			return err
		}
	}
	for names := range slices.Chunk(wanted, batch.MaxWeight) {
		if err := l.subscribe(ctx, pubsub, names); err != nil {
			return err
		}
	}
	return nil
}

// subscribe asks first, because a denied command would end the link and add an entry to ACL LOG.
func (l *link) subscribe(ctx context.Context, pubsub *redis.PubSub, names []string) error {
	probe := probeScript.Call(nil, len(names))
	for _, name := range names {
		probe.Text(name)
	}
	script.Run(ctx, l.server, probe)
	reply, err := probe.Ints()
	for i := 0; i < min(len(reply), len(names)) && err == nil; i++ {
		name, may := names[i], access(reply[i])
		if may == denied || may == plainOnly && !l.watcher.client.Settings().OneServer() {
			l.watcher.client.WarnOnce("redlatch: pub/sub on redisson_lock__channel:* is denied, so waiters for Redisson's locks " +
				"poll, and Java's may not be woken; docs/redisson.md lists what to allow")
			l.with(name, func(c *channel) { c.retryAt = lease.Now().Add(retryDenied) })
			continue
		}
		l.with(name, func(c *channel) { c.wantsSharded = may == plainAndSharded })
		l.subscribed[name] = may
		if err = pubsub.Subscribe(ctx, name); may == plainAndSharded {
			err = errors.Join(err, pubsub.SSubscribe(ctx, name)) // one at a time, as they are in different slots
		}
	}
	return err
}

func (l *link) unsubscribe(ctx context.Context, pubsub *redis.PubSub, name string) (err error) {
	had := l.subscribed[name]
	delete(l.subscribed, name)
	if had != denied {
		err = pubsub.Unsubscribe(ctx, name)
	}
	if had == plainAndSharded {
		err = errors.Join(err, pubsub.SUnsubscribe(ctx, name))
	}
	return err
}
