package cli

import (
	"os"
	"syscall"
)

// dieWithParent covers the command's own process if redlatch and its guard are killed together.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// renameProcess sets the name that ps and killall go by.
func renameProcess(name string) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // without /proc they find no process at all
}
