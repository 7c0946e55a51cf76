package sqltest

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

var products = map[Kind]product{
	PostgreSQL: {
		kind: PostgreSQL, variable: "POSTGRES_SERVER", commands: postgresCommands, dsn: postgresDSN, url: postgresDSN,
		stopSignal: syscall.SIGQUIT, durable: []string{"-c", "fsync=on"},
	},
	MySQL: {
		kind: MySQL, variable: "MYSQL_SERVER", commands: mysqlCommands, dsn: mysqlDSN, url: mysqlURL,
		stopSignal: syscall.SIGKILL, durable: []string{"--innodb-flush-log-at-trx-commit=1"},
	},
}

// servers are the shared ones.
var servers = map[Kind]*server{PostgreSQL: {product: products[PostgreSQL]}, MySQL: {product: products[MySQL]}}

// product is how to run one kind of server.
type product struct {
	kind       Kind
	variable   string // names the program
	commands   func(t testing.TB, program, dir, port string) (initialize, serve *exec.Cmd)
	dsn, url   func(addr, database string) string
	stopSignal syscall.Signal // the quickest that leaves no child process or shared memory behind
	durable    []string       // the arguments that make commits reach the disk
}

// server is a database server with its files in a temporary folder.
type server struct {
	product
	own bool // it belongs to one test, which may crash it

	mu        sync.Mutex // guards the rest
	dir, addr string
	serve     *exec.Cmd // never started itself, so that it can be run again
	process   *os.Process
	exited    chan struct{}
	admin     *sql.DB
	ready     bool
	databases int
}

func (s *server) newDatabase(t testing.TB) Database {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir == "" {
		s.start(t)
	}
	if !s.ready {
		t.Fatalf("sqltest: the server in %s did not start for an earlier test", s.variable)
	}
	s.databases++
	name := "test" + strconv.Itoa(s.databases)
	_, err := s.admin.Exec("CREATE DATABASE " + name)
	check(t, err)
	return Database{Kind: s.kind, DSN: s.dsn(s.addr, name), URL: s.url(s.addr, name), Addr: s.addr}
}

func (s *server) start(t testing.TB) {
	t.Helper()
	program, err := exec.LookPath(os.Getenv(s.variable))
	check(t, err)
	s.dir, err = os.MkdirTemp("", "sqltest") //nolint:usetesting // the server outlives the test that starts it
	check(t, err)
	port := redistest.ReservePort(t)
	s.addr = "127.0.0.1:" + port

	initialize, serve := s.commands(t, program, s.dir, port)
	for _, cmd := range []*exec.Cmd{initialize, serve} {
		cmd.Dir = s.dir
		dieWithParent(cmd, s.stopSignal)
	}
	if output, err := initialize.CombinedOutput(); err != nil {
		t.Fatalf("sqltest: %v: %v\n%s", initialize, err, output)
	}
	if s.own {
		serve.Args = append(serve.Args, s.durable...)
	}
	s.serve = serve
	s.admin, err = sql.Open(string(s.kind), s.dsn(s.addr, ""))
	check(t, err)
	s.run(t)
}

// run starts the server's process on the files that are there, and waits until it answers.
func (s *server) run(t testing.TB) {
	t.Helper()
	serve := exec.Command(s.serve.Path, s.serve.Args[1:]...)
	serve.Dir, serve.SysProcAttr = s.serve.Dir, s.serve.SysProcAttr
	log, err := os.Create(filepath.Join(s.dir, "log"))
	check(t, err)
	defer log.Close()
	serve.Stdout, serve.Stderr = log, log
	check(t, serve.Start())
	exited := make(chan struct{})
	s.process, s.exited = serve.Process, exited
	go func() {
		_ = serve.Wait()
		close(exited)
	}()

	redistest.Eventually(t, serve.Path+" is ready", func() bool {
		select {
		case <-s.exited:
			output, _ := os.ReadFile(log.Name())
			t.Fatalf("sqltest: %v did not start:\n%s", serve, output)
		default:
		}
		return s.admin.Ping() == nil
	})
	s.ready = true
}

func (s *server) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.admin != nil {
		_ = s.admin.Close()
	}
	if s.process != nil {
		if s.process.Signal(s.stopSignal) != nil {
			_ = s.process.Kill() // it has ended by itself, or the system has no signals
		}
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
}
