// Package redistest starts throwaway Redis servers on loopback, and a proxy that puts faults between them and a client.
package redistest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// T is the part of testing.TB that this package needs, so that the benchmark program can use it too.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

var background = context.Background()

// Server is a redis-server process that ends with the test.
type Server struct {
	Addr string
	// Admin is a client of the default user, straight to the server.
	Admin *redis.Client

	t       T
	dir     string
	config  []string
	process *os.Process
	exited  chan struct{}
}

// Start starts a server with the given lines of redis.conf. It saves nothing unless told to.
func Start(t T, config ...string) *Server {
	t.Helper()
	port := ReservePort(t)
	s := &Server{t: t, dir: t.TempDir(), Addr: "127.0.0.1:" + port}
	s.config = append([]string{"bind 127.0.0.1", "port " + port, `save ""`, "repl-diskless-sync-delay 0"}, config...)
	s.Admin = redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() {
		_ = s.Admin.Close()
		s.Kill()
	})
	s.Restart()
	return s
}

// URL returns the server's redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Port returns the server's port.
func (s *Server) Port() string { return strings.TrimPrefix(s.Addr, "127.0.0.1:") }

// Kill ends the process with no chance to save.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended by itself
		<-s.exited
		s.process = nil
	}
}

// Restart kills the server and starts it on the same port, with what it last saved, if anything.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	conf, log := filepath.Join(s.dir, "redis.conf"), filepath.Join(s.dir, "redis.log")
	s.check(os.WriteFile(conf, []byte(strings.Join(s.config, "\n")+"\n"), 0o600))
	output, err := os.Create(log)
	s.check(err)
	defer output.Close()

	cmd := exec.Command(binary(s.t), conf)
	if strings.Contains(strings.Join(s.config, "\n"), "sentinel monitor") {
		cmd.Args = append(cmd.Args, "--sentinel")
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.dir, output, output, dieWithParent()
	s.check(cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	// The log, unlike an answer on the port, proves that it is our own process that listens.
	Eventually(s.t, "the server is ready", func() bool {
		text, _ := os.ReadFile(log)
		select {
		case <-exited:
			s.t.Fatalf("the server did not start:\n%s", text)
		default:
		}
		return strings.Contains(strings.ToLower(string(text)), "ready to accept") || strings.Contains(string(text), "+monitor")
	})
}

// Do runs a command that must succeed, and returns its reply as text.
func (s *Server) Do(words ...string) string {
	s.t.Helper()
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	reply, err := s.Admin.Do(background, args...).Result()
	if !errors.Is(err, redis.Nil) {
		s.check(err)
	}
	return fmt.Sprint(reply)
}

// Info returns one field of INFO, or "" if there is none.
func (s *Server) Info(field string) string {
	s.t.Helper()
	_, value, _ := strings.Cut(s.Do("INFO", "everything"), "\n"+field+":")
	value, _, _ = strings.Cut(value, "\r")
	return value
}

// Number returns a field of INFO that is a number, or the calls of a cmdstat_ field. It is 0 if there is no such field.
func (s *Server) Number(field string) int {
	s.t.Helper()
	text, _, _ := strings.Cut(strings.TrimPrefix(s.Info(field), "calls="), ",")
	number, err := strconv.Atoi(cmp.Or(text, "0"))
	s.check(err)
	return number
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("redis at %s: %v", s.Addr, err)
	}
}

// ReservePort returns a loopback port on which nothing listens. It lies below the ports that outgoing connections take,
// and a UDP socket of the same number keeps other test processes off it until the test ends.
func ReservePort(t T) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(10000 + rand.IntN(20000))
		marker, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = marker.Close() })
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatalf("no free port")
	return ""
}

// Patience bounds every wait for something that must happen. It is long, so that a busy machine fails no test.
const Patience = 30 * time.Second

// Eventually waits until condition holds, and fails the test if it never does.
func Eventually(t T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
