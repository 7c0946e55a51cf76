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
	locks := &cobra.Command{
		Use:   "locks",
		Short: "List, show and release locks",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	asJSON := locks.PersistentFlags().Bool("json", false, "print JSON")

	add := func(use, short, long string, work func(ctx context.Context, in *lock.Inspector, args []string) (view, error)) {
		cmd := &cobra.Command{Use: use, Short: short, Long: long, Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
		if strings.HasSuffix(use, "NAME") {
			cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), server.completeName
		}
		cmd.RunE = action(exitFailed, func(cmd *cobra.Command, args []string) error {
			return server.inspect(cmd.Context(), func(in *lock.Inspector) error {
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
	add("show NAME", "Show a lock's holder and waiters", "", showLock)
	add("release NAME", "Take a lock from its holder", `Take a lock from its holder.

The holder is told that it has lost the lock, which passes on when the holder has
stopped or its lease has run out. This command waits for that.`, releaseLock)
	return locks
}

func (f *serverFlags) inspect(ctx context.Context, work func(*lock.Inspector) error) error {
	client, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	inspector, err := lock.NewInspector(client)
	if err != nil {
		return err
	}
	return work(inspector)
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
	holder, err := in.ForceRelease(ctx, args[0])
	if errors.Is(err, lock.ErrNotHeld) {
		err = fmt.Errorf("nobody holds %q; \"redlatch locks list\" shows the names, and --prefix picks another prefix", args[0])
	}
	return releaseView{Name: args[0], Holder: newHolderView(&holder)}, err
}

// completeName offers the names of the locks in use.
func (f *serverFlags) completeName(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(args) == 0 {
		_ = f.inspect(cmd.Context(), func(in *lock.Inspector) error { // a shell has no place for an error
			statuses, err := in.List(cmd.Context())
			for _, s := range statuses {
				// Completion scripts may evaluate what they are given.
				if strings.HasPrefix(s.Name, typed) && plainWord.MatchString(s.Name) {
					names = append(names, s.Name)
				}
			}
			return err
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
