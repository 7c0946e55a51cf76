package stock_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/stock"
)

func Example() {
	ctx := context.Background()
	server, err := embedded.Start()
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client, err := server.Open(ctx, redlatch.Config{})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	shelf, err := stock.New(client, stock.Config{})
	if err != nil {
		panic(err)
	}
	if err := shelf.Create(ctx, stock.Item{ID: "lamp", Quantity: 2, PerBuyer: 1}); err != nil {
		panic(err)
	}
	for i, buyer := range []string{"ann", "ann", "bo", "cy"} {
		_, err := shelf.Reserve(ctx, stock.Request{Item: "lamp", Order: fmt.Sprint("order-", i), Buyer: buyer, Quantity: 1})
		switch {
		case errors.Is(err, stock.ErrBuyerLimit):
			fmt.Println(buyer, "has one already")
		case errors.Is(err, stock.ErrSoldOut):
			fmt.Println(buyer, "is too late")
		case err != nil:
			panic(err)
		}
	}
	if err := shelf.Confirm(ctx, "lamp", "order-0"); err != nil {
		panic(err)
	}
	levels, err := shelf.Levels(ctx, "lamp")
	fmt.Printf("%+v %v\n", levels, err)
	// Output:
	// ann has one already
	// cy is too late
	// {Free:0 Held:1 Sold:1} <nil>
}
