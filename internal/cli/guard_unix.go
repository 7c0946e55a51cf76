//go:build unix

package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// guardName keeps the guard out of reach of "killall redlatch".
const guardName = "lock-guard"

// guardProcess is a second process that kills the command's group if redlatch is killed or stopped and cannot.
type guardProcess struct {
	cmd    *exec.Cmd
	orders io.Writer
	ready  io.Reader
}

func startGuard() (*guardProcess, error) {
	cmd, err := helperProcess(context.Background(), guardCommand)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals meant for redlatch's group
	cmd.Args[0] = guardName
	orders, ready, err := startPiped(cmd)
	return &guardProcess{cmd, orders, ready}, err
}

func (g *guardProcess) awaitReady() error {
	if _, err := g.ready.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("the guard process did not start: %w", err)
	}
	return nil
}

// allow lets the group live for that much longer.
func (g *guardProcess) allow(group processGroup, left time.Duration) {
	_, _ = fmt.Fprintln(g.orders, int(group), int64(left)) // without a guard, redlatch still watches the lock
}

func (g *guardProcess) dismiss() {
	_ = g.cmd.Process.Kill()
	_ = g.cmd.Wait()
}

// guard is the guard process. It kills the group when its time is up or the orders end.
func guard(*cobra.Command, []string) error {
	signal.Ignore(passedSignals...)
	renameProcess(guardName)
	fmt.Println() // ready
	var group processGroup
	var timer *time.Timer
	for orders := bufio.NewReader(os.Stdin); ; {
		var pid int
		var left time.Duration
		if _, err := fmt.Fscanln(orders, &pid, &left); err != nil || pid <= 1 {
			break
		}
		if timer == nil {
			group = processGroup(pid)
			timer = time.AfterFunc(left, func() { group.signal(unix.SIGKILL) })
		}
		timer.Reset(left)
	}
	if group != 0 {
		group.signal(unix.SIGKILL)
	}
	return nil
}
