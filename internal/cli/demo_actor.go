package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
)

const (
	roleCareless = "careless" // sells with no lock
	roleSeller   = "seller"   // sells under the lock
	roleHolder   = "holder"   // takes the lock and keeps it

	roleBareHerd   = "bare-herd"   // reads the hot key with GET and SET
	roleCachedHerd = "cached-herd" // reads it through the cache
)

// part is what an actor does on its cue. It returns what the actor reports.
type part func(ctx context.Context) (any, error)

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
func (f *serverFlags) learn(client *redlatch.Client, role string) (part, error) {
	if role == roleBareHerd || role == roleCachedHerd {
		return f.herdPart(client, role == roleCachedHerd)
	}
	locks, err := lock.New(client, lock.Config{Label: role})
	return func(ctx context.Context) (any, error) {
		if role != roleHolder {
			return f.sellAll(ctx, client.Redis(), locks, role == roleSeller)
		}
		hold, err := locks.Lock(ctx, demoLock)
		if err != nil {
			return nil, err
		}
		return []sale{{Token: hold.Token()}}, nil
	}, err
}
