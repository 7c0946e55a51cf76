package sqlstore_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

func open(t *testing.T, url string, config sqlstore.Config) error {
	t.Helper()
	store, err := sqlstore.Open(expect.Patient(t), url, config)
	if err != nil {
		return err
	}
	return store.Close()
}

func TestBadArgumentsAreRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "stock.db")
	for _, table := range []string{"a b", `a"b`, "Stock", "1st", "a.b.c", "{now}", strings.Repeat("a", 55), "a." + strings.Repeat("a", 55)} {
		expect.Text(t, open(t, file, sqlstore.Config{Table: table}), "Config.Table is")
		_, err := sqlstore.Schema(sqlstore.Config{Dialect: sqlstore.MySQL, Table: table})
		expect.Text(t, err, "Config.Table is")
	}
	expect.Text(t, open(t, file, sqlstore.Config{Dialect: "oracle"}), "Config.Dialect")
	expect.Text(t, open(t, file, sqlstore.Config{Dialect: sqlstore.MySQL}), "Config.Dialect")
	_, err := sqlstore.Schema(sqlstore.Config{})
	expect.Text(t, err, "Config.Dialect")
	_, err = sqlstore.New(t.Context(), nil, sqlstore.Config{})
	expect.Text(t, err, "the database is nil")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = sqlstore.Open(ctx, file, sqlstore.Config{})
	expect.Is(t, err, context.Canceled)
	expect.Equal(t, "files", len(expect.Must(os.ReadDir(dir))), 0)

	expect.Text(t, open(t, filepath.Join(dir, "missing", "stock.db"), sqlstore.Config{}), "missing")
	expect.Nil(t, os.WriteFile(file, []byte("item,quantity\na,1\n"), 0o600))
	expect.Text(t, open(t, file, sqlstore.Config{}), "not a database")

	wide := sqltest.Database{Kind: sqltest.SQLite, DSN: filepath.Join(dir, "wide.db") + "?_pragma=encoding('UTF-16')"}
	_, err = sqlstore.New(t.Context(), wide.Open(t), sqlstore.Config{})
	expect.Text(t, err, "UTF-16")
}

func TestEveryFormOfAPathOpensTheSameFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	const name = "50% #1 é.db"
	file := filepath.Join(dir, name)
	expect.Nil(t, open(t, name, sqlstore.Config{}))
	for _, url := range []string{file, "./" + name, "sqlite:" + name, "SQLite:" + file, "sqlite://" + name, "sqlite://" + file} {
		expect.Nil(t, open(t, url, sqlstore.Config{SkipMigration: true}))
	}
	expect.Must(os.Stat(file))
}

func TestCloseClosesOnlyWhatOpenMade(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		borrower, owner := borrowing(t, d), owning(t, d)
		expect.Nil(t, errors.Join(borrower.Close(), owner.Close(), owner.Close()))
		expect.Nil(t, borrower.db.Ping())
		_, err := owner.Item(owner.ctx, "a")
		expect.Text(t, err, "closed")
	})
}

func TestStoresStartTogether(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		together(t, 4, func(int) error { return open(t, d.URL, sqlstore.Config{}) })
		d = awkward(t, d)
		together(t, 4, func(int) error {
			_, err := sqlstore.New(expect.Patient(t), d.Open(t), sqlstore.Config{Table: "borrowed"})
			return err
		})
	})
}

// Locks on a file work otherwise between processes than within one, so this test runs copies of itself.
func TestProcessesShareANewFile(t *testing.T) {
	const variable, processes, batches = "SQLSTORE_TEST_FILE", 4, 10
	if file := os.Getenv(variable); file != "" {
		fmt.Println("ready")
		expect.Must(io.ReadAll(os.Stdin))
		p := owning(t, sqltest.Database{Kind: sqltest.SQLite, URL: file})
		p.create(plenty("a")...)
		for _, order := range expect.Numbered(fmt.Sprint(os.Getpid(), "-"), batches) {
			p.record("[true true]", sale("a", order, "", 1), sale("a", "shared", "", 1))
		}
		return
	}
	t.Parallel()
	file := filepath.Join(t.TempDir(), "new.db")
	var ready sync.WaitGroup
	ready.Add(processes)
	together(t, processes, func(int) error {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+file)
		start, output := expect.Must(child.StdinPipe()), bufio.NewReader(expect.Must(child.StdoutPipe()))
		err := child.Start()
		_, _ = output.ReadString('\n')
		ready.Done()
		ready.Wait()
		_ = start.Close()
		said, _ := io.ReadAll(output)
		if err := cmp.Or(err, child.Wait()); err != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		return nil
	})
	expect.Equal(t, "sold", owning(t, sqltest.Database{Kind: sqltest.SQLite, URL: file}).item("a").Sold, processes*batches+1)
}

