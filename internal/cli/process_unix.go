//go:build unix && !linux

package cli

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}

func renameProcess(string) {}
