//go:build unix

package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/redlatch/redlatch/internal/redistest"
)

func runScript(t *testing.T, url, script string, flags ...string) *process {
	t.Helper()
	return start(t, command(t, url, append(append([]string{"run"}, flags...), "job", "--", "sh", "-c", script)...))
}

func TestRunPassesTokenStreamsArgumentsAndExitCode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := runScript(t, s.URL(), `echo $REDLATCH_TOKEN; read line; echo "out $line"; echo err >&2; exit 7`)
	token := p.line()
	status, err := s.inspector.Show(t.Context(), "job")
	check(t, err)
	if token != strconv.FormatInt(status.Holder.Token, 10) {
		t.Fatalf("the command got token %s, and Redis has %+v", token, status.Holder)
	}
	fmt.Fprintln(p.stdin, "in")
	if r := p.finish(); r != (result{7, "out in\n", "err\n"}) {
		t.Fatalf("got %+v", r)
	}

	execute(t, s.URL(), "run", "--wait", "0", "job", "--", "printf", "%s|", "--wait", "$HOME; x", "").want(t, 0, "--wait|$HOME; x||")
	execute(t, s.URL(), "run", "--", "-job", "--", "echo", "--", "ran").want(t, 0, "-- ran")
	runScript(t, s.URL(), "kill -KILL $$", "--wait", "0").finish().want(t, exitSignalBase+9)
}

func TestRunWaitsOrGivesUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	h := s.lock(t, "job")
	for _, wait := range []string{"0", "200ms"} {
		r := runScript(t, s.URL(), "echo ran", "--wait", wait).finish()
		if r.want(t, exitBusy, `"job" is busy`); r.stdout != "" {
			t.Fatal("the command ran")
		}
	}

	impatient := runScript(t, s.URL(), "echo ran")
	s.awaitWaiter(t, "job")
	check(t, impatient.Process.Signal(syscall.SIGINT))
	impatient.finish().want(t, exitSignalBase+2)

	patient := runScript(t, s.URL(), "echo ran")
	s.awaitWaiter(t, "job")
	check(t, h.Unlock(t.Context()))
	patient.finish().want(t, 0, "ran")
}

func TestRunOnANewServerSaysWhyItWaits(t *testing.T) {
	t.Parallel()
	runScript(t, redistest.Start(t).URL(), "echo ran", "--max-lease", "5s").finish().want(t, 0, "Redis has just started", "ran")
}

func TestRunSerialisesProcesses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	counter := filepath.Join(t.TempDir(), "counter")
	check(t, os.WriteFile(counter, []byte("0\n"), 0o600))
	var all []*process
	for range 8 {
		all = append(all, start(t, command(t, s.URL(), "run", "job", "--", "sh", "-c", `n=$(cat "$0"); sleep 0.1; echo $((n+1)) >"$0"`, counter)))
	}
	for _, p := range all {
		p.finish().want(t, 0)
	}
	if text, err := os.ReadFile(counter); string(text) != "8\n" {
		t.Fatalf("the counter is %q: %v", text, err)
	}
}

func TestRunPassesSignalsAndKeepsTheLockUntilTheEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, signal := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "USR1": syscall.SIGUSR1} {
		p := runScript(t, s.URL(), "trap 'echo caught; read line; exit 3' "+name+"; echo ready; while :; do sleep 0.05; done")
		p.line()
		check(t, p.Process.Signal(signal))
		p.line()
		runScript(t, s.URL(), "true", "--wait", "0").finish().want(t, exitBusy)
		fmt.Fprintln(p.stdin)
		p.finish().want(t, 3)
	}
}

// stubborn ignores SIGTERM, and has a child that does too and writes all the time.
const stubborn = `trap '' TERM; (while :; do echo alive; sleep 0.01; done) & wait`

// wantSilence checks that nothing of stubborn runs any more: it writes no line beyond those in the pipe by now.
func wantSilence(t *testing.T, output *os.File) {
	t.Helper()
	raw, err := output.SyscallConn()
	check(t, err)
	check(t, raw.Control(func(fd uintptr) { _, _ = syscall.Read(int(fd), make([]byte, 1<<20)) }))
	check(t, output.SetReadDeadline(time.Now().Add(300*time.Millisecond)))
	if late, _ := io.ReadAll(output); len(late) > 0 {
		t.Fatalf("the command still runs: %q", late)
	}
}

