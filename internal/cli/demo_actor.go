package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
)

// The roles beside the ways to sell.
const (
	roleHolder     = "holder"      // takes the lock and keeps it
	roleBareHerd   = "bare-herd"   // reads the hot key with GET and SET
	roleCachedHerd = "cached-herd" // reads it through the cache
)

// part is what an actor does on its cue. It returns what the actor reports.
type part func(ctx context.Context) (any, error)

// actor is one process of the demo. Its arguments are its role, and for a seller the number of rounds.
func (f *serverFlags) actor(cmd *cobra.Command, args []string) error {
	if err := cobra.RangeArgs(1, 2)(cmd, args); err != nil {
		return err
	}
	ctx, leave := context.WithCancel(cmd.Context())
	defer leave()
	client, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	play, err := f.learn(ctx, client, args)
	if err != nil {
		return err
	}

	cues, reports := bufio.NewReader(os.Stdin), json.NewEncoder(os.Stdout)
	if err := reports.Encode(struct{}{}); err != nil {
		return err
	}
	if _, err := cues.ReadByte(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, cues)
		leave()
	}()

	outcome, err := play(ctx)
	if err != nil {
		return err
	}
	if err := reports.Encode(outcome); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// learn prepares a role, so that the actors can start together.
func (f *serverFlags) learn(ctx context.Context, client *redlatch.Client, args []string) (part, error) {
	role := args[0]
	switch {
	case len(args) == 2:
		rounds, err := strconv.Atoi(args[1])
		if err != nil {
			return nil, err
		}
		return f.sellerPart(ctx, client, role, rounds)
	case role != roleHolder:
		return f.herdPart(client, role == roleCachedHerd)
	}
	locks, err := lock.New(client, lock.Config{Label: role})
	return func(ctx context.Context) (any, error) {
		hold, err := locks.Lock(ctx, demoLock)
		if err != nil {
			return nil, err
		}
		return []sale{{Token: hold.Token()}}, nil
	}, err
}
