//go:build allservers

package redisson_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/redisson"
)

// java is a JVM that runs testdata/Peer.java.
type java struct {
	input io.Writer
	lines chan string
}

func startJava(t *testing.T, release string) *java {
	t.Helper()
	jars := os.Getenv("REDISSON_JARS")
	if jars == "" {
		t.Fatal("set REDISSON_JARS to what scripts/redisson prints")
	}
	cmd := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-cp", filepath.Join(jars, release, "*"), filepath.Join("testdata", "Peer.java"))
	cmd.Stderr = t.Output()
	j := &java{input: expect.Must(cmd.StdinPipe()), lines: make(chan string, 16)}
	output := bufio.NewScanner(expect.Must(cmd.StdoutPipe()))
	expect.Nil(t, cmd.Start())
	go func() {
		defer close(j.lines)
		for output.Scan() {
			j.lines <- output.Text()
		}
	}()
	t.Cleanup(func() { _ = cmd.Wait() })
	return j
}

func (j *java) ask(t *testing.T, command string) string {
	t.Helper()
	expect.Must(fmt.Fprintln(j.input, command))
	return expect.Event(t, j.lines)
}

func (j *java) want(t *testing.T, command, reply string) {
	t.Helper()
	expect.Equal(t, command, j.ask(t, command), reply)
}

// It runs alone, because a JVM that shares the cores with the other tests takes too long to start.
func TestWithRedisson(t *testing.T) {
	for _, release := range []string{"old", "new"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			j := startJava(t, release)
			cluster, server := redistest.StartCluster(t, 3), redistest.Start(t)
			t.Run("standalone", func(t *testing.T) {
				j.want(t, "standalone "+server.URL(), "ok")
				j.check(t, dial(t, server.Addr), release == "new")
			})
			t.Run("Cluster", func(t *testing.T) {
				j.want(t, "cluster "+cluster[0].URL(), "ok")
				j.check(t, dialCluster(t, cluster[0].Addr), release == "new")
			})
		})
	}
}

func (j *java) check(t *testing.T, p *process, hasFencedLock bool) {
	for _, name := range []string{"a", "b", "c", "订单:7", "order:{42}:x"} { // the first three are on different nodes
		j.excludesAndWakesGo(t, p, name)
		j.isExcludedAndWokenByGo(t, p, name)
		if hasFencedLock {
			j.sharesTokens(t, p, name)
		}
	}
	h := take(t, p.locker(false), "forced")
	j.want(t, "force forced", "true")
	expect.Is(t, h.Unlock(expect.Patient(t)), lock.ErrLost)
	j.sharesACounter(t, p)
}

// The claim has no timer, so only a message can wake it.
func (j *java) excludesAndWakesGo(t *testing.T, p *process, name string) {
	j.want(t, "try "+name, "true")
	j.want(t, "try "+name, "true")
	j.want(t, "unlock "+name, "ok")
	expect.Is(t, try(t, p.locker(false), name), lock.ErrLocked) // it has entered twice

	c := newClaim(t, redisson.StartStore(p.client, false), name)
	c.awaitPush()
	j.want(t, "unlock "+name, "ok")
	expect.Event(t, c.woken)
	c.want(lockstore.Lock, lockstore.Granted)
	c.want(lockstore.Release, lockstore.Done)
}

// Java sleeps for the holder's TTL, which outlasts the test, so only a message can wake it.
func (j *java) isExcludedAndWokenByGo(t *testing.T, p *process, name string) {
	h := take(t, p.locker(false), name)
	j.want(t, "locked "+name, "true")
	j.want(t, "try "+name, "false")
	j.want(t, "wait "+name, "asleep")
	expect.Nil(t, h.Unlock(expect.Patient(t)))
	expect.Equal(t, "the end of the wait", expect.Event(t, j.lines), "ok")
	j.want(t, "unlock "+name, "ok")
}

func (j *java) sharesTokens(t *testing.T, p *process, name string) {
	for token := int64(1); token < 5; token += 2 {
		j.want(t, "fence "+name, strconv.FormatInt(token, 10))
		expect.Is(t, try(t, p.locker(true), name), lock.ErrLocked)
		j.want(t, "unlock "+name, "ok")
		expect.Equal(t, "Go's token", cycle(t, p.locker(true), name), token+1)
		j.want(t, "token "+name, strconv.FormatInt(token+1, 10))
	}
}

// Go takes the lock without a pause for as long as Java needs, so Java must not be starved either.
func (j *java) sharesACounter(t *testing.T, p *process) {
	const byJava = 50
	var byGo atomic.Int64
	increment := func(context.Context) error {
		count, err := p.rdb.Get(t.Context(), "shared:count").Int64()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		byGo.Add(1)
		return p.rdb.Set(t.Context(), "shared:count", count+1, 0).Err()
	}
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for range 4 {
		workers.Go(func() {
			for locks := p.locker(false); ctx.Err() == nil; {
				if err := locks.Do(ctx, "shared", increment); err != nil && !errors.Is(err, context.Canceled) {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 10 {
		before := byGo.Load()
		redistest.Eventually(t, "Go has the lock", func() bool { return byGo.Load() > before })
		j.want(t, fmt.Sprint("increment shared ", byJava/10), "ok")
	}
	stop()
	workers.Wait()
	expect.Equal(t, "the counter", expect.Must(p.rdb.Get(t.Context(), "shared:count").Int64()), byJava+byGo.Load())
}
