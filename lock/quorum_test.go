package lock_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// quorum is five independent servers, each with a peer that looks straight at it.
type quorum struct {
	lease     time.Duration
	database  int
	servers   []*redistest.Server
	observers []*peer
}

func startQuorum(t *testing.T, lease time.Duration) *quorum {
	t.Helper()
	return quorumOn(t, startFive(t), 0, lease)
}

func startFive(t *testing.T) (servers []*redistest.Server) {
	t.Helper()
	for range 5 {
		servers = append(servers, redistest.Start(t))
	}
	return servers
}

func quorumOn(t *testing.T, servers []*redistest.Server, database int, lease time.Duration) *quorum {
	t.Helper()
	q := &quorum{lease: lease, database: database, servers: servers}
	for _, server := range servers {
		q.observers = append(q.observers, peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, DB: database}), lease).fresh())
	}
	return q
}

// onOneQuorum runs subtests together on the same servers, each in a database of its own.
func onOneQuorum(t *testing.T, lease time.Duration, checks map[string]func(t *testing.T, q *quorum)) {
	t.Helper()
	servers, all := startFive(t), subtests{}
	for name, check := range checks {
		database := len(all)
		all[name] = func(t *testing.T) { check(t, quorumOn(t, servers, database, lease)) }
	}
	locktest.Together(t, all)
}

// member is a process with a client of each server.
type member struct {
	locktest.Actor
	clients []*redlatch.Client
	links   []*redistest.Proxy
}

func (q *quorum) newLinks(t *testing.T) (links []*redistest.Proxy) {
	t.Helper()
	for _, server := range q.servers {
		links = append(links, redistest.NewProxy(t, server.Addr))
	}
	return links
}

// connect returns a member with links of its own.
func (q *quorum) connect(t *testing.T) *member {
	t.Helper()
	m := q.through(t, q.newLinks(t))
	t.Cleanup(func() { // first, as closing go-redis does not end a subscriber's handshake that hangs
		for _, link := range m.links {
			link.Cut()
		}
	})
	return m
}

// through gives the sockets no time-out, so a call that waits for a stalled server never returns.
func (q *quorum) through(t *testing.T, links []*redistest.Proxy) *member {
	t.Helper()
	m := &member{links: links}
	for _, link := range links {
		m.clients = append(m.clients, peerOn(t, redis.NewClient(&redis.Options{Addr: link.Addr, DB: q.database, ReadTimeout: -1}), q.lease).client)
	}
	t.Cleanup(func() {
		for _, client := range m.clients {
			_ = client.Redis().Close()
		}
		_ = m.close()
	})
	return m
}

// join returns a member that writes, and cannot reach the servers in cut.
func (q *quorum) join(t *testing.T, cut ...int) *member {
	t.Helper()
	m := q.connect(t)
	m.each((*redistest.Proxy).Cut, cut...)
	m.Actor = m.as(t, lock.Config{Lease: q.lease}, locktest.Writer)
	return m
}

func (m *member) as(t *testing.T, config lock.Config, way locktest.Way) locktest.Actor {
	t.Helper()
	l, err := lock.NewQuorum(expect.Patient(t), m.clients, config)
	expect.Nil(t, err)
	return locktest.Actor{Taker: way(l), T: t, Lags: true}
}

func (m *member) each(fault func(*redistest.Proxy), servers ...int) {
	for _, i := range servers {
		fault(m.links[i])
	}
}

func (m *member) close() error {
	failures := make([]error, len(m.clients))
	var wg sync.WaitGroup
	for i, client := range m.clients {
		wg.Go(func() { failures[i] = client.Close() })
	}
	wg.Wait()
	return errors.Join(failures...)
}

func (q *quorum) awaitHeld(t *testing.T, servers ...int) {
	t.Helper()
	for _, i := range servers {
		redistest.Eventually(t, "the server has the grant", func() bool { return q.observers[i].status("job").Holder != nil })
	}
}

func (q *quorum) awaitIdle(servers ...int) {
	for _, i := range servers {
		q.observers[i].awaitIdle()
	}
}

var allFive = []int{0, 1, 2, 3, 4}

func TestContractOnAQuorum(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, locktest.Lease)
	locktest.Run(t, q.backEnd(q.connect))
}

