//go:build allservers

package zookeeper

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// shortLease is reliable on a machine that is busy starting JVMs.
const shortLease = 3 * time.Second

var roots atomic.Int32

// site is a root of one test's own on the shared server, and a client that no fault strikes.
type site struct {
	*peer
	root string
}

func newRoot() string { return "/tests/" + strconv.Itoa(int(roots.Add(1))) }

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	root := newRoot()
	return site{peer: connect(t, Config{Root: root}, lock.Config{}, shared.addr), root: root}
}

// another returns one more client of the site, behind a proxy.
func (s site) another(config Config, locks lock.Config) (*peer, *redistest.Proxy) {
	s.T.Helper()
	proxy := redistest.NewProxy(s.T, shared.addr)
	config.Root = s.root
	return connect(s.T, config, locks, proxy.Addr), proxy
}

// peer is a client with a Locker.
type peer struct {
	*lock.Locker
	locktest.Actor
	client *Client
	log    *expect.Log
}

func connect(t *testing.T, config Config, locks lock.Config, servers ...string) *peer {
	t.Helper()
	p := &peer{log: &expect.Log{}}
	config.Logger = slog.New(slog.NewTextHandler(p.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	p.client, err = Open(expect.Patient(t), servers, config)
	expect.Nil(t, err)
	t.Cleanup(func() { _ = p.client.Close() })
	p.Locker, err = p.client.Locker(locks)
	expect.Nil(t, err)
	p.Actor = locktest.Actor{Taker: locktest.Writer(p.Locker), T: t}
	return p
}

func (p *peer) session() *session { return expect.Must(p.client.store.current()) }

// children lists a path below the root.
func (p *peer) children(below string) []string {
	p.T.Helper()
	s := p.session()
	names, _, err := s.conn.Children(s.Root + below)
	expect.Nil(p.T, unless(err, zk.ErrNoNode))
	return names
}

func (p *peer) awaitQueue(name string, length int) {
	p.T.Helper()
	redistest.Eventually(p.T, fmt.Sprintf("%s has %d nodes", name, length), func() bool { return len(p.children("/"+name)) == length })
}

// awaitIdle waits until the client remembers nothing of any lock.
func (p *peer) awaitIdle() {
	p.T.Helper()
	store, s := p.client.store, p.session()
	redistest.Eventually(p.T, "the client is idle", func() bool {
		store.mu.Lock()
		defer store.mu.Unlock()
		s.watches.mu.Lock()
		defer s.watches.mu.Unlock()
		return len(store.places)+len(store.newest)+len(s.watches.byPath) == 0 && s.pathBytes.Load() == 0
	})
}

// requests returns how many the shared server has had on the client's connection.
func (p *peer) requests() int {
	line := regexp.MustCompile(fmt.Sprintf(`recved=(\d+).*sid=%#x,`, p.session().conn.SessionID()))
	return expect.Must(strconv.Atoi(line.FindStringSubmatch(shared.ask("cons"))[1]))
}

// watches returns how many nodes below the root the shared server has a watch on, once for each session.
func (s site) watches() int { return strings.Count(shared.ask("wchc"), s.root+"/") }

func wantLost(t *testing.T, h *lock.Hold) {
	t.Helper()
	expect.Event(t, h.Context().Done())
	expect.Is(t, context.Cause(h.Context()), lock.ErrLost)
}
