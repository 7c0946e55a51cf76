//go:build !linux

package sqltest

import (
	"os/exec"
	"syscall"
)

func dieWithParent(*exec.Cmd, syscall.Signal) {}

func leaveRoot(string, ...*exec.Cmd) error { return nil }
