package sqlstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/redlatch/redlatch/stock/sqlstore"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx := context.Background()
	store, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "shop.db"), sqlstore.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer store.Close()

	// The store goes into a shelf's Config.Store, and the shelf makes the calls.
	_, err = store.Item(ctx, "sneaker")
	fmt.Println(err)
	// Output: stock: no such item: "sneaker"
}

func ExampleSchema() {
	statements, err := sqlstore.Schema(sqlstore.Config{Dialect: sqlstore.MySQL, Table: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(statements[len(statements)-1])
	// Output: INSERT IGNORE INTO `shop_version` (version) VALUES (1)
}
