// Fencing makes one deposit into an account under a lock, and waits for Enter between its read and its write. Suspend it
// there for longer than the lease, let a second one run, and resume it: its write is refused. docs/fencing.md explains.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
)

const accountName = "account:1"

// account is a balance in some store. Its methods return lock.ErrStaleToken if a later holder has used it.
type account interface {
	read(ctx context.Context, token int64) (balance int64, err error)
	write(ctx context.Context, token, balance int64) error
}

var (
	url      = flag.String("url", os.Getenv("REDLATCH_URL"), "Redis, as in redis://localhost:6379 (default $REDLATCH_URL)")
	driver   = flag.String("driver", "", "keep the account in SQL instead of Redis: sqlite, pgx or mysql")
	dsn      = flag.String("dsn", "", "the database, in the driver's form")
	amount   = flag.Int64("amount", 1, "what to deposit")
	lease    = flag.Duration("lease", 2*time.Second, "the lock's lease")
	unfenced = flag.Bool("unfenced", false, "send the same token always, so that the fence stops nobody")
)

func main() {
	flag.Lookup("url").DefValue = "" // -h would print its password
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "fencing:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *url == "" || (*driver == "") != (*dsn == "") {
		return errors.New("give -url, and -driver and -dsn together or not at all")
	}
	client, err := redlatch.Open(ctx, *url, redlatch.Config{Prefix: "fencing"})
	if err != nil {
		return err
	}
	defer client.Close()
	locks, err := lock.New(client, lock.Config{Lease: *lease})
	if err != nil {
		return err
	}
	hold, err := locks.Lock(ctx, accountName)
	if err != nil {
		return err
	}
	defer hold.Unlock(ctx) //nolint:errcheck // the write has told whether the lock was lost

	token := hold.Token()
	if *unfenced {
		token = 1
	}
	if *driver == "" {
		fence, err := lock.NewFence(client, lock.FenceConfig{})
		if err != nil {
			return err
		}
		return deposit(ctx, redisAccount{fence}, token)
	}
	a, err := openSQLAccount(ctx, *driver, *dsn)
	if err != nil {
		return err
	}
	defer a.db.Close()
	return deposit(ctx, a, token)
}

// deposit does not get the hold's context, as real work should. It stands for a process that is paused just after its last
// look at it.
func deposit(ctx context.Context, a account, token int64) error {
	balance, err := a.read(ctx, token)
	if err != nil {
		return err
	}
	fmt.Printf("The balance is %d. Press Enter to write %d.\n", balance, balance+*amount)
	if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err != nil {
		return fmt.Errorf("wait for Enter: %w", err)
	}
	return a.write(ctx, token, balance+*amount)
}
