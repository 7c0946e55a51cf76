//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

// asProgram makes the test binary act as the program.
const asProgram = "FENCING_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	sqltest.Main(m)
}

// depositor is a process that has read the balance, and waits for Enter.
type depositor struct {
	*exec.Cmd
	keyboard io.Writer
	stderr   strings.Builder
}

func startDepositor(t *testing.T, wantBalance int, args ...string) *depositor {
	t.Helper()
	d := &depositor{Cmd: exec.CommandContext(expect.Patient(t), expect.Must(os.Executable()), args...)}
	d.Env, d.Stderr = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0"), &d.stderr
	d.keyboard = expect.Must(d.StdinPipe())
	screen := bufio.NewReader(expect.Must(d.StdoutPipe()))
	expect.Nil(t, d.Start())
	t.Cleanup(d.kill)
	if line, _ := screen.ReadString('\n'); !strings.HasPrefix(line, fmt.Sprintf("The balance is %d.", wantBalance)) {
		d.kill()
		t.Fatalf("want a balance of %d, got %q and %q", wantBalance, line, d.stderr.String())
	}
	return d
}

func (d *depositor) kill() {
	_ = d.Process.Kill()
	_ = d.Wait()
}

func (d *depositor) write() error {
	fmt.Fprintln(d.keyboard)
	if err := d.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, d.stderr.String())
	}
	return nil
}

// pausePastTheLease stops a holder between its read and its write, once for each place at which it may wake.
func pausePastTheLease(t *testing.T, store ...string) {
	server := redistest.Start(t)
	client := expect.Must(redlatch.Open(t.Context(), server.URL(), redlatch.Config{Prefix: "fencing"}))
	defer client.Close()
	expect.Nil(t, client.DeclareFresh(t.Context()))
	start := func(wantBalance int, args ...string) *depositor {
		t.Helper()
		return startDepositor(t, wantBalance, append(append(args, "-url", server.URL()), store...)...)
	}
	overtake := func(balance int, args ...string) (late, next *depositor) {
		t.Helper()
		late = start(balance, append(args, "-lease", "1500ms", "-amount", "1")...)
		expect.Nil(t, late.Process.Signal(syscall.SIGSTOP))
		next = start(balance, append(args, "-amount", "100")...)
		expect.Nil(t, late.Process.Signal(syscall.SIGCONT))
		return late, next
	}

	// With no fence the late write lands, and the deposit of 100 is lost.
	late, next := overtake(0, "-unfenced")
	expect.Nil(t, next.write())
	expect.Nil(t, late.write())

	late, next = overtake(1)
	expect.Nil(t, next.write())
	expect.Text(t, late.write(), "the token is stale")

	// The next holder has only read so far. A late write now would be reported as done, and then overwritten.
	late, next = overtake(101)
	expect.Text(t, late.write(), "the token is stale")
	expect.Nil(t, next.write())

	expect.Nil(t, start(201, "-amount", "0").write()) // a write that changes no value is no refusal
}

func TestFenceInRedisStopsAPausedProcess(t *testing.T) {
	t.Parallel()
	pausePastTheLease(t)
}

func TestFenceInSQLStopsAPausedProcess(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) { pausePastTheLease(t, "-driver", string(d.Kind), "-dsn", d.DSN) })
}