func TestOwnMigrations(t *testing.T) {
	page := string(expect.Must(os.ReadFile("../../docs/sqlstore.md")))
	for _, statement := range expect.Must(sqlstore.Schema(sqlstore.Config{Dialect: sqlstore.PostgreSQL})) {
		expect.Equal(t, "the docs show "+statement, strings.Contains(page, statement+";"), true)
	}
	each(t, func(t *testing.T, d sqltest.Database) {
		db, config := d.Open(t), sqlstore.Config{Dialect: dialects[d.Kind], SkipMigration: true}
		expect.Text(t, open(t, d.URL, config), "sqlstore.Schema")
		statements := expect.Must(sqlstore.Schema(config))
		for _, statement := range append(statements, statements...) {
			expect.Must(db.Exec(statement))
		}
		p := configured(t, d, config)
		p.create(plenty("sneaker")...)
		p.record("[true]", sale("sneaker", "order-1", "ann", 2))

		_, query, _ := strings.Cut(page, map[bool]string{false: "-- SQLite and MySQL\n", true: "-- PostgreSQL\n"}[d.Kind == sqltest.PostgreSQL])
		query, _, _ = strings.Cut(query, ";")
		var order, buyer, quantity, when string
		expect.Nil(t, db.QueryRow(query).Scan(&order, &buyer, &quantity, &when))
		expect.Equal(t, "what the docs' query finds", order+" "+buyer+" "+quantity, "order-1 ann 2")
	})
}

func TestNewerSchemaIsRefused(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.create(plenty("a")...)
		p.exec("INSERT INTO redlatch_stock_version (version) VALUES (2)")
		expect.Is(t, open(t, d.URL, sqlstore.Config{}), sqlstore.ErrNewerSchema)
		_, err := p.Record(p.ctx, singles("a", []string{"1"}))
		expect.Is(t, err, sqlstore.ErrNewerSchema)
		_, err = collect(p.Sales(p.ctx, "a"))
		expect.Is(t, err, sqlstore.ErrNewerSchema)
	})
}

func TestSomeOtherTableIsRefused(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		db := d.Open(t)
		expect.Must(db.Exec("CREATE TABLE shop_sales (id INTEGER)"))
		expect.Text(t, open(t, d.URL, sqlstore.Config{Table: "shop"}), "Config.Table")
		_, err := db.Exec("SELECT * FROM shop_version")
		expect.Text(t, err, "shop_version")
	})
}

func TestTableNames(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		schema := map[sqltest.Kind]string{sqltest.SQLite: "main", sqltest.PostgreSQL: "public"}[d.Kind]
		if d.Kind == sqltest.MySQL {
			expect.Nil(t, d.Open(t).QueryRow("SELECT DATABASE()").Scan(&schema))
		}
		for _, table := range []string{strings.Repeat("a", 54), schema + ".select"} {
			p := configured(t, d, sqlstore.Config{Table: table})
			p.create(plenty("a")...)
			expect.Nil(t, p.Remove(p.ctx, "a"))
			p.create(plenty("a")[0], stock.Item{ID: "b", Quantity: 1, PerBuyer: 1})
			p.record("[true]", sale("b", "1", "ann", 1))
			p.record("[true]", refund(sale("b", "1", "ann", 1)))
			expect.Equal(t, "sold", expect.Must(p.Fence(p.ctx, "b")).Sold, 0)
		}
	})
}
