//go:build allservers

package zookeeper

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

var (
	shared          *server
	childAttributes *syscall.SysProcAttr
)

// SharedAddr is for the example.
func SharedAddr() string { return shared.addr }

func init() {
	aroundTests = func(m *testing.M) int {
		if addr := os.Getenv(holderVariable); addr != "" {
			holdForEver(addr)
		}
		var whole wholeRun
		defer whole.end()
		shared = newServer(&whole)
		shared.start()
		shared.await()
		return m.Run()
	}
}

// wholeRun is the owner of the shared server.
type wholeRun struct{ cleanups []func() }

func (*wholeRun) Helper()                            {}
func (r *wholeRun) Cleanup(cleanup func())           { r.cleanups = append(r.cleanups, cleanup) }
func (*wholeRun) Fatalf(format string, args ...any)  { log.Panicf(format, args...) }
func (r *wholeRun) Skipf(format string, args ...any) { r.Fatalf(format, args...) }

func (r *wholeRun) TempDir() string {
	dir := expect.Must(os.MkdirTemp("", "zookeeper"))
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *wholeRun) end() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// server is a ZooKeeper process on loopback.
type server struct {
	t         redistest.T
	addr, dir string
	config    []string // of zoo.cfg, where a later line overrides an earlier one
	process   *os.Process
	exited    chan struct{}
}

func newServer(t redistest.T) *server {
	port := redistest.ReservePort(t)
	s := &server{t: t, addr: "127.0.0.1:" + port, dir: t.TempDir()}
	s.config = []string{
		"clientPortAddress=127.0.0.1", "clientPort=" + port, "dataDir=" + s.dir, "admin.enableServer=false", "maxClientCnxns=0",
		"tickTime=200", "maxSessionTimeout=60000", "forceSync=no", "preAllocSize=1024", "4lw.commands.whitelist=srvr,cons,wchc",
	}
	t.Cleanup(s.kill)
	return s
}

// startEnsemble starts three servers, whose followers go on for 20 s without their leader.
func startEnsemble(t *testing.T) (servers []*server) {
	members := []string{"initLimit=100", "syncLimit=100"}
	for id := range 3 {
		servers = append(servers, newServer(t))
		members = append(members, fmt.Sprintf("server.%d=127.0.0.1:%s:%s", id+1, redistest.ReservePort(t), redistest.ReservePort(t)))
		expect.Nil(t, os.WriteFile(filepath.Join(servers[id].dir, "myid"), fmt.Append(nil, id+1), 0o600))
	}
	for _, s := range servers {
		s.start(members...)
	}
	for _, s := range servers {
		s.await()
	}
	return servers
}

func (s *server) start(config ...string) {
	classPath := os.Getenv("ZOOKEEPER_SERVER")
	if classPath == "" {
		s.t.Fatalf("set ZOOKEEPER_SERVER to what scripts/zookeeper-server prints")
	}
	s.config = append(s.config, config...)
	file := filepath.Join(s.dir, "zoo.cfg")
	cmd := exec.Command("java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dzookeeper.jmx.log4j.disable=true", "-Dzookeeper.enforceQuota=true", "-Dznode.container.checkIntervalMs=2000",
		"-cp", classPath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", file)
	output := expect.Must(os.Create(filepath.Join(s.dir, "log")))
	defer output.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, childAttributes
	if err := errors.Join(os.WriteFile(file, []byte(strings.Join(s.config, "\n")), 0o600), cmd.Start()); err != nil {
		s.t.Fatalf("start ZooKeeper: %v", err)
	}
	s.process, s.exited = cmd.Process, make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = cmd.Wait()
	}()
}

// await waits until the server serves, and reports whether it leads.
func (s *server) await() (leader bool) {
	redistest.Eventually(s.t, "ZooKeeper serves", func() bool {
		select {
		case <-s.exited:
			s.t.Fatalf("ZooKeeper has ended:\n%s", expect.Must(os.ReadFile(filepath.Join(s.dir, "log"))))
		case <-time.After(50 * time.Millisecond):
		}
		status := s.ask("srvr")
		leader = strings.Contains(status, "Mode: leader")
		return strings.Contains(status, "Mode: ")
	})
	return leader
}

func (s *server) kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
}

// ask returns the answer to a four-letter command, or nothing.
func (s *server) ask(command string) string {
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = io.WriteString(conn, command)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}
