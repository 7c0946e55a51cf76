// Package cli is the redlatch command. It uses only the library's public API.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

// The exit codes. Those of run stay clear of the ones that commands usually give.
const (
	exitFailed        = 1
	exitUsage         = 2
	exitNotCached     = 3
	exitAbsent        = 4
	exitDiffers       = 5
	exitBusy          = 75
	exitLost          = 76
	exitRunFailed     = 125
	exitNotExecutable = 126
	exitNotFound      = 127
	exitSignalBase    = 128
)

// exitError ends the program with a code, and with a message unless err is nil.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.err) }

// action adapts a command's work to cobra. It gives every error a code, so that those without one are cobra's own.
func action(code int, work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := work(cmd, args)
		if _, coded := errors.AsType[*exitError](err); err == nil || coded {
			return err
		}
		return &exitError{code, err}
	}
}

// quotedURL matches a URL that cobra quotes because it was misplaced. It may hold a password.
var quotedURL = regexp.MustCompile(`://.*`)

// Main runs the command and returns its exit code.
func Main(args []string) int {
	logging.Disable() // go-redis would print every failed dial; the errors say it once
	root := newRoot()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	exit, coded := errors.AsType[*exitError](err)
	if !coded {
		exit = &exitError{exitUsage, fmt.Errorf("%s; see %q", quotedURL.ReplaceAllString(err.Error(), "://…"), cmd.CommandPath()+" --help")}
		if cmd.Name() == "run" {
			exit.code = exitRunFailed
		}
	}
	if exit.err != nil {
		complain(exit.err, args...)
	}
	return exit.code
}

// flagNames turns the library's field names into the flags that set them.
var flagNames = strings.NewReplacer(
	"Config.MaxLease", "--max-lease", "MaxLease", "--max-lease", "Config.Lease", "--lease",
	"Config.Prefix", "--prefix", "Config.Label", "--label", "Config.AtLeast", "--at-least", "Config.AtMost", "--at-most",
	"or 0 for no limit", "or leave the flag out for no limit",
)

// hidePasswords takes out of text each argument that is a URL and may hold a password, all but its scheme.
func hidePasswords(text string, args []string) string {
	for _, arg := range args {
		if _, rest, _ := strings.Cut(arg, "://"); strings.Contains(rest, "@") || strings.Contains(rest, "password=") {
			quoted := strconv.Quote(rest)
			text = strings.NewReplacer("://"+quoted[1:len(quoted)-1], "://…", "://"+rest, "://…").Replace(text)
		}
	}
	return text
}

// withoutOrigin takes the package's name from the start of an error's text.
func withoutOrigin(text string) string {
	for _, origin := range []string{"redlatch: ", "lock: ", "cache: ", "stock: ", "sqlstore: "} {
		text = strings.TrimPrefix(text, origin)
	}
	return text
}

// complain prints an error as one line. args are those of the command that it may quote.
func complain(err error, args ...string) {
	text := withoutOrigin(hidePasswords(err.Error(), args))
	if strings.HasPrefix(text, "Config.") {
		text = flagNames.Replace(text)
	}
	fmt.Fprintln(os.Stderr, "redlatch:", strings.ReplaceAll(strings.TrimSpace(text), "\n", "; "))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "redlatch",
		Short:         "Distributed locks, caches and exact stock on Redis",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	server := &serverFlags{}
	server.register(root)
	root.AddCommand(newDemo(server), newRun(server), newLocks(server), newCache(server), newStock(server))
	root.AddCommand(helper(guardCommand, guard), helper(gateCommand, gate), helper(actorCommand, server.actor))
	return root
}

// newGroup returns a command that only has subcommands, and the value of their --json flag.
func newGroup(use, short string) (group *cobra.Command, asJSON *bool) {
	group = &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	return group, group.PersistentFlags().Bool("json", false, "print JSON")
}

// completeName offers, for the first argument, the names that list finds.
func completeName(list func(ctx context.Context) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (offered []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			for _, name := range list(cmd.Context()) {
				// Completion scripts may evaluate what they are given.
				if strings.HasPrefix(name, typed) && plainWord.MatchString(name) {
					offered = append(offered, name)
				}
			}
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return "(unknown)"
}
