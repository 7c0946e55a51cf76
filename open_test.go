package redlatch_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// The password has every character that means something in a URL.
const password, encodedPassword = "hunter2@/?#%,:&", "hunter2%40%2F%3F%23%25%2C%3A%26"

var aclUser = []string{`user app on ">` + password + `" ~redlatch:* &redlatch:* +@all`}

// wantUsable opens url and takes a lock.
func wantUsable(t *testing.T, url string) *redlatch.Client {
	t.Helper()
	c, err := redlatch.Open(t.Context(), url, redlatch.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	locks, err := lock.New(c, lock.Config{})
	if err == nil {
		err = errors.Join(c.DeclareFresh(t.Context()), locks.Do(t.Context(), "job", context.Context.Err))
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// wantRefusal opens url, and checks that the error is one line with want in it and no password.
func wantRefusal(ctx context.Context, t *testing.T, url, want string) error {
	t.Helper()
	c, err := redlatch.Open(ctx, url, redlatch.Config{})
	if err == nil {
		_ = c.Close()
		t.Fatalf("%s was opened", url)
	}
	if text := err.Error(); !strings.Contains(text, want) || strings.Contains(text, "hunter") || strings.Contains(text, "\n") {
		t.Errorf("%s: got %q, want one line with %q and no password", url, text, want)
	}
	return err
}

func TestOpenStandalone(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, aclUser...)
	for _, url := range []string{s.URL(), " REDIS://" + s.Addr + "/\n", s.URL() + "?protocol=2"} {
		wantUsable(t, url)
	}
	wantUsable(t, "redis://app:"+encodedPassword+"@"+s.Addr+"/3")
	if !strings.HasPrefix(s.Info("db3"), "keys=16,") {
		t.Fatalf("database 3 has %q", s.Info("db3"))
	}
}

func TestOpenUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // The path of a socket must be short.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "a@b.sock")
	s := redistest.Start(t, append(aclUser, "unixsocket "+socket)...)
	wantUsable(t, "unix://app:"+encodedPassword+"@"+socket+"?db=2")
	if s.Info("db2") == "" {
		t.Fatal("database 2 is empty")
	}
}

func TestOpenTLS(t *testing.T) {
	t.Parallel()
	s, addr, _ := redistest.StartTLS(t, aclUser...)
	url := "rediss://app:" + encodedPassword + "@" + addr
	wantUsable(t, url+"?skip_verify=true")
	_ = wantRefusal(t.Context(), t, url, "certificate")
	_ = wantRefusal(t.Context(), t, "redis://"+addr, "whether it wants TLS")
	_ = wantRefusal(t.Context(), t, "rediss://"+s.Addr+"?dial_timeout=200ms&dialer_retries=1", "whether it wants TLS")
}

func TestOpenSentinel(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, aclUser...)
	sentinel := redistest.StartSentinel(t, primary, "requirepass hunter3")
	hosts := "127.0.0.1:" + redistest.ReservePort(t) + "," + sentinel.Addr
	wantUsable(t, "redis+sentinel://app:"+encodedPassword+"@"+hosts+"/main/4?sentinel_password=hunter3")
	if primary.Info("db4") == "" {
		t.Fatal("database 4 is empty")
	}
	_ = wantRefusal(t.Context(), t, "redis+sentinel://"+sentinel.Addr+"/other?sentinel_password=hunter3", "the primary's name")
	_ = wantRefusal(t.Context(), t, "redis+sentinel://"+sentinel.Addr+"/main?sentinel_password=hunter4", "sentinel_password")
	_ = wantRefusal(t.Context(), t, "redis://:hunter3@"+sentinel.Addr, "use a redis+sentinel:// URL")
}

func TestOpenCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	for _, node := range cluster {
		node.Do("ACL", "SETUSER", "app", "on", ">"+password, "~redlatch:*", "&redlatch:*", "+@all")
	}
	dead := "127.0.0.1:" + redistest.ReservePort(t)
	wantUsable(t, "redis+cluster://app:"+encodedPassword+"@"+dead+","+cluster[0].Addr)
	wantUsable(t, cluster[1].URL()+"/0")
	_ = wantRefusal(t.Context(), t, "redis+cluster://app:hunter9@"+cluster[0].Addr, "refused the user name or password")
	_ = wantRefusal(t.Context(), t, "redis+cluster://"+redistest.Start(t).Addr, "use a redis:// URL")
}

func TestBadURLsNameTheCureAndHideThePassword(t *testing.T) {
	t.Parallel()
	host := "127.0.0.1:" + redistest.ReservePort(t)
	for url, want := range map[string]string{
		"":                                                     "must start with redis://",
		host:                                                   "must start with redis://",
		"http://:hunter2@" + host:                              "must start with redis://",
		"redis://":                                             "give a host",
		"redis://:hunter2@":                                    "give a host",
		"unix://run/redis.sock":                                "give a host",
		"redis://app:hunter2":                                  "write it as",
		"redis://app:hunter%zz@" + host:                        "%-encoded",
		"redis://app:1/hunter2@" + host:                        "%2F",
		"redis://app:1?hunter2@" + host:                        "%3F",
		"redis://app:1#hunter2@" + host:                        "%23",
		"redis://" + host + "," + host:                         "several hosts",
		"redis://" + host + "/first":                           "database",
		"redis://" + host + "?pool=1":                          "pool",
		"redis://" + host + "?protocol=%":                      "write its options",
		"redis://" + host + "?password=hunter2":                "the password goes before the host",
		"redis+cluster://" + host + "/1":                       "only database 0",
		"redis+cluster://" + host + ",":                        "write it as",
		"redis+sentinel://" + host:                             "name the primary",
		"redis+sentinel://" + host + "/main?replica_only=true": "locks live on the primary",
		"redis+sentinel://" + host + "/main?sentinel_password=a&hunter2": "%26",
	} {
		_ = wantRefusal(t.Context(), t, url, want)
	}
}

