package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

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

func ExampleLocker_RLock() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})

	first, _ := locks.RLock(ctx, "price-list")
	defer func() { _ = first.Unlock(ctx) }()
	second, err := locks.RLock(ctx, "price-list")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = second.Unlock(ctx) }()
	fmt.Println("two are reading")

	_, err = locks.TryLock(ctx, "price-list")
	fmt.Println("a writer must wait:", errors.Is(err, lock.ErrLocked))
	// Output:
	// two are reading
	// a writer must wait: true
}

func ExampleLocker_LockAll() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})

	// A transfer the other way, at the same time, cannot deadlock with this one.
	hold, err := locks.LockAll(ctx, "account:9", "account:7")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = hold.Unlock(ctx) }()
	fmt.Println(hold.Names())
	// Output: [account:7 account:9]
}

func ExampleLocker_Semaphore() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})
	gpus, _ := locks.Semaphore("gpus", 4)

	err := gpus.Do(ctx, 3, func(context.Context) error {
		_, err := gpus.TryAcquire(ctx, 2)
		fmt.Println("two more must wait:", errors.Is(err, lock.ErrLocked))
		return nil
	})
	fmt.Println(err)
	// Output:
	// two more must wait: true
	// <nil>
}

func ExampleConfig_reentrant() {
	client, disconnect := connect()
	defer disconnect()
	locks, _ := lock.New(client, lock.Config{Reentrant: true})

	recalculate := func(ctx context.Context) error {
		return locks.Do(ctx, "cart:42", func(context.Context) error {
			fmt.Println("recalculating")
			return nil
		})
	}
	// The context says that the lock is held already.
	fmt.Println(locks.Do(context.Background(), "cart:42", recalculate))
	// Output:
	// recalculating
	// <nil>
}

// Every machine's scheduler fires within a minute of the others, and the job runs once.
func ExampleConfig_atLeast() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{AtLeast: time.Minute})

	for _, machine := range []string{"first", "second"} {
		hold, err := locks.TryLock(ctx, "nightly-report")
		if err != nil {
			fmt.Println("the", machine, "machine skips it")
			continue
		}
		fmt.Println("the", machine, "machine runs it")
		_ = hold.Unlock(ctx)
	}
	// Output:
	// the first machine runs it
	// the second machine skips it
}

func ExampleHold_Export() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})

	hold, _ := locks.Lock(ctx, "order:42")
	handle, _ := hold.Export(ctx)

	// In the process that was sent the handle:
	imported, err := locks.Import(ctx, handle)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = imported.Unlock(ctx) }()
	fmt.Println(imported.Name(), imported.Token() > hold.Token())
	// Output: order:42 true
}

func ExampleNewQuorum() {
	ctx := context.Background()
	var clients []*redlatch.Client
	for range 3 { // servers that share nothing
		client, disconnect := connect()
		defer disconnect()
		clients = append(clients, client)
	}

	locks, err := lock.NewQuorum(ctx, clients, lock.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(locks.Do(ctx, "order:42", func(ctx context.Context) error { return ctx.Err() }))
	// Output: <nil>
}
