package sqltest

import (
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

// Server is a server of one test's own, with one empty database. What it has committed outlasts Kill.
type Server struct {
	Database
	t      testing.TB
	server *server
}

// Start starts a PostgreSQL or MySQL server that ends with the test.
func Start(t testing.TB, kind Kind) *Server {
	t.Helper()
	product, ok := products[kind]
	if !ok {
		t.Fatalf("sqltest: %s has no server", kind)
	}
	s := &Server{t: t, server: &server{product: product, own: true}}
	t.Cleanup(s.server.stop)
	s.Database = s.server.newDatabase(t)
	t.Cleanup(func() {
		if kind == PostgreSQL && s.server.process == nil {
			s.Restart() // only a running PostgreSQL gives back its shared memory
		}
	})
	return s
}

// Kill ends all of the server's processes with SIGKILL, and waits until they are gone.
func (s *Server) Kill() {
	s.t.Helper()
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	process := s.server.process
	if process == nil {
		s.t.Fatal("sqltest: the server is not running")
	}
	ended, err := killChildren(process.Pid)
	check(s.t, process.Kill())
	<-s.server.exited
	s.server.process = nil
	check(s.t, err)
	redistest.Eventually(s.t, "the server's processes have ended", ended)
}

// Restart starts a killed server on the same files and port, and waits until it has recovered.
func (s *Server) Restart() {
	s.t.Helper()
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if s.server.process != nil {
		s.t.Fatal("sqltest: the server is running; call Kill first")
	}
	s.server.run(s.t)
}
