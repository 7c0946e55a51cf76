package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/spf13/cobra"
)

// The hidden subcommands, which the program runs as processes of their own.
const (
	guardCommand = "run-guard"
	gateCommand  = "run-gate"
	actorCommand = "demo-actor"
)

func helper(name string, work func(cmd *cobra.Command, args []string) error) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, RunE: action(exitFailed, work)}
}

// helperProcess returns a command that runs this program again.
func helperProcess(ctx context.Context, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	return exec.CommandContext(ctx, self, args...), nil
}

// startPiped starts cmd, and returns its standard input and output.
func startPiped(cmd *exec.Cmd) (stdin io.WriteCloser, stdout io.Reader, err error) {
	if stdin, err = cmd.StdinPipe(); err == nil {
		stdout, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("start a helper process: %w", err)
	}
	return stdin, stdout, nil
}
