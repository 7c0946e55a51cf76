package sqltest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const nobody = 65534

// dieWithParent keeps a test that panics or times out from leaving a server behind.
func dieWithParent(cmd *exec.Cmd, signal syscall.Signal) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = signal
}

// leaveRoot has the commands run as nobody, who gets dir, if the tests run as root.
func leaveRoot(dir string, commands ...*exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, cmd := range commands {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return os.Chown(dir, nobody, nobody)
}

// killChildren freezes a process, so that it starts no more children and cannot react to their end, and kills them.
// PostgreSQL's each have a process group of their own. ended reports whether all of them are gone.
func killChildren(parent int) (ended func() bool, err error) {
	if err := syscall.Kill(parent, syscall.SIGSTOP); err != nil {
		return nil, err
	}
	for state, _ := processStatus(parent); state != "T" && !dead(state); state, _ = processStatus(parent) {
		time.Sleep(time.Millisecond)
	}
	entries, err := os.ReadDir("/proc")
	var children []int
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if _, itsParent := processStatus(pid); itsParent == parent {
			children = append(children, pid)
		}
	}
	for _, pid := range children {
		_ = syscall.Kill(pid, syscall.SIGKILL) // the id stays the child's, since a frozen parent reaps none
	}
	return func() bool {
		return !slices.ContainsFunc(children, func(pid int) bool {
			state, _ := processStatus(pid)
			return !dead(state)
		})
	}, err
}

func dead(state string) bool { return state == "" || state == "Z" || state == "X" }

// processStatus returns zero values if there is no such process.
func processStatus(pid int) (state string, parent int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent) // they follow the program's name
	return state, parent
}
