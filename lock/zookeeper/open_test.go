//go:build allservers

package zookeeper

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestTheGrantedTimeoutBoundsTheLease(t *testing.T) {
	s := newSite(t)
	p, _ := s.another(Config{SessionTimeout: time.Hour}, lock.Config{Lease: 30 * time.Second})
	p.Take("x")
	expect.Equal(t, "warnings", p.log.Count("granted=1m0s"), 1)
	_, err := p.client.Locker(lock.Config{Lease: 31 * time.Second})
	expect.Text(t, err, "half the session timeout")
}

func TestARootMustBeOurs(t *testing.T) {
	s, base := newSite(t), newRoot()
	for path, data := range map[string]string{"/newer": "redlatch-locks 2", "/text": "hello", "/parent/child": "", "/empty": ""} {
		expect.Nil(t, s.session().createPath(base+path, []byte(data)))
	}
	for path, want := range map[string]string{"/newer": "newer format", "/text": "other data", "/parent": "other data"} {
		_, err := Open(expect.Patient(t), []string{shared.addr}, Config{Root: base + path})
		expect.Text(t, err, want)
	}
	connect(t, Config{Root: base + "/empty"}, lock.Config{}, shared.addr).Take("x")
	connect(t, Config{Root: base + "/empty"}, lock.Config{}, shared.addr).WantBusy("x")
}

// The inner root would be the folder of one of the outer's locks.
func TestARootCannotLieInAnother(t *testing.T) {
	s := newSite(t)
	expect.Nil(t, s.session().createPath(s.root+"/empty", nil))
	for _, path := range []string{"/shop", "/shop/locks", "/empty"} {
		client, err := Open(expect.Patient(t), []string{shared.addr}, Config{Root: s.root + path})
		if err == nil {
			_ = client.Close()
		}
		expect.Text(t, err, "lies in "+s.root+",")
	}
	expect.Equal(t, "nodes", len(s.children("")), 1)
}

func TestCredentialsKeepOthersOut(t *testing.T) {
	s := newSite(t)
	config := Config{Root: newRoot(), User: "shop", Password: "hunter2"}
	proxy := redistest.NewProxy(t, shared.addr)
	p := connect(t, config, lock.Config{}, proxy.Addr)
	h := p.Take("x")
	for _, path := range []string{"", "/x", "/x/" + p.children("/x")[0]} {
		_, err := s.session().conn.Set(config.Root+path, nil, anyVersion)
		expect.Is(t, err, zk.ErrNoAuth)
	}

	proxy.Redirect(shared.addr) // a new connection needs them again
	p.Unlock(p.Take("y"))
	p.Unlock(h)
	old := p.session()
	old.link.cut() // and so does a new session
	p.Take("z")
	expect.Equal(t, "the driver's messages are logged", p.log.Count("credentials") > 0, true)
	expect.Equal(t, "passwords in the log", p.log.Count(config.Password), 0)

	for _, wrong := range []Config{{Root: config.Root}, {Root: config.Root, User: "shop", Password: "guess"}} {
		_, err := Open(expect.Patient(t), []string{shared.addr}, wrong)
		expect.Is(t, err, errDenied)
		expect.Equal(t, "passes for an outage", errors.Is(err, redlatch.ErrUnavailable), false)
	}
	config.Root = s.root
	_, err := Open(expect.Patient(t), []string{shared.addr}, config)
	expect.Text(t, err, "anybody may change")
}

func TestADeniedLockLeavesNothingToRetry(t *testing.T) {
	s := newSite(t)
	expect.Must(s.session().conn.Create(s.root+"/x", nil, zk.FlagPersistent, zk.DigestACL(zk.PermAll, "another", "user")))
	_, err := s.Lock(expect.Patient(t), "x")
	expect.Is(t, err, errDenied)
	s.awaitIdle()
}

func TestAUsedUpQuotaIsNoOutage(t *testing.T) {
	s := newSite(t)
	quota := "/zookeeper/quota" + s.root
	expect.Nil(t, s.session().createPath(quota+"/zookeeper_limits", []byte("count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=3")))
	expect.Nil(t, s.session().createPath(quota+"/zookeeper_stats", []byte("count=0,bytes=0")))
	s.Take("x")
	_, err := s.Lock(expect.Patient(t), "y")
	expect.Is(t, err, errQuota)
}

func TestCallsEndWithTheirContext(t *testing.T) {
	s := newSite(t)
	p, proxy := s.another(Config{SessionTimeout: time.Minute}, lock.Config{})
	h := p.Take("held")
	proxy.BlackHole()
	soon := func() context.Context { return expect.Within(t, 50*time.Millisecond) }
	_, err := Open(soon(), []string{proxy.Addr}, Config{SessionTimeout: time.Hour})
	expect.Is(t, err, context.DeadlineExceeded)
	_, err = p.Lock(soon(), "x")
	expect.Is(t, err, context.DeadlineExceeded)
	expect.Is(t, h.Unlock(soon()), context.DeadlineExceeded)
	expect.Is(t, p.client.Close(), redlatch.ErrUnavailable)
}

func TestCloseEndsTheSession(t *testing.T) {
	s := newSite(t)
	p, _ := s.another(Config{SessionTimeout: time.Minute}, lock.Config{})
	p.Take("x")
	expect.Must(p.session().conn.Create(s.root+"/witness", nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll)))
	expect.Nil(t, p.client.Close())
	expect.Equal(t, "nodes", len(s.children("")), 0)
	expect.Equal(t, "warnings", p.log.Count("WARN"), 0)
	_, err := p.client.Locker(lock.Config{})
	expect.Is(t, err, redlatch.ErrClosed)
}

func TestWorkThatOutlivesCloseKeepsItsLease(t *testing.T) {
	s := newSite(t)
	for _, length := range []time.Duration{1900 * time.Millisecond, 3 * time.Second} { // Close waits for the first
		p, _ := s.another(Config{SessionTimeout: 6 * time.Second}, lock.Config{Lease: length})
		err := p.Do(expect.Patient(t), "x", func(ctx context.Context) error {
			h, _ := lock.FromContext(ctx)
			expect.Text(t, p.client.Close(), "has not returned")
			if len(s.children("/x")) == 0 && time.Now().Before(h.Expiry()) {
				t.Error("the lock is free before its expiry")
			}
			return nil
		})
		expect.Is(t, err, lock.ErrLost)
	}
}
