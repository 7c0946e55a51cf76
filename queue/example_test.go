package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/queue"
)

func Example() {
	type Email struct{ To string }
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	server, err := embedded.Start() // with a real Redis, use redlatch.Open
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	client, err := server.Open(ctx, redlatch.Config{Prefix: "shop"})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	emails, err := queue.New[Email](client, "emails", queue.Config{Backoff: 10 * time.Millisecond})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(emails.Enqueue(ctx, "welcome:ada", Email{To: "ada@example.com"}))
	fmt.Println(emails.Enqueue(ctx, "welcome:ada", Email{To: "ada@example.com"}))

	err = emails.Work(ctx, func(_ context.Context, job queue.Job[Email]) error {
		fmt.Println("attempt", job.Attempt, "for", job.Payload.To)
		if job.Attempt == 1 {
			return errors.New("the mail server is busy")
		}
		stop() // Work lets this job finish, and returns
		return nil
	})
	fmt.Println(err)
	// Output:
	// true <nil>
	// false <nil>
	// attempt 1 for ada@example.com
	// attempt 2 for ada@example.com
	// context canceled
}
