//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// terminal is the controlling terminal, while it is lent.
type terminal struct{ tty *os.File }

// lend makes g the foreground group, if that is ours to give.
func (t *terminal) lend(g processGroup) bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	if err != nil || foreground != syscall.Getpgrp() || unix.IoctlSetPointerInt(int(tty.Fd()), unix.TIOCSPGRP, int(g)) != nil {
		_ = tty.Close()
		return false
	}
	signal.Ignore(unix.SIGTTOU) // which writing to the terminal, or taking it back, would now raise
	t.tty = tty
	return true
}

func (t *terminal) takeBack() {
	if t.tty != nil {
		_ = unix.IoctlSetPointerInt(int(t.tty.Fd()), unix.TIOCSPGRP, syscall.Getpgrp()) // fails if the terminal is gone
		_ = t.tty.Close()
	}
}