func TestCommandIsDeadBeforeTheNextHolderIsIn(t *testing.T) {
	t.Parallel()
	stop := func(_ *testing.T, _ *site, _ *redistest.Proxy, p *os.Process) { _ = p.Signal(syscall.SIGSTOP) }
	for name, c := range map[string]struct {
		strike func(t *testing.T, s *site, proxy *redistest.Proxy, redlatch *os.Process)
		code   int
		flags  []string
	}{
		"link lost":                {func(_ *testing.T, _ *site, proxy *redistest.Proxy, _ *os.Process) { proxy.BlackHole() }, exitLost, nil},
		"redlatch killed":          {func(_ *testing.T, _ *site, _ *redistest.Proxy, p *os.Process) { _ = p.Kill() }, -1, nil},
		"redlatch stopped":         {stop, exitLost, nil},
		"time is up":               {func(*testing.T, *site, *redistest.Proxy, *os.Process) {}, exitLost, []string{"--at-most", "4s"}},
		"time is up while stopped": {stop, exitLost, []string{"--at-most", "3s", "--lease", "10s", "--shared"}},
		"forced release": {func(t *testing.T, s *site, _ *redistest.Proxy, p *os.Process) {
			execute(t, s.URL(), "locks", "release", "job").want(t, 0, "Released job from process "+strconv.Itoa(p.Pid))
		}, exitLost, []string{"--at-least", "1h"}},
		"link lost with a permit": {func(_ *testing.T, _ *site, proxy *redistest.Proxy, _ *os.Process) { proxy.Cut() }, exitLost, []string{"--permits", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			proxy := redistest.NewProxy(t, s.Addr)
			output, input, err := os.Pipe()
			check(t, err)
			defer output.Close()
			cmd := command(t, proxy.URL(), slices.Concat([]string{"run", "--lease", "3s"}, c.flags, []string{"job", "--", "sh", "-c", stubborn})...)
			cmd.Stdout = input
			check(t, cmd.Start())
			check(t, input.Close())
			_, err = output.Read(make([]byte, 1))
			check(t, err)

			c.strike(t, s, proxy, cmd.Process)
			s.lock(t, "job")
			wantSilence(t, output)
			_ = cmd.Process.Signal(syscall.SIGCONT)
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != c.code {
				t.Fatalf("want exit code %d, got %v", c.code, cmd.ProcessState)
			}
		})
	}
}

func TestCommandWhoseLockIsLostMayCleanUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := runScript(t, s.URL(), "trap 'echo cleaned; exit 0' TERM; echo ready; while :; do sleep 0.05; done")
	p.line()
	execute(t, s.URL(), "locks", "release", "job", "--json").want(t, 0, `"label": "sh"`)
	p.finish().want(t, exitLost, "cleaned", "released by force")
}

func TestRunLeavesNoBackgroundProcessUnlocked(t *testing.T) {
	t.Parallel()
	// finish waits for the end of the output, which the background process has too.
	r := runScript(t, newSite(t).URL(), "(trap '' TERM; sleep 20; echo survived) & sleep 0.1").finish()
	if r.want(t, 0); r.stdout != "" {
		t.Fatalf("got %+v", r)
	}
}

func TestRunLendsTheTerminalAndTakesItBack(t *testing.T) {
	t.Parallel()
	redlatch := command(t, newSite(t).URL())
	shell := exec.CommandContext(t.Context(), "sh", "-c",
		`"$0" run job -- sh -c 'read a; echo "got $a"; read a; echo "got $a"'; read b; echo "then $b"`, redlatch.Path)
	shell.Env = redlatch.Env
	terminal, err := pty.Start(shell)
	check(t, err)
	defer terminal.Close()
	defer time.AfterFunc(redistest.Patience, func() { _ = shell.Process.Kill() }).Stop()
	var screen strings.Builder
	for _, step := range [][2]string{{"one\n", "got one"}, {"\x1atwo\n", "got two"}, {"three\n", "then three"}} { // \x1a is Ctrl-Z
		_, err = terminal.WriteString(step[0])
		for ; !strings.Contains(screen.String(), step[1]); _, err = io.CopyN(&screen, terminal, 1) {
			if err != nil {
				t.Fatalf("%v; the screen has %q", err, screen.String())
			}
		}
	}
	check(t, shell.Wait())
}

func TestRunStartsCommandsAsAShellWould(t *testing.T) {
	t.Parallel()
	s, script := newSite(t), filepath.Join(t.TempDir(), "no-shebang")
	check(t, os.WriteFile(script, []byte(`echo "got $1" >&3`), 0o700))
	redlatch := command(t, s.URL())
	shell := exec.CommandContext(t.Context(), "sh", "-c", `"$0" run job -- "$1" word 3>&1`, redlatch.Path, script)
	shell.Env = redlatch.Env
	start(t, shell).finish().want(t, 0, "got word")
}
