//go:build unix

package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redlatch/redlatch/lock"
)

// The time between SIGTERM and SIGKILL, unless the lease ends sooner: for a command whose lock is lost, and for what a
// command that has ended left behind in its process group.
const lostGrace, leftoverGrace = 5 * time.Second, 2 * time.Second

var passedSignals = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH,
}

func endsProgram(s syscall.Signal) bool { return s != unix.SIGWINCH }

// supervise runs a command in a process group of its own, and returns its exit code once nothing of the group is left.
// The group is killed margin before the hold expires.
func supervise(argv, env []string, hold *lock.Hold, margin time.Duration, signals <-chan os.Signal) (code int, err error) {
	guard, err := startGuard()
	if err != nil {
		return 0, err
	}
	defer guard.dismiss()
	signal.Notify(make(chan os.Signal, 1), unix.SIGTSTP) // a suspended redlatch would lose the lock
	group, opener, err := startGated(argv, env)
	if err != nil {
		return 0, err
	}
	defer opener.Close()
	if err := guard.awaitReady(); err != nil {
		return 0, err
	}

	timeLeft := func() time.Duration { return time.Until(hold.Expiry()) - margin }
	guard.allow(group, timeLeft())
	if hold.Context().Err() != nil {
		return 0, nil // the caller's Unlock reports the loss
	}
	_, _ = opener.Write([]byte{0}) // if the leader has died, waiting for it tells how
	exited := make(chan int, 1)
	go func() { exited <- group.waitForLeader() }()

	tick := time.NewTicker(margin)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			guard.allow(group, timeLeft())
		case s := <-signals:
			number, _ := s.(syscall.Signal)
			group.signal(number)
		case <-hold.Context().Done():
			group.end(min(lostGrace, timeLeft()))
			return <-exited, nil
		case code := <-exited:
			group.end(min(leftoverGrace, timeLeft()))
			return code, nil
		}
	}
}

// processGroup is the pid of a group's leader.
type processGroup int

// signal reports whether the group has a process left.
func (g processGroup) signal(s syscall.Signal) bool { return unix.Kill(-int(g), s) == nil }

// end asks the group to stop, and kills what is left after grace.
func (g processGroup) end(grace time.Duration) {
	deadline := time.Now().Add(grace)
	for alive := g.signal(unix.SIGTERM) && g.signal(unix.SIGCONT); alive; alive = g.signal(0) {
		if !time.Now().Before(deadline) {
			g.signal(unix.SIGKILL)
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// waitForLeader returns the leader's exit code as a shell would. Meanwhile it lends the group the terminal, if it asks.
func (g processGroup) waitForLeader() int {
	var terminal terminal
	defer terminal.takeBack()
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(int(g), &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return exitRunFailed
		case status.Exited():
			return status.ExitStatus()
		case status.Signaled():
			return exitSignalBase + int(status.Signal())
		case status.StopSignal() == unix.SIGTSTP: // Ctrl-Z would leave the lock held and the terminal with nobody
			g.signal(unix.SIGCONT)
		case status.StopSignal() == unix.SIGTTIN, status.StopSignal() == unix.SIGTTOU:
			if !terminal.lend(g) {
				time.Sleep(100 * time.Millisecond) // redlatch is in the background too; the command will ask again
			}
			g.signal(unix.SIGCONT)
		}
	}
}
