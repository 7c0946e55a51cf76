//go:build !linux

package sqltest

import (
	"errors"
	"os/exec"
	"syscall"
)

func dieWithParent(*exec.Cmd, syscall.Signal) {}

func leaveRoot(string, ...*exec.Cmd) error { return nil }

func killChildren(int) (ended func() bool, err error) {
	return nil, errors.New("crashing a server needs Linux")
}
