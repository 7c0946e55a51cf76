//go:build allservers

package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/lock/zookeeper"
)

func Example() {
	ctx := context.Background()
	servers := []string{zookeeper.SharedAddr()} // it stands for your ensemble
	client, err := zookeeper.Open(ctx, servers, zookeeper.Config{Root: "/shop/locks"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	locks, err := client.Locker(lock.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}

	err = locks.Do(ctx, "order:42", func(context.Context) error {
		_, err := locks.TryRLock(ctx, "order:42")
		fmt.Println("a reader is kept out:", errors.Is(err, lock.ErrLocked))
		return nil
	})
	fmt.Println(err)
	// Output:
	// a reader is kept out: true
	// <nil>
}
