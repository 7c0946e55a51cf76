//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// occupy returns once a command is running under the lock. It ends when it gets a line.
func occupy(t *testing.T, url string, flags ...string) *process {
	t.Helper()
	p := runScript(t, url, "echo in; read line", flags...)
	p.line()
	return p
}

func (p *process) leave() result {
	fmt.Fprintln(p.stdin)
	return p.finish()
}

func tryScript(t *testing.T, url string, flags ...string) result {
	t.Helper()
	return runScript(t, url, "true", append(flags, "--wait", "0")...).finish()
}

type shownHolder struct {
	Mode            string
	PID             int
	Weight, Permits int64
	Kept            bool
}

type shownLock struct {
	State            string
	Holder           *shownHolder
	Sharers, Waiters []shownHolder
}

func (s *site) lockJSON(t *testing.T, verb string) (shown shownLock) {
	t.Helper()
	check(t, json.Unmarshal([]byte(execute(t, s.URL(), "locks", verb, "job", "--json").stdout), &shown))
	return shown
}

func TestRunShared(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first, second := occupy(t, s.URL(), "--shared"), occupy(t, s.URL(), "--shared", "--wait", "0")
	writer := runScript(t, s.URL(), "echo in; read line")
	s.awaitWaiter(t, "job")
	execute(t, s.URL(), "locks", "list").want(t, 0, "job   shared  2 readers", strconv.Itoa(first.Process.Pid))
	execute(t, s.URL(), "locks", "show", "job").want(t, 0, "holder    read", strconv.Itoa(second.Process.Pid), "waiter 1  exclusive")

	if released := s.lockJSON(t, "release"); released.Holder != nil || len(released.Sharers) != 2 ||
		released.Sharers[1] != (shownHolder{Mode: "read", PID: second.Process.Pid}) {
		t.Fatalf("got %+v", released)
	}
	first.finish().want(t, exitLost)
	second.finish().want(t, exitLost)

	writer.line()
	reader := runScript(t, s.URL(), "echo read", "--shared")
	s.awaitWaiter(t, "job")
	execute(t, s.URL(), "locks", "show", "job").want(t, 0, "waiter 1  read")
	writer.leave().want(t, 0)
	reader.finish().want(t, 0, "read")
}

func TestRunWithPermits(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first, second := occupy(t, s.URL(), "--permits", "2"), occupy(t, s.URL(), "--permits", "2", "--wait", "0")
	third := runScript(t, s.URL(), "echo ran", "--permits", "2")
	s.awaitWaiter(t, "job")
	execute(t, s.URL(), "locks", "list").want(t, 0, "shared  2 of 2 permits")
	if shown := s.lockJSON(t, "show"); shown.Holder != nil || len(shown.Sharers) != 2 ||
		shown.Waiters[0] != (shownHolder{Mode: "permits", PID: third.Process.Pid, Weight: 1, Permits: 2}) {
		t.Fatalf("got %+v", shown)
	}
	first.leave().want(t, 0)
	third.finish().want(t, 0, "ran")
	second.leave().want(t, 0)
}

func TestRunKeepsTheLockAtMostAndAtLeast(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	runScript(t, s.URL(), "sleep 60", "--at-most", "500ms").finish().want(t, exitLost, "its time, --at-most, is up")
	check(t, s.lock(t, "job").Unlock(t.Context()))
	tryScript(t, s.URL(), "--at-least", "1h", "--at-most", "2h").want(t, 0)
	tryScript(t, s.URL()).want(t, exitBusy)
	if shown := s.lockJSON(t, "show"); shown.State != "kept" || !shown.Holder.Kept {
		t.Fatalf("got %+v", shown)
	}
	execute(t, s.URL(), "locks", "release", "job").want(t, 0, "Released job")
	tryScript(t, s.URL()).want(t, 0)
}

// A margin above a fifth of the hold's time would kill the command with no SIGTERM, and while its lock is still good.
func TestKillMarginShrinksWithTheHoldsTime(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for _, c := range []struct{ lease, atMost, maxLease, want time.Duration }{
		{maxLease: time.Minute, want: 250 * ms},
		{maxLease: time.Second, want: 100 * ms},
		{atMost: 100 * ms, maxLease: time.Minute, want: 10 * ms},
		{lease: 5 * time.Second, atMost: time.Second, maxLease: time.Minute, want: 100 * ms},
		{lease: 500 * ms, atMost: time.Hour, maxLease: time.Minute, want: 50 * ms},
	} {
		if got := killMargin(lock.Config{Lease: c.lease, AtMost: c.atMost}, c.maxLease); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRunOnAQuorum(t *testing.T) {
	t.Parallel()
	var urls, flags []string
	var sites []*site
	var proxies []*redistest.Proxy
	for range 5 {
		s := newSite(t)
		s.Do("ACL", "SETUSER", "app", "on", ">hunter,2", "~*", "&*", "+@all")
		proxy := redistest.NewProxy(t, s.Addr)
		url := "redis://app:hunter,2@" + proxy.Addr
		urls, flags, sites, proxies = append(urls, url), append(flags, "--url", url), append(sites, s), append(proxies, proxy)
	}
	proxies[0].Cut()
	proxies[1].BlackHole()
	holder := occupy(t, "", append(flags, "--lease", "3s")...)
	waiter := runScript(t, strings.Join(urls, " "), "echo ran")
	redistest.Eventually(t, "the second is in line on some server", func() bool {
		return slices.ContainsFunc(sites, func(s *site) bool {
			status, _ := s.inspector.Show(t.Context(), "job")
			return len(status.Waiters) > 0
		})
	})

	proxies[2].Cut() // two are a majority of those that answered, but not of all
	r := holder.finish()
	if r.want(t, exitLost, "going on without server 1 of 5", "going on without server 2 of 5"); strings.Contains(r.stderr, "hunter") {
		t.Fatalf("the password shows: %s", r.stderr)
	}
	proxies[0].Heal() // it was down when the waiter started
	waiter.finish().want(t, 0, "ran")
}
