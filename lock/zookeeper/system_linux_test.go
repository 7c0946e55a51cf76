//go:build allservers

package zookeeper

import "syscall"

// A test that panics or times out leaves no process behind.
func init() { childAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
