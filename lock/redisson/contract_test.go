package redisson_test

import (
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/redisson"
)

func backEnd(open func(*testing.T, string) *process, addr string, fenced bool) locktest.BackEnd {
	return locktest.BackEnd{
		Lacks: locktest.Readers | locktest.Fair | locktest.Semaphore | locktest.AtLeast | locktest.Takeover | locktest.Downgrade |
			locktest.Export,
		Open: func(t *testing.T) locktest.Process {
			client := open(t, addr).client
			return locktest.Process{Close: client.Close, Locker: func(config lock.Config) (*lock.Locker, error) {
				return redisson.New(client, redisson.Config{Config: config, Fenced: fenced})
			}}
		},
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		locktest.Run(t, backEnd(dial, redistest.Start(t).Addr, false))
	})
	t.Run("fenced", func(t *testing.T) {
		t.Parallel()
		locktest.RunQuick(t, backEnd(dial, redistest.Start(t).Addr, true))
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		locktest.Run(t, backEnd(dialCluster, redistest.StartCluster(t, 3)[0].Addr, false))
	})
	t.Run("plain client and slots", func(t *testing.T) {
		t.Parallel()
		locktest.RunQuick(t, backEnd(dial, redistest.StartCluster(t, 1)[0].Addr, false))
	})
}

func TestNewRefusesANilOrClosedClient(t *testing.T) {
	t.Parallel()
	_, err := redisson.New(nil, redisson.Config{})
	expect.Text(t, err, "the client is nil")
	p := dial(t, redistest.Start(t).Addr)
	expect.Nil(t, p.client.Close())
	_, err = redisson.New(p.client, redisson.Config{})
	expect.Is(t, err, redlatch.ErrClosed)
}

func TestFencedAndUnfencedLockersOfOneClientExcludeEachOther(t *testing.T) {
	t.Parallel()
	p := dial(t, redistest.Start(t).Addr)
	take(t, p.locker(true), "a")
	expect.Is(t, try(t, p.locker(false), "a"), lock.ErrLocked)
}
