//go:build allservers

package zookeeper

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestAnEnsembleLosesItsLeader(t *testing.T) {
	t.Parallel()
	servers := startEnsemble(t)
	all := []string{servers[0].addr, servers[1].addr, servers[2].addr}
	config := Config{SessionTimeout: time.Minute}
	a, b := connect(t, config, lock.Config{}, all...), connect(t, config, lock.Config{}, all...)
	h := a.Take("x")
	next := b.Later(expect.Patient(t), "x")
	a.awaitQueue("x", 2)

	dead := slices.IndexFunc(servers, (*server).await)
	servers[dead].kill()
	servers = slices.Delete(servers, dead, dead+1)
	redistest.Eventually(t, "a lock is granted again", func() bool {
		_, err := a.TryLock(expect.Patient(t), fmt.Sprint(lease.Now()))
		return err == nil
	})
	locktest.WantLive(t, h)
	expect.Equal(t, "nodes", len(a.children("/x")), 2)
	a.Unlock(h)
	locktest.WantHigher(t, next.Granted(t).Token()>>32, h.Token()>>32)

	// A follower whose leader is frozen goes on answering reads.
	leader := slices.IndexFunc(servers, (*server).await)
	c := connect(t, config, lock.Config{Lease: shortLease}, servers[1-leader].addr)
	h = c.Take("y")
	expect.Nil(t, servers[leader].process.Signal(syscall.SIGSTOP))
	frozen := time.Now()
	wantLost(t, h)
	if h.Expiry().After(frozen.Add(2 * shortLease)) {
		t.Error("the hold was renewed with no leader")
	}
	servers[1-leader].kill()
}

func TestAServerRestarts(t *testing.T) {
	t.Parallel()
	server := newServer(t)
	server.start()
	server.await()
	p := connect(t, Config{SessionTimeout: time.Minute}, lock.Config{}, server.addr)
	short := expect.Must(p.client.Locker(lock.Config{Lease: 1500 * time.Millisecond}))
	var h *lock.Hold
	try := func(l *lock.Locker) func() bool {
		return func() bool {
			var err error
			h, err = l.TryLock(expect.Patient(t), fmt.Sprint(lease.Now()))
			return err == nil
		}
	}
	first, kept := p.session(), p.Take("x")

	server.kill()
	server.start()
	redistest.Eventually(t, "a lock is granted with the same data", try(p.Locker))
	locktest.WantLive(t, kept)
	locktest.WantHigher(t, h.Token(), kept.Token())
	expect.Equal(t, "session", p.session(), first)

	server.kill()
	server.start("maxSessionTimeout=3000")
	wantLost(t, h)
	if time.Until(h.Expiry()) < 7*time.Second {
		t.Error("the hold went on until its lease, which is longer than the session, ran out")
	}
	_, err := p.Lock(expect.Patient(t), "y")
	expect.Text(t, err, "allows a lease of 1.5s")

	server.kill()
	expect.Nil(t, os.RemoveAll(filepath.Join(server.dir, "version-2")))
	server.start()
	redistest.Eventually(t, "a lock is granted with no data", try(short))
}

func TestALostMessageTakesEffectOnce(t *testing.T) {
	const create, list, watch, grant = `/x/w_\w{24}_\x00`, `(?s)\x00\x0c\x00{3}./tests/\d+/x\x00`, `/x/w_\w+\x01`, `(?s)\x00\x0d.*/x/w_\w{24}_\d`
	s := newSite(t)
	p, proxy := s.another(Config{}, lock.Config{})
	for _, action := range []redistest.Action{redistest.DropReply, redistest.DropRequest} {
		fault := proxy.Once(action, create)
		h, err := p.TryLock(expect.Patient(t), "x")
		expect.Nil(t, err)
		expect.Event(t, fault.Struck)
		expect.Equal(t, "nodes", len(s.children("/x")), 1)
		fault = proxy.Once(action, `(?s)\x00\x02\x00{3}./tests/\d+/x/w_`)
		p.Unlock(h)
		expect.Event(t, fault.Struck)
		expect.Equal(t, "nodes", len(s.children("/x")), 0)
	}
	for _, pattern := range []string{create, list, watch, grant} {
		h, fault := s.Take("x"), proxy.Once(redistest.DropReply, pattern)
		next := p.Later(expect.Patient(t), "x")
		redistest.Eventually(t, "it waits", func() bool { return s.watches() == 1 })
		if pattern != grant {
			expect.Event(t, fault.Struck)
		}
		s.Unlock(h)
		h = next.Granted(t)
		expect.Event(t, fault.Struck)
		expect.Equal(t, "nodes", len(s.children("/x")), 1)
		p.Unlock(h)
	}
	p.awaitIdle()
}

func TestWhatAnOutageLeavesIsRemovedWhileTheSessionLives(t *testing.T) {
	s := newSite(t)
	p, proxy := s.another(Config{SessionTimeout: time.Minute}, lock.Config{Lease: shortLease})
	first, neverUnlocked, unlocked := p.session(), p.Take("lost"), p.Take("unlocked")
	s.Take("busy")
	ctx, cancel := context.WithCancel(t.Context())
	waited := make(chan error, 2)
	wait := func(name string) {
		_, err := p.Lock(ctx, name)
		waited <- err
	}
	go wait("busy")
	s.awaitQueue("busy", 2)
	fault := proxy.Once(redistest.HoldReply, "/unanswered/w_")
	go wait("unanswered")
	s.awaitQueue("unanswered", 1)

	proxy.Cut()
	fault.Release()
	expect.Is(t, unlocked.Unlock(expect.Patient(t)), redlatch.ErrUnavailable)
	wantLost(t, neverUnlocked)
	cancel()
	for range 2 {
		expect.Is(t, expect.Event(t, waited), redlatch.ErrUnavailable)
	}
	time.Sleep(5 * time.Second) // until the engine has given up its releases
	proxy.Heal()
	for name, length := range map[string]int{"lost": 0, "unlocked": 0, "unanswered": 0, "busy": 1} {
		s.awaitQueue(name, length)
	}
	expect.Equal(t, "session", p.session(), first)
}

