package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/lock"
)

func newLocks(server *serverFlags) *cobra.Command {
	locks, asJSON := newGroup("locks", "List, show and release locks")

	add := func(use, short, long string, work func(ctx context.Context, in *lock.Inspector, args []string) (view, error)) {
		cmd := &cobra.Command{Use: use, Short: short, Long: long, Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
		if strings.HasSuffix(use, "NAME") {
			cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), completeName(server.lockNames)
		}
		cmd.RunE = action(exitFailed, func(cmd *cobra.Command, args []string) error {
			return inspect(cmd.Context(), server, lock.NewInspector, func(in *lock.Inspector) error {
				v, err := work(cmd.Context(), in, args)
				if err != nil {
					return err
				}
				return render(os.Stdout, v, *asJSON)
			})
		})
		locks.AddCommand(cmd)
	}
	add("list", "List the locks that are held or waited for", "", listLocks)
	add("show NAME", "Show a lock's holders and waiters", "", showLock)
	add("release NAME", "Take a lock from its holders", `Take a lock from its holders.

Each is told that it has lost the lock, which passes on when they have stopped or
their leases have run out. This command waits for that. It also frees a lock that
is kept for --at-least.`, releaseLock)
	return locks
}

func listLocks(ctx context.Context, in *lock.Inspector, _ []string) (view, error) {
	statuses, err := in.List(ctx)
	list := listView{}
	for _, status := range statuses {
		list = append(list, newLockView(status))
	}
	return list, err
}

func showLock(ctx context.Context, in *lock.Inspector, args []string) (view, error) {
	status, err := in.Show(ctx, args[0])
	return newLockView(status), err
}

func releaseLock(ctx context.Context, in *lock.Inspector, args []string) (view, error) {
	before, err := in.Show(ctx, args[0]) // ForceRelease names only one of several
	if err != nil {
		return nil, err
	}
	holder, err := in.ForceRelease(ctx, args[0])
	if errors.Is(err, lock.ErrNotHeld) {
		err = fmt.Errorf("nobody holds %q; \"redlatch locks list\" shows the names, and --prefix picks another prefix", args[0])
	}
	if holder.Share == (lock.Share{}) {
		return releaseView{Name: args[0], Holder: newHolderView(&holder), Sharers: []holderView{}}, err
	}
	if len(before.Sharers) == 0 {
		before.Sharers = []lock.Holder{holder}
	}
	return releaseView{Name: args[0], Sharers: newSharerViews(before.Sharers)}, err
}

// lockNames returns the names of the locks in use.
func (f *serverFlags) lockNames(ctx context.Context) (names []string) {
	_ = inspect(ctx, f, lock.NewInspector, func(in *lock.Inspector) error { // a shell has no place for an error
		statuses, err := in.List(ctx)
		for _, s := range statuses {
			names = append(names, s.Name)
		}
		return err
	})
	return names
}
