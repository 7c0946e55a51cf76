//go:build !unix

package cli

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/lock"
)

var errNoGroups = errors.New("run needs Unix process groups to stop a command whose lock is lost; use WSL, or the lock package")

var passedSignals = []os.Signal{os.Interrupt}

func endsProgram(syscall.Signal) bool { return true }

func supervise(_, _ []string, _ *lock.Hold, _ time.Duration, _ <-chan os.Signal) (int, error) {
	return 0, errNoGroups
}

func gate(*cobra.Command, []string) error  { return errNoGroups }
func guard(*cobra.Command, []string) error { return errNoGroups }
