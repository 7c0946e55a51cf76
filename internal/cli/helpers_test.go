package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// asCommand makes the test binary act as redlatch, so that tests run real processes with the race detector in them.
const asCommand = "REDLATCH_TEST_AS_COMMAND"

// hurryDemo leaves the demo no time.
const hurryDemo = "REDLATCH_TEST_HURRY_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		demoLimit, demoCleanUpLimit = 2*redistest.Patience, redistest.Patience
		if os.Getenv(hurryDemo) != "" {
			demoLimit = 0
		}
		os.Exit(Main(os.Args[1:]))
	}
	redistest.Main(m)
}

// command returns redlatch with the given arguments and REDLATCH_URL.
func command(t *testing.T, url string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*redistest.Patience)
	t.Cleanup(cancel)
	cmd, err := helperProcess(ctx, args...)
	check(t, err)
	cmd.Env = append(os.Environ(), asCommand+"=1", urlVariable+"="+url, dbVariable+"=", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

type result struct {
	code           int
	stdout, stderr string
}

// process is a redlatch that runs in the background.
type process struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr strings.Builder
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: cmd, t: t}
	cmd.Stderr = &p.stderr
	stdin, stdout, err := startPiped(cmd)
	check(t, err)
	p.stdin, p.stdout = stdin, bufio.NewReader(stdout)
	t.Cleanup(func() { _ = cmd.Wait() })
	return p
}

func (p *process) line() string {
	p.t.Helper()
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		p.t.Fatalf("no line came: %+v", p.finish())
	}
	return strings.TrimSpace(line)
}

// finish returns once every process that has the output, children included, has ended.
func (p *process) finish() result {
	rest, _ := io.ReadAll(p.stdout)
	_ = p.Wait()
	return result{p.ProcessState.ExitCode(), string(rest), p.stderr.String()}
}

func execute(t *testing.T, url string, args ...string) result {
	t.Helper()
	return start(t, command(t, url, args...)).finish()
}

func (r result) want(t *testing.T, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			t.Fatalf("%q is missing from %+v", text, r)
		}
	}
	if r.code != code {
		t.Fatalf("want exit code %d, got %+v", code, r)
	}
}

// site is a server with the default prefix declared fresh, and a client of it.
type site struct {
	*redistest.Server
	client    *redlatch.Client
	locks     *lock.Locker
	inspector *lock.Inspector
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Server: redistest.Start(t)}
	s.client = openFresh(t, s.Server)
	var err error
	s.locks, err = lock.New(s.client, lock.Config{Label: "a test"})
	check(t, err)
	s.inspector, err = lock.NewInspector(s.client)
	check(t, err)
	return s
}

func openFresh(t *testing.T, server *redistest.Server) *redlatch.Client {
	t.Helper()
	client, err := redlatch.Open(t.Context(), server.URL(), redlatch.Config{})
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	check(t, client.DeclareFresh(t.Context()))
	return client
}

func (s *site) lock(t *testing.T, name string) *lock.Hold {
	t.Helper()
	h, err := s.locks.Lock(t.Context(), name)
	check(t, err)
	return h
}

func (s *site) awaitWaiter(t *testing.T, name string) {
	t.Helper()
	redistest.Eventually(t, "there is one waiter", func() bool {
		status, err := s.inspector.Show(t.Context(), name)
		return err == nil && len(status.Waiters) == 1
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