func TestOpenSaysWhyAServerCannotBeUsed(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, aclUser[0], "user narrow on >hunter2 ~other:* +@all", "user idle on >hunter2 ~* +@all -@scripting",
		"user timeless on >hunter2 ~* +@all -time -select")
	guarded := redistest.Start(t, "requirepass hunter2")
	for url, want := range map[string]string{
		"redis://app:hunter9@" + s.Addr:             "refused the user name or password",
		"redis://:hunter9@" + guarded.Addr:          "refused the user name or password",
		guarded.URL():                               "wants a password",
		"redis://narrow:hunter2@" + s.Addr:          "the keys under the prefix",
		"redis://idle:hunter2@" + s.Addr:            "allow this user scripts",
		s.URL() + "/99":                             "DB index is out of range; use a database below",
		"redis://timeless:hunter2@" + s.Addr:        "ACL LOG names it",
		"redis://timeless:hunter2@" + s.Addr + "/1": "allow this user SELECT",
		"redis+sentinel://" + s.Addr + "/main":      "is not a Sentinel",
	} {
		if err := wantRefusal(t.Context(), t, url, want); errors.Is(err, redlatch.ErrUnavailable) {
			t.Errorf("%v matches ErrUnavailable, though waiting will not help", err)
		}
	}
	_ = wantRefusal(t.Context(), t, redistest.StartReplica(t, s.Addr).URL(), "connect to the primary")
}

func TestOpenOnADeadPort(t *testing.T) {
	t.Parallel()
	addr := "127.0.0.1:" + redistest.ReservePort(t)
	err := wantRefusal(t.Context(), t, "redis://:hunter2@"+addr, "check that Redis runs")
	if !errors.Is(err, redlatch.ErrUnavailable) {
		t.Fatalf("%v does not match ErrUnavailable", err)
	}
}

func TestOpenReturnsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	proxy.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	start := time.Now()
	err := wantRefusal(ctx, t, proxy.URL()+"?read_timeout=-1", "no answer from "+proxy.Addr)
	if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > redistest.Patience/2 {
		t.Fatalf("got %v after %v", err, time.Since(start))
	}
}

func TestOpenRefusesAnOldServer(t *testing.T) {
	t.Parallel()
	old := miniredis.RunT(t) // like Redis 6, it has no ACL check in Lua
	old.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
		if command == "INFO" {
			peer.WriteBulk("redis_version:6.2.6\r\n")
		}
		return command == "INFO"
	})
	_ = wantRefusal(t.Context(), t, "redis://"+old.Addr(), "Redis 6.2.6 is too old; use Redis 7.0")
}

func TestCloseClosesOnlyAnOwnedConnection(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	owner := wantUsable(t, s.URL())
	borrower, err := redlatch.New(s.Admin, redlatch.Config{})
	if err := errors.Join(err, owner.Close(), owner.Close(), borrower.Close()); err != nil {
		t.Fatal(err)
	}
	redistest.Eventually(t, "only the borrowed connection is left", func() bool { return s.Info("connected_clients") == "1" })
	if err := borrower.DeclareFresh(t.Context()); !errors.Is(err, redlatch.ErrClosed) {
		t.Fatalf("got %v", err)
	}
}

func TestNewRefusesBadInput(t *testing.T) {
	t.Parallel()
	rdb, ring := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + redistest.ReservePort(t)}), redis.NewRing(&redis.RingOptions{})
	defer rdb.Close()
	defer ring.Close()
	for want, c := range map[string]struct {
		rdb    redis.UniversalClient
		config redlatch.Config
	}{
		"client is nil":               {nil, redlatch.Config{}},
		"a Ring":                      {ring, redlatch.Config{}},
		"Config.Prefix \"{a}\"":       {rdb, redlatch.Config{Prefix: "{a}"}},
		"Config.Prefix has 257 bytes": {rdb, redlatch.Config{Prefix: strings.Repeat("p", 257)}},
		"Config.MaxLease is -1s":      {rdb, redlatch.Config{MaxLease: -time.Second}},
		"Config.MaxLease is 25h":      {rdb, redlatch.Config{MaxLease: 25 * time.Hour}},
	} {
		if _, err := redlatch.New(c.rdb, c.config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNewFromURLWorksOnceItsServerIsUp(t *testing.T) {
	t.Parallel()
	if _, err := redlatch.NewFromURL(":hunter2@host", redlatch.Config{}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	proxy.Cut()
	c, err := redlatch.NewFromURL(proxy.URL(), redlatch.Config{})
	if err != nil {
		t.Fatal(err)
	}
	proxy.Heal()
	if err := errors.Join(c.DeclareFresh(t.Context()), c.Close()); err != nil {
		t.Fatal(err)
	}
	if err := c.Redis().Ping(t.Context()).Err(); !errors.Is(err, redis.ErrClosed) {
		t.Fatalf("after Close, the go-redis client gives %v", err)
	}
}
