package cache_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/embedded"
)

type User struct {
	Name, Team string
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// exampleClient stands in for redlatch.Open.
func exampleClient() (client *redlatch.Client, stop func()) {
	server, err := embedded.Start()
	check(err)
	client, err = server.Open(context.Background(), redlatch.Config{})
	check(err)
	return client, func() {
		check(client.Close())
		server.Close()
	}
}

func Example() {
	ctx := context.Background()
	client, stop := exampleClient()
	defer stop()

	table := map[string]User{"7": {Name: "Ann"}}
	load := func(_ context.Context, id string) (User, error) {
		fmt.Println("the database reads", id)
		if user, ok := table[id]; ok {
			return user, nil
		}
		return User{}, cache.ErrNotFound
	}
	users, err := cache.New(client, "user", cache.Config[User]{TTL: time.Hour})
	check(err)

	for range 2 {
		user, err := users.Get(ctx, "7", load)
		check(err)
		_, err = users.Get(ctx, "8", load)
		fmt.Println(user.Name, errors.Is(err, cache.ErrNotFound))
	}

	check(users.Write(ctx, func(context.Context) error {
		table["7"] = User{Name: "Anna"}
		return nil
	}, "7"))
	user, err := users.Get(ctx, "7", load)
	check(err)
	fmt.Println(user.Name)
	// Output:
	// the database reads 7
	// the database reads 8
	// Ann true
	// Ann true
	// the database reads 7
	// Anna
}

func ExampleCache_InvalidateTags() {
	ctx := context.Background()
	client, stop := exampleClient()
	defer stop()

	table := map[string]User{"1": {"Ann", "red"}, "2": {"Bo", "blue"}, "3": {"Cy", "red"}}
	load := func(_ context.Context, ids []string) (map[string]User, error) {
		fmt.Println("the database reads", ids)
		return table, nil
	}
	users, err := cache.New(client, "user", cache.Config[User]{
		Tags: func(_ string, user User) []string { return []string{"team:" + user.Team} },
	})
	check(err)

	_, err = users.GetMany(ctx, []string{"1", "2", "3"}, load)
	check(err)
	check(users.InvalidateTags(ctx, "team:red"))
	_, err = users.GetMany(ctx, []string{"1", "2", "3"}, load)
	check(err)
	// Output:
	// the database reads [1 2 3]
	// the database reads [1 3]
}
