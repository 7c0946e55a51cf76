package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// newSleeper returns a sleep for one goroutine. It is exact where time.Sleep can be a millisecond late, and blocks no thread.
func newSleeper(h *harness) func(time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	h.check(err)
	alarm, rings := os.NewFile(uintptr(fd), "alarm"), make([]byte, 8)
	return func(d time.Duration) {
		h.check(unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil))
		_, err := alarm.Read(rings)
		h.check(err)
	}
}
