package lock_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/lock"
)

func ExampleLatch() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	imported, _ := lock.NewLatch(client, "import:june", lock.LatchConfig{})
	_, _ = imported.Create(ctx, 2)
	for _, part := range []string{"orders", "orders", "refunds"} { // the first worker restarts
		left, err := imported.CountDownAs(ctx, part)
		fmt.Println(part, left, err)
	}
	fmt.Println(imported.Wait(ctx))

	_ = imported.Delete(ctx)
	fmt.Println(imported.Wait(ctx))
	// Output:
	// orders 1 <nil>
	// orders 1 <nil>
	// refunds 0 <nil>
	// <nil>
	// lock: no such latch: it was deleted
}

func ExampleElection() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	election, _ := lock.NewElection(client, "scheduler", lock.ElectionConfig{})
	hold, _ := election.Campaign(ctx, "10.0.0.7:8080")
	for leader, err := range election.Observe(ctx) {
		if err != nil || leader == (lock.Leader{}) {
			fmt.Println("nobody leads:", err)
			break
		}
		fmt.Println(leader.Value, "leads")
		_ = hold.Unlock(ctx)
	}
	// Output:
	// 10.0.0.7:8080 leads
	// nobody leads: <nil>
}

func ExampleFence() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()
	locks, _ := lock.New(client, lock.Config{})
	fence, _ := lock.NewFence(client, lock.FenceConfig{})

	old, _ := locks.Lock(ctx, "account:7")
	_ = old.Unlock(ctx) // as if its lease had run out
	current, _ := locks.Lock(ctx, "account:7")

	fmt.Println(fence.Set(ctx, current.Token(), "balance:7", "100", 0))
	fmt.Println(errors.Is(fence.Set(ctx, old.Token(), "balance:7", "1", 0), lock.ErrStaleToken))
	fmt.Println(fence.Get(ctx, current.Token(), "balance:7"))
	// Output:
	// <nil>
	// true
	// 100 true <nil>
}
