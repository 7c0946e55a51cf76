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
	server  *serverFlags
	config  lock.Config
	wait    time.Duration
	bounded bool // --wait was given
	shared  bool
	permits int64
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

With three or more --url, the lock is held on a majority of those servers.

The exit code is the command's, or 75 if the lock stayed busy, 76 if it was lost,
125 if redlatch failed, 126 or 127 if the command could not be run or found.`,
		Example: `  redlatch run --wait 0 --at-least 10m --at-most 1h nightly-report -- ./report.sh
  redlatch run --permits 4 encoders -- ./encode.sh film.mkv`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(commandIn(cmd, args)) == 0 {
				return errors.New("give one lock name, then --, then the command")
			}
			return nil
		},
		RunE: action(exitRunFailed, func(cmd *cobra.Command, args []string) error {
			f.bounded = cmd.Flags().Changed("wait")
			if err := f.check(cmd.Flags().Changed); err != nil {
				return err
			}
			return f.run(cmd.Context(), args[0], commandIn(cmd, args))
		}),
	}
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "give up if the lock is busy for this long; 0 does not wait (default: wait for ever)")
	cmd.Flags().DurationVar(&f.config.Lease, "lease", 0, "how long a crash blocks others; it is renewed (default 10s, or --max-lease if less)")
	cmd.Flags().StringVar(&f.config.Label, "label", "", `shown by "redlatch locks" (default: the command's name)`)
	cmd.Flags().BoolVar(&f.shared, "shared", false, "take a read lock, which excludes only those without this flag")
	cmd.Flags().Int64Var(&f.permits, "permits", 0, "take one of this many permits, so that as many commands run at once")
	cmd.Flags().DurationVar(&f.config.AtLeast, "at-least", 0, "keep the lock for this long from the grant, even if the command ends or crashes sooner")
	cmd.Flags().DurationVar(&f.config.AtMost, "at-most", 0, "stop the command in time to free the lock this long after the grant")
	return cmd
}

// check refuses what needs no server to tell.
func (f *runFlags) check(given func(flag string) bool) error {
	least, most, servers := f.config.AtLeast, f.config.AtMost, len(f.server.givenURLs())
	switch {
	case f.wait < 0:
		return fmt.Errorf("--wait is %v; use 0 or more, or leave it out to wait for ever", f.wait)
	case given("permits") && f.permits < 1:
		return fmt.Errorf("--permits is %d; use 1 or more", f.permits)
	case given("permits") && f.shared:
		return errors.New("--shared lets any number in, and --permits only so many; give one of them")
	case given("permits") && servers > 1:
		return errors.New("a quorum has no permits; give one --url, or leave --permits out")
	case least < 0:
		return fmt.Errorf("--at-least is %v; use 0 or more", least)
	case given("at-most") && most <= 0:
		return fmt.Errorf("--at-most is %v; give the command some time, or leave the flag out for no limit", most)
	case most > 0 && least > most:
		return fmt.Errorf("--at-least %v is above --at-most %v; lower the one or raise the other", least, most)
	case servers == 2:
		return errors.New("a quorum of 2 servers fails with either; give one --url, or 3 or more")
	}
	return nil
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
	if _, err := exec.LookPath(argv[0]); err != nil {
		return cannotStart(err)
	}
	clients, err := f.server.openAll(ctx)
	if err != nil {
		return err
	}
	defer closeAll(clients)
	// The arguments stay out of the label: they may be secret.
	f.config.Label = cmp.Or(f.config.Label, strings.Map(printable, filepath.Base(argv[0])))
	way, err := f.chooseWay(ctx, clients, name)
	if err != nil {
		return err
	}

	signals := make(chan os.Signal, 16)
	for _, s := range passedSignals {
		if !signal.Ignored(s) { // as under nohup, which the command inherits
			signal.Notify(signals, s)
		}
	}
	hold, err := untilSignal(ctx, signals, func(ctx context.Context) (*lock.Hold, error) { return f.acquire(ctx, way, name) })
	if err != nil {
		return err
	}

	env := append(os.Environ(), "REDLATCH_TOKEN="+strconv.FormatInt(hold.Token(), 10))
	code, err := supervise(argv, env, hold, killMargin(f.config, clients[0].MaxLease()), signals)

	if err := hold.Unlock(ctx); errors.Is(err, lock.ErrLost) {
		why := strings.ReplaceAll(err.Error(), "AtMost", "--at-most")
		return &exitError{exitLost, fmt.Errorf("the command on %q was stopped or cannot be trusted: %s", name, why)}
	} else if err != nil {
		complain(err, name) // the command ran under the lock, so its code stands
	}
	if err == nil && code != 0 {
		return &exitError{code: code}
	}
	return err
}

// killMargin is how long before the lock is free the command is killed. It is at most half of the warning that a hold's
// context gives, so that SIGTERM comes first.
func killMargin(config lock.Config, maxLease time.Duration) time.Duration {
	lease := cmp.Or(config.Lease, min(lock.DefaultLease, maxLease))
	return min(lease/10, cmp.Or(config.AtMost, lease)/10, 250*time.Millisecond)
}

func (f *runFlags) acquire(ctx context.Context, way lockWay, name string) (*lock.Hold, error) {
	deadline := time.Now().Add(f.wait)
	// Trying first keeps a short --wait from running out before Redis has answered.
	hold, busy := way.try(ctx, name)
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
	hold, err := way.wait(ctx, name)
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
