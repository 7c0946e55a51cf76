package embedded_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/lock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) *embedded.Server {
	t.Helper()
	server, err := embedded.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

func TestAnyPrefixLocksAtOnceAndClientsExcludeEachOther(t *testing.T) {
	server := start(t)
	for _, want := range []error{nil, lock.ErrLocked} {
		client, err := redlatch.Open(t.Context(), server.URL(), redlatch.Config{Prefix: "mine"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = client.Close() })
		locks, err := lock.New(client, lock.Config{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := locks.TryLock(t.Context(), "job"); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func TestOtherUsersOfTheMachineNeedThePassword(t *testing.T) {
	server := start(t)
	u, err := url.Parse(server.URL())
	if err != nil || u.Hostname() != "127.0.0.1" {
		t.Fatalf("the server is at %q: %v", u.Host, err)
	}
	if _, err := redlatch.Open(t.Context(), "redis://"+u.Host, redlatch.Config{}); err == nil || !strings.Contains(err.Error(), "wants a password") {
		t.Fatalf("got %v", err)
	}
	server.Close() // and again at the end of the test
}
