package bloom_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/embedded"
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

func Example() {
	ctx := context.Background()
	client, disconnect := connect()
	defer disconnect()

	users, err := bloom.New(client, "user", bloom.Config{Capacity: 10_000, FalsePositiveRate: 0.001})
	if err != nil {
		fmt.Println(err)
		return
	}
	err = users.Rebuild(ctx, func(yield func(string, error) bool) {
		// The query belongs here, so that it starts after Rebuild has begun to collect adds.
		for _, id := range []string{"ada", "grace"} {
			if !yield(id, nil) {
				return
			}
		}
	})
	if err != nil {
		fmt.Println(err)
		return
	}

	// After the new user's row has been committed:
	if err := users.Add(ctx, "edsger"); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(users.MayContainMany(ctx, []string{"ada", "edsger", "nobody"}))
	// Output: [true true false] <nil>
}
