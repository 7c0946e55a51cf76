package httpcache_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache/httpcache"
	"github.com/redlatch/redlatch/embedded"
)

func Example() {
	server, err := embedded.Start() // stands for Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client, err := server.Open(context.Background(), redlatch.Config{Prefix: "shop"})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()

	price, mux := 10, http.NewServeMux()
	mux.HandleFunc("GET /price", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=60")
		fmt.Fprint(w, price)
	})
	mux.HandleFunc("POST /price", func(w http.ResponseWriter, _ *http.Request) {
		price++
		fmt.Fprint(w, "raised")
	})

	pages, err := httpcache.New(client, "pages", httpcache.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	handler := pages.Handler(mux)

	for _, method := range []string{"GET", "GET", "POST", "GET"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(method, "/price", nil))
		fmt.Printf("%s %s (%s)\n", method, w.Body, w.Header().Get("Cache-Status"))
	}
	// Output:
	// GET 10 (Redlatch; fwd=miss)
	// GET 10 (Redlatch; hit)
	// POST raised (Redlatch; fwd=method)
	// GET 11 (Redlatch; fwd=miss)
}
