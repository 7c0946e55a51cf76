package redlatch_test

import (
	"context"
	"fmt"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/lock"
)

func Example() {
	server, err := embedded.Start() // in production, use the URL of your Redis
	if err != nil {
		panic(err)
	}
	defer server.Close()

	fmt.Println(shipOnce(context.Background(), server.URL()))
	// Output:
	// shipping order 42
	// <nil>
}

func shipOnce(ctx context.Context, url string) error {
	client, err := redlatch.Open(ctx, url, redlatch.Config{Prefix: "shop"})
	if err != nil {
		return err
	}
	defer client.Close()
	locks, err := lock.New(client, lock.Config{})
	if err != nil {
		return err
	}
	return locks.Do(ctx, "order:42", func(ctx context.Context) error {
		return ship(ctx, 42) // ctx ends before anyone else can get the lock
	})
}

func ship(ctx context.Context, order int) error {
	fmt.Println("shipping order", order)
	return ctx.Err()
}
