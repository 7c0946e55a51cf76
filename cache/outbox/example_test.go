package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"sync"

	_ "modernc.org/sqlite"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/embedded"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	server := must(embedded.Start()) // it stands for your Redis
	defer server.Close()
	client := must(server.Open(ctx, redlatch.Config{Prefix: "shop"}))
	defer client.Close()
	db := must(sql.Open("sqlite", ":memory:"))
	defer db.Close()
	db.SetMaxOpenConns(1)
	must(db.ExecContext(ctx, "CREATE TABLE users (id TEXT, name TEXT); INSERT INTO users VALUES ('7', 'Ada')"))

	names := must(cache.New(client, "name", cache.Config[string]{}))
	load := func(ctx context.Context, id string) (name string, err error) {
		err = db.QueryRowContext(ctx, "SELECT name FROM users WHERE id = ?", id).Scan(&name)
		return name, err
	}
	box := must(outbox.Open(ctx, db, outbox.Config{}, names))

	// The relay delivers what a crash or an outage has left behind, here or in any other instance.
	var relay sync.WaitGroup
	defer relay.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	relay.Go(func() {
		if err := box.Run(running); err != nil {
			log.Print(err)
		}
	})

	fmt.Println(names.Get(ctx, "7", load))
	err := box.Do(ctx, nil, func(tx *sql.Tx, stale *outbox.Recorder) error {
		if _, err := tx.ExecContext(ctx, "UPDATE users SET name = 'Grace' WHERE id = '7'"); err != nil {
			return err
		}
		return stale.Invalidate(ctx, names, "7")
	})
	if err != nil { // if it is outbox.ErrUndelivered, the write stands
		fmt.Println(err)
	}
	fmt.Println(names.Get(ctx, "7", load))
	// Output:
	// Ada <nil>
	// Grace <nil>
}

func ExampleSchema() {
	for _, statement := range must(outbox.Schema(outbox.Config{Dialect: outbox.MySQL, Table: "stale"})) {
		fmt.Println(statement + ";")
	}
	// Output:
	// CREATE TABLE IF NOT EXISTS `stale` (
	//   id         VARBINARY(32) NOT NULL PRIMARY KEY,
	//   cache_name VARBINARY(256) NOT NULL,
	//   kind       VARBINARY(16) NOT NULL,
	//   names      BLOB NOT NULL,
	//   created_ms BIGINT NOT NULL,
	//   KEY (cache_name, id)
	// ) ENGINE = InnoDB;
	// CREATE TABLE IF NOT EXISTS `stale_version` (version INT NOT NULL PRIMARY KEY) ENGINE = InnoDB;
	// INSERT IGNORE INTO `stale_version` (version) VALUES (1);
}