func TestContractOnAQuorumWithOneServerDeadAndOneStalled(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, locktest.Lease)
	q.servers[0].Kill()
	locktest.RunQuick(t, q.backEnd(func(t *testing.T) *member {
		m := q.connect(t) // so each process knows the servers by other addresses
		m.links[3].BlackHole()
		return m
	}))
}

func (q *quorum) backEnd(connect func(*testing.T) *member) locktest.BackEnd {
	return locktest.BackEnd{
		Lacks:      locktest.Fair | locktest.Semaphore | locktest.Export,
		Lags:       true,
		ShortLease: 2 * time.Second,
		Open: func(t *testing.T) locktest.Process {
			m := connect(t)
			var lockers sync.Map // as each NewQuorum waits a while for a stalled server
			return locktest.Process{Close: m.close, Locker: func(config lock.Config) (*lock.Locker, error) {
				once, _ := lockers.LoadOrStore(config, sync.OnceValues(func() (*lock.Locker, error) {
					return lock.NewQuorum(expect.Patient(t), m.clients, config)
				}))
				return once.(func() (*lock.Locker, error))()
			}}
		},
	}
}

func TestQuorumRefusesTooFewServersAndTheSameOneTwice(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	c := q.connect(t).clients
	otherDatabase := peerOn(t, redis.NewClient(&redis.Options{Addr: q.servers[1].Addr, DB: 1}), long).client
	for name, bad := range map[string]struct {
		clients []*redlatch.Client
		want    string
	}{
		"none":             {nil, "3"},
		"two":              {c[:2], "3"},
		"a nil client":     {[]*redlatch.Client{c[0], nil, c[2]}, "nil"},
		"one client twice": {[]*redlatch.Client{c[0], c[1], c[0]}, "same"},
		"another address":  {[]*redlatch.Client{c[0], c[1], q.observers[0].client}, "same"},
		"another database": {[]*redlatch.Client{c[0], c[1], otherDatabase}, "same"},
		"the last of five": {[]*redlatch.Client{c[0], c[1], c[2], c[3], q.observers[3].client}, "same"},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			redistest.Eventually(t, "all answer in time to be refused", func() bool {
				err = errorOf(lock.NewQuorum(expect.Patient(t), bad.clients, lock.Config{}))
				return err != nil
			})
			expect.Text(t, err, bad.want)
		})
	}
	expect.Text(t, errorOf(lock.NewQuorum(expect.Patient(t), c, lock.Config{Lease: 2 * long})), "Config.Lease")
}

// A second address of one server that is down at first must not count as a server when it comes up.
func TestQuorumCountsNoServerTwiceThatWasDownAtFirst(t *testing.T) {
	t.Parallel()
	q := startQuorum(t, long)
	m := q.connect(t)
	// In another database, or the two grants would exclude each other.
	otherDatabase := func(addr string) *peer { return peerOn(t, redis.NewClient(&redis.Options{Addr: addr, DB: 1}), long) }
	otherDatabase(q.servers[0].Addr).fresh()
	alias := otherDatabase(m.links[4].Addr)
	m.clients[4] = alias.client
	m.links[4].Cut()
	a := m.as(t, lock.Config{}, locktest.Writer)
	m.links[4].Redirect(q.servers[0].Addr)
	m.links[4].Heal()
	redistest.Eventually(t, "it is found out", func() bool { return alias.log.Count("the same server") > 0 })
	m.each((*redistest.Proxy).Cut, 2, 3)
	for range 3 {
		if _, err := a.Try(expect.Within(t, time.Second), "job"); err == nil {
			t.Fatal("two servers made a majority of five")
		}
	}
}

func TestQuorumErrorsShowNoPassword(t *testing.T) {
	t.Parallel()
	var clients []*redlatch.Client
	for range 3 {
		clients = append(clients, restrictedPeer(t, redistest.Start(t, "user app on >another ~* +@all"), long).client)
	}
	_, err := lock.NewQuorum(expect.Patient(t), clients, lock.Config{})
	expect.Text(t, err, "refused the user name or password")
	expect.Equal(t, "shows the password", strings.Contains(err.Error(), "secret"), false)
}
