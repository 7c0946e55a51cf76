package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/lock"
)

// connect stands for redlatch.Open, on a server inside the process.
func connect() (client *redlatch.Client, disconnect func()) {
	server, err := embedded.Start()
	if err != nil {
		log.Fatal(err)
	}
	client, err = server.Open(context.Background(), redlatch.Config{Prefix: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	return client, func() {
		_ = client.Close()
		server.Close()
	}
}

func ExampleLocker_Do() {
	client, disconnect := connect()
	defer disconnect()

	locks, err := lock.New(client, lock.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	err = locks.Do(context.Background(), "order:42", func(ctx context.Context) error {
		// Pass ctx to whatever the lock protects: it ends before anyone else can be granted.
		fmt.Println("shipping order 42")
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// shipping order 42
	// <nil>
}

func ExampleLocker_TryLock() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})

	hold, err := locks.TryLock(ctx, "nightly-report")
	if err != nil {
		fmt.Println(err)
		return
	}
	if _, err := locks.TryLock(ctx, "nightly-report"); errors.Is(err, lock.ErrLocked) {
		fmt.Println("somebody is already on it")
	}
	fmt.Println(hold.Unlock(ctx))
	// Output:
	// somebody is already on it
	// <nil>
}

// A store that remembers the highest token refuses a holder that was paused and has been replaced.
func ExampleHold_Token() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})

	var fence int64
	write := func(token int64) bool { // UPDATE … SET fence = $1 WHERE fence <= $1
		fence = max(fence, token)
		return token == fence
	}

	old, _ := locks.Lock(ctx, "account:7")
	_ = old.Unlock(ctx)
	current, _ := locks.Lock(ctx, "account:7")
	fmt.Println("current holder:", write(current.Token()))
	fmt.Println("old holder:", write(old.Token()))
	// Output:
	// current holder: true
	// old holder: false
}

func ExampleInspector() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{Label: "billing run"})
	inspector, _ := lock.NewInspector(client)

	_ = locks.Do(ctx, "invoices", func(ctx context.Context) error {
		list, err := inspector.List(ctx)
		for _, status := range list {
			fmt.Printf("%s is held for a %s\n", status.Name, status.Holder.Label)
		}
		return err
	})
	// Output: invoices is held for a billing run
}
