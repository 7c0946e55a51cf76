package cli

import "syscall"

// dieWithParent covers the command's own process if redlatch and its guard are killed together.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
