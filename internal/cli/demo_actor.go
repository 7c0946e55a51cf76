package cli

import (
	"context"
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
)

const (
	roleSeller     = "seller"      // sells in the way that each cue names
	roleHolder     = "holder"      // takes the lock and keeps it
	roleBareHerd   = "bare-herd"   // reads the hot key with GET and SET
	roleCachedHerd = "cached-herd" // reads it through the cache
)

// cue starts an actor's part. Only a seller needs its fields.
type cue struct {
	Way  string
	Size saleSize
}

// part is what an actor does on a cue. It returns what the actor reports.
type part func(ctx context.Context, c cue) (any, error)

// actor is one process of the demo.
func (f *serverFlags) actor(cmd *cobra.Command, args []string) error {
	if err := cobra.ExactArgs(1)(cmd, args); err != nil {
		return err
	}
	ctx, leave := context.WithCancel(cmd.Context())
	defer leave()
	client, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	play, err := f.learn(client, args[0])
	if err != nil {
		return err
	}

	cues, reports := make(chan cue, 1), json.NewEncoder(os.Stdout)
	go func() {
		defer close(cues)
		defer leave()
		var c cue
		for input := json.NewDecoder(os.Stdin); input.Decode(&c) == nil; {
			cues <- c
		}
	}()
	if err := reports.Encode(struct{}{}); err != nil {
		return err
	}
	for c := range cues {
		outcome, err := play(ctx, c)
		if err != nil {
			return err
		}
		if err := reports.Encode(outcome); err != nil {
			return err
		}
	}
	return nil
}

// learn prepares a role, so that the actors can start together.
func (f *serverFlags) learn(client *redlatch.Client, role string) (part, error) {
	switch role {
	case roleSeller:
		return f.sellerPart(client)
	case roleBareHerd, roleCachedHerd:
		return f.herdPart(client, role == roleCachedHerd)
	}
	locks, err := lock.New(client, lock.Config{Label: role})
	return func(ctx context.Context, _ cue) (any, error) {
		hold, err := locks.Lock(ctx, demoLock)
		if err != nil {
			return nil, err
		}
		return []sale{{Token: hold.Token()}}, nil
	}, err
}
