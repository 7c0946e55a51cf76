package redisson_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/lock/redisson"
)

func Example() {
	server, err := embedded.Start() // stands for the Redis that the Java programs use
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx := context.Background()
	client, _ := server.Open(ctx, redlatch.Config{})
	defer client.Close()

	// In Java: redisson.getFencedLock("order:42").lockAndGetToken()
	locks, _ := redisson.New(client, redisson.Config{Fenced: true})
	for range 2 {
		hold, err := locks.Lock(ctx, "order:42")
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println("token", hold.Token())
		fmt.Println(hold.Unlock(ctx))
	}
	// Output:
	// token 1
	// <nil>
	// token 2
	// <nil>
}
