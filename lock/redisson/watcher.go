package redisson

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

const (
	// tendInterval is how often channels are looked over, while there are any.
	tendInterval = 250 * time.Millisecond
	// linger is how long a channel outlasts its last waiter, because a contended lock soon has another.
	linger = 250 * time.Millisecond
	// waiterTimeout is how long a claim is remembered if it neither asks again nor leaves.
	waiterTimeout = 5 * time.Second
	// A channel that is not live is subscribed anew after retryFailed, or retryDenied.
	retryFailed, retryDenied = time.Second, time.Minute
)

// watcher wakes a client's waiters when a release is announced. It has a link to each server on which one has waited.
type watcher struct {
	client *core.Client
	start  func()
	added  chan struct{} // says that unrouted has grown

	mu       sync.Mutex // guards the rest, and every channel and link
	channels map[string]*channel
	unrouted []*channel
	links    map[redis.UniversalClient]*link
}

// channel is the subscriptions for one lock.
type channel struct {
	name    string
	waiters map[lockstore.Claim]lease.Instant // when each last asked
	used    lease.Instant
	woken   lease.Instant

	link           *link
	retryAt        lease.Instant
	plain, sharded bool // the server has confirmed them
	wantsSharded   bool
}

// live reports whether every release is heard.
func (c *channel) live() bool { return c.plain && (c.sharded || !c.wantsSharded) }

func (c *channel) wake() {
	c.woken = lease.Now()
	for claim := range c.waiters {
		claim.Wake()
	}
}

// set records which subscriptions there are. If that makes a difference, waiters must ask again: they may have missed a
// release, or must start to poll.
func (c *channel) set(plain, sharded bool) {
	was := c.live()
	if c.plain, c.sharded = plain, sharded; c.live() != was {
		c.wake()
	}
}

func newWatcher(client *core.Client) *watcher {
	w := &watcher{
		client:   client,
		added:    make(chan struct{}, 1),
		channels: map[string]*channel{},
		links:    map[redis.UniversalClient]*link{},
	}
	w.start = sync.OnceFunc(func() { client.Go(w.run) })
	return w
}

// Drain implements core.Part. There is nothing to give back.
func (w *watcher) Drain() error { return nil }

// watch has claim woken by each message on a channel. It reports whether messages arrive, and whether one may have been
// missed since the claim asked.
func (w *watcher) watch(name string, claim lockstore.Claim, asked lease.Instant) (live, missed bool) {
	w.start()
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.channels[name]
	if c == nil {
		c = &channel{name: name, waiters: map[lockstore.Claim]lease.Instant{}}
		w.channels[name], w.unrouted = c, append(w.unrouted, c)
		signal(w.added)
	}
	_, known := c.waiters[claim]
	c.used = lease.Now()
	c.waiters[claim] = c.used
	return c.live(), !known && c.woken >= asked
}

// forget ends a watch, if there is one. It returns how many of the channel's subscribers are this client.
func (w *watcher) forget(name string, claim lockstore.Claim) (own int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.channels[name]
	if c == nil {
		return 0
	}
	delete(c.waiters, claim)
	if c.plain {
		return 1
	}
	return 0
}

func signal(event chan<- struct{}) {
	select {
	case event <- struct{}{}:
	default:
	}
}

func (w *watcher) run(ctx context.Context) {
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			tick = nil
			w.tend()
		case <-w.added:
		}
		w.mu.Lock()
		unrouted := w.unrouted
		w.unrouted = nil
		if tick == nil && len(w.channels) > 0 {
			tick = time.After(tendInterval)
		}
		w.mu.Unlock()
		w.route(ctx, unrouted)
	}
}

// tend drops the channels that nobody waits on, and has those that are not live routed again.
func (w *watcher) tend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := lease.Now()
	w.unrouted = nil
	for name, c := range w.channels {
		maps.DeleteFunc(c.waiters, func(_ lockstore.Claim, asked lease.Instant) bool { return now.Sub(asked) > waiterTimeout })
		switch {
		case len(c.waiters) == 0 && now.Sub(c.used) > linger:
			c.leaveLink()
			delete(w.channels, name)
		case !c.live() && now >= c.retryAt:
			w.unrouted = append(w.unrouted, c)
		}
	}
	if len(w.channels) == 0 {
		w.channels = map[string]*channel{} // a map never shrinks
	}
}

// route gives channels to the links of their servers. On Cluster, only the node of a channel's slot has its sharded messages.
func (w *watcher) route(ctx context.Context, channels []*channel) {
	for _, c := range channels {
		server := w.client.Settings().Redis
		if cluster, ok := server.(*redis.ClusterClient); ok {
			node, err := cluster.MasterForKey(ctx, c.name)
			if err != nil {
				return // until the next tend
			}
			server = node
		}
		w.mu.Lock()
		if w.links[server] == nil {
			w.links[server] = w.newLink(server)
		}
		c.joinLink(w.links[server])
		w.mu.Unlock()
	}
}
