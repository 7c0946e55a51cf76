//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// startGated starts a process group whose leader becomes the command once a byte is written to opener, and ends if opener
// is closed first. So the guard can know the group before the command has done anything.
func startGated(argv, env []string) (group processGroup, opener *os.File, err error) {
	// The pipe is not among ExtraFiles, which would take the place of a descriptor that the command should inherit.
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		return 0, nil, fmt.Errorf("make a pipe: %w", err)
	}
	defer unix.Close(pipe[0])
	unix.CloseOnExec(pipe[1])
	opener = os.NewFile(uintptr(pipe[1]), "gate")

	cmd, err := helperProcess(context.Background(), append([]string{gateCommand, "--", strconv.Itoa(pipe[0])}, argv...)...)
	if err == nil {
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		dieWithParent(cmd.SysProcAttr)
		err = cmd.Start()
	}
	if err != nil {
		return 0, nil, errors.Join(fmt.Errorf("start the command: %w", err), opener.Close())
	}
	return processGroup(cmd.Process.Pid), opener, nil
}

// gate is the leader until it becomes the command. Its arguments are the pipe's descriptor and the command.
func gate(cmd *cobra.Command, args []string) error {
	if err := cobra.MinimumNArgs(2)(cmd, args); err != nil {
		return err
	}
	descriptor, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	pipe := os.NewFile(uintptr(descriptor), "gate")
	if _, err := pipe.Read(make([]byte, 1)); err != nil || pipe.Close() != nil {
		return &exitError{code: exitRunFailed}
	}
	path, err := exec.LookPath(args[1])
	if err == nil {
		err = syscall.Exec(path, args[1:], os.Environ())
	}
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line, which shells and flock run too
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[2:]...), os.Environ())
	}
	return cannotStart(fmt.Errorf("run %q: %w", args[1], err))
}

// The request to die with the parent belongs to the first thread, and is kept only if that thread calls exec.
func init() {
	if len(os.Args) > 1 && os.Args[1] == gateCommand {
		runtime.LockOSThread()
	}
}
