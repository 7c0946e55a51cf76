package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
)

type runFlags struct {
	server      *serverFlags
	wait, lease time.Duration
	label       string
	bounded     bool // --wait was given
}

func newRun(server *serverFlags) *cobra.Command {
	f := &runFlags{server: server}
	cmd := &cobra.Command{
		Use:   "run [--wait D] NAME -- COMMAND [ARG...]",
		Short: "Run a command while holding a lock, as flock does on one machine",
		Long: `Run a command while holding a lock, as flock does on one machine.

The command gets the standard streams, signals, and the fencing token in
REDLATCH_TOKEN. If the lock is being lost, or redlatch is killed, the command's
process group is dead before the lease ends.

The exit code is the command's, or 75 if the lock stayed busy, 76 if it was lost,
125 if redlatch failed, 126 or 127 if the command could not be run or found.`,
		Example: "  redlatch run --wait 0 nightly-report -- ./report.sh",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(commandIn(cmd, args)) == 0 {
				return errors.New("give one lock name, then --, then the command")
			}
			return nil
		},
		RunE: action(exitRunFailed, func(cmd *cobra.Command, args []string) error {
			f.bounded = cmd.Flags().Changed("wait")
			return f.run(cmd.Context(), args[0], commandIn(cmd, args))
		}),
	}
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "give up if the lock is busy for this long; 0 does not wait (default: wait for ever)")
	cmd.Flags().DurationVar(&f.lease, "lease", 0, "how long a crash blocks others; it is renewed (default 10s, or --max-lease if less)")
	cmd.Flags().StringVar(&f.label, "label", "", `shown by "redlatch locks" (default: the command's name)`)
	return cmd
}

// commandIn returns what follows "NAME --", or "-- NAME --" for a name that looks like a flag.
func commandIn(cmd *cobra.Command, args []string) []string {
	switch dash := cmd.ArgsLenAtDash(); {
	case dash == 1:
		return args[1:]
	case dash == 0 && len(args) > 1 && args[1] == "--":
		return args[2:]
	}
	return nil
}

func (f *runFlags) run(ctx context.Context, name string, argv []string) error {
	if f.wait < 0 {
		return fmt.Errorf("--wait is %v; use 0 or more, or leave it out to wait for ever", f.wait)
	}
	if _, err := exec.LookPath(argv[0]); err != nil {
		return cannotStart(err)
	}
	client, err := f.server.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	// The arguments stay out of the label: they may be secret.
	label := cmp.Or(f.label, strings.Map(printable, filepath.Base(argv[0])))
	locks, err := lock.New(client, lock.Config{Lease: f.lease, Label: label})
	if err != nil {
		return err
	}

	signals := make(chan os.Signal, 16)
	for _, s := range passedSignals {
		if !signal.Ignored(s) { // as under nohup, which the command inherits
			signal.Notify(signals, s)
		}
	}
	hold, err := untilSignal(ctx, signals, func(ctx context.Context) (*lock.Hold, error) { return f.acquire(ctx, locks, name) })
	if err != nil {
		return err
	}

	env := append(os.Environ(), "REDLATCH_TOKEN="+strconv.FormatInt(hold.Token(), 10))
	code, err := supervise(argv, env, hold, cmp.Or(f.lease, min(lock.DefaultLease, client.MaxLease())), signals)

	if err := hold.Unlock(ctx); errors.Is(err, lock.ErrLost) {
		return &exitError{exitLost, fmt.Errorf("the command on %q was stopped or cannot be trusted: %w", name, err)}
	} else if err != nil {
		complain(err, name) // the command ran under the lock, so its code stands
	}
	if err == nil && code != 0 {
		return &exitError{code: code}
	}
	return err
}

func (f *runFlags) acquire(ctx context.Context, locks *lock.Locker, name string) (*lock.Hold, error) {
	deadline := time.Now().Add(f.wait)
	// Trying first keeps a short --wait from running out before Redis has answered.
	hold, busy := locks.TryLock(ctx, name)
	if !errors.Is(busy, lock.ErrLocked) {
		return hold, busy
	}
	if f.bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if ctx.Err() == nil && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprintf(os.Stderr, "redlatch: waiting for %q\n", name)
	}
	hold, err := locks.Lock(ctx, name)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, redlatch.ErrUnavailable) {
		return nil, &exitError{exitBusy, fmt.Errorf("%q is busy; raise --wait, or see \"redlatch locks show\" for why", name)}
	}
	return hold, err
}

// untilSignal runs acquire, and cancels it on a signal that would have ended the program.
func untilSignal(ctx context.Context, signals <-chan os.Signal, acquire func(context.Context) (*lock.Hold, error)) (*lock.Hold, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var hold *lock.Hold
	done := make(chan error, 1)
	go func() {
		var err error
		hold, err = acquire(ctx)
		done <- err
	}()
	for {
		select {
		case err := <-done:
			return hold, err
		case s := <-signals:
			if number, _ := s.(syscall.Signal); endsProgram(number) {
				return nil, &exitError{code: exitSignalBase + int(number)} // Close releases a grant that raced
			}
		}
	}
}

func cannotStart(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{exitNotFound, err}
	}
	return &exitError{exitNotExecutable, err}
}

func printable(r rune) rune {
	if unicode.IsPrint(r) && r != unicode.ReplacementChar {
		return r
	}
	return '?'
}
