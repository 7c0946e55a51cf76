package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/ratelimit"
)

// must keeps the set-up short.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	server := must(embedded.Start())
	defer server.Close()
	client := must(server.Open(ctx, redlatch.Config{Prefix: "shop"})) // or redlatch.Open
	defer client.Close()

	logins, err := ratelimit.New(client, "login", ratelimit.Config{Rate: 2, Per: time.Hour, Algorithm: ratelimit.StrictWindow})
	if err != nil {
		fmt.Println(err)
		return
	}
	for range 3 {
		d, err := logins.Allow(ctx, "ada")
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute), err)
	}
	// Output:
	// true 1 0s <nil>
	// true 0 0s <nil>
	// false 0 1h0m0s <nil>
}

func ExampleLimiter_Middleware() {
	server := must(embedded.Start())
	defer server.Close()
	client := must(server.Open(context.Background(), redlatch.Config{}))
	defer client.Close()

	limiter := must(ratelimit.New(client, "api", ratelimit.Config{Rate: 1, Per: time.Minute}))
	limit, err := limiter.Middleware(ratelimit.MiddlewareConfig{})
	if err != nil {
		fmt.Println(err)
		return
	}
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Hello") }))
	for range 2 {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Print(response.Code, " ", response.Body)
	}
	// Output:
	// 200 Hello
	// 429 Too Many Requests
}