func TestASessionExpiresInABlackHole(t *testing.T) {
	s := newSite(t)
	p, proxy := s.another(Config{SessionTimeout: 2 * shortLease}, lock.Config{})
	first, h, other := p.session(), p.Take("x"), s.Take("y")
	waiter := p.Later(expect.Patient(t), "y")
	redistest.Eventually(t, "it waits", func() bool { return s.watches() == 1 })

	p.children("") // its reply follows that of the watch
	proxy.BlackHole()
	next := s.Take("x")
	expect.Is(t, context.Cause(h.Context()), lock.ErrLost)
	locktest.WantHigher(t, next.Token(), h.Token())
	proxy.Heal()

	s.awaitQueue("y", 2)
	expect.Equal(t, "the same session", p.session() == first, false)
	expect.Equal(t, "sessions of the first driver", first.conn.SessionID(), 0)
	expect.Equal(t, "warnings", p.log.Count("session has expired"), 1)
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	p.WantBusy("x")
	s.Unlock(other)
	locktest.WantHigher(t, waiter.Granted(t).Token(), other.Token())
}

func TestAHoldOutlivesASilentServer(t *testing.T) {
	s := newSite(t)
	proxies := map[string]*redistest.Proxy{}
	var addrs []string
	for range 2 {
		proxy := redistest.NewProxy(t, shared.addr)
		proxies[proxy.Addr], addrs = proxy, append(addrs, proxy.Addr)
	}
	p := connect(t, Config{Root: s.root, SessionTimeout: 12 * time.Second}, lock.Config{}, addrs...)
	h := p.Take("x")
	proxies[p.session().conn.Server()].BlackHole()
	time.Sleep(time.Until(h.Expiry()))
	locktest.WantLive(t, h)
	s.WantBusy("x")
}

func TestTheLongestLeaseIsRenewedPastTheSessionTimeout(t *testing.T) {
	s := newSite(t)
	p, _ := s.another(Config{SessionTimeout: 2 * shortLease}, lock.Config{})
	h := p.Take("x")
	time.Sleep(2 * shortLease)
	locktest.WantLive(t, h)
	s.WantBusy("x")
}

func TestNothingIsPromisedThatTheLeaderMayNotKeep(t *testing.T) {
	s := newSite(t)
	p, _ := s.another(Config{SessionTimeout: time.Minute}, lock.Config{Lease: shortLease})
	h := p.Take("x")
	// The heartbeats that follow take 15 s to count.
	longAgo := lease.Now().Add(-time.Minute)
	presence := &p.session().presence
	presence.mu.Lock()
	presence.counted = longAgo
	presence.mu.Unlock()
	_, err := p.TryLock(expect.Patient(t), "y")
	expect.Is(t, err, errSilent)
	wantLost(t, h)
}

const holderVariable, killedRoot = "ZOOKEEPER_TEST_HOLDER", "/killed"

// holdForEver is the process that is killed.
func holdForEver(addr string) {
	client := expect.Must(Open(context.Background(), []string{addr}, Config{Root: killedRoot, SessionTimeout: 3 * time.Second}))
	h := expect.Must(expect.Must(client.Locker(lock.Config{})).LockAll(context.Background(), "x", "y"))
	fmt.Println(h.Token())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func TestAKilledHolderBlocksUntilItsSessionExpires(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), holderVariable+"="+shared.addr), os.Stderr
	expect.Must(cmd.StdinPipe())
	output := expect.Must(cmd.StdoutPipe())
	expect.Nil(t, cmd.Start())
	var token int64
	expect.Must(fmt.Fscanln(bufio.NewReader(output), &token))

	p := connect(t, Config{Root: killedRoot}, lock.Config{}, shared.addr)
	p.WantBusy("x")
	expect.Nil(t, cmd.Process.Kill())
	_ = cmd.Wait()
	h := p.Take("x")
	locktest.WantHigher(t, h.Token(), token)
	p.Unlock(h)
	redistest.Eventually(t, "the server has removed the empty folder", func() bool { return len(p.children("")) == 0 })
}

// The race detector judges this one. The driver queues the request while it has no connection, and sends it first on the next.
func TestRequestsGoOnAcrossReconnectsWithoutARace(t *testing.T) {
	s := newSite(t)
	p, proxy := s.another(Config{}, lock.Config{})
	s.Take("busy")
	p.Later(expect.Patient(t), "busy")
	redistest.Eventually(t, "it waits", func() bool { return s.watches() == 1 })
	conn := p.session().conn
	for range 5 {
		time.Sleep(2 * lease.Shortest) // so that the driver reconnects at once
		proxy.Cut()
		proxy.Heal()
		redistest.Eventually(t, "a request is answered", func() bool {
			_, _, err := conn.Exists(s.root)
			return err == nil
		})
	}
	redistest.Eventually(t, "the watch is back", func() bool { return s.watches() == 1 })
}
