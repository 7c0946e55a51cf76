package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

const dbVariable = "REDLATCH_DB"

// stockFlags are those that every subcommand of stock takes.
type stockFlags struct {
	server    *serverFlags
	asJSON    *bool
	db, table string
}

func newStock(server *serverFlags) *cobra.Command {
	group, asJSON := newGroup("stock", "Load, show, restock, reconcile and resume items for sale")
	f := &stockFlags{server: server, asJSON: asJSON}
	flags := group.PersistentFlags()
	flags.StringVar(&f.db, "db", "", "`URL` of the database that records the sales: postgres://…, mysql://… or a SQLite file (default $"+dbVariable+")")
	flags.StringVar(&f.table, "table", sqlstore.DefaultTable, "`prefix` of the database's tables")
	for _, cmd := range []*cobra.Command{newStockLoad(f), newStockList(f), newStockShow(f), newStockRestock(f), newStockReconcile(f), newStockResume(f)} {
		cmd.Args = cobra.MatchAll(noneEmpty, f.check, cmd.Args)
		if strings.Contains(cmd.Use, "ITEM") {
			cmd.ValidArgsFunction = completeName(server.itemIDs)
		}
		group.AddCommand(cmd)
	}
	return group
}

func (f *stockFlags) givenDB() string { return cmp.Or(f.db, os.Getenv(dbVariable)) }

// check catches the slips after which load would make items whose sales are recorded nowhere.
func (f *stockFlags) check(cmd *cobra.Command, _ []string) error {
	switch {
	case cmd.Flags().Changed("db") && f.db == "":
		return errors.New("--db is empty; give a database, or leave the flag out")
	case f.table == "":
		return errors.New("--table is empty; give one, or leave the flag out")
	case cmd.Flags().Changed("table") && f.givenDB() == "":
		return errors.New("--table needs a database; " + giveDB)
	}
	return nil
}

// shop is the stock of a prefix.
type shop struct {
	*stock.Shelf
	store *sqlstore.Store // nil without a database
}

// status is Shelf.Status with errors in the command's terms.
func (s shop) status(ctx context.Context, item string) (stock.Status, error) {
	status, err := s.Status(ctx, item)
	return status, s.explain(ctx, item, err)
}

// stockWork returns what to print, which may come with an error.
type stockWork func(ctx context.Context, s shop) (view, error)

// run connects, does work and prints its result. Only with create does it make a database's file or tables.
func (f *stockFlags) run(ctx context.Context, create bool, work stockWork) error {
	// To die of the signal would skip the client's Close, which gives up any claim on an item. Its sale would stand still.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	var s shop
	defer func() { // after the client has closed
		if s.store != nil {
			_ = s.store.Close()
		}
	}()
	return inspect(ctx, f.server, func(client *redlatch.Client) (_ *stock.Shelf, err error) {
		if f.givenDB() == "" {
			return stock.New(client, stock.Config{})
		}
		if s.store, err = f.openStore(ctx, create); err != nil {
			return nil, err
		}
		return stock.New(client, stock.Config{Store: s.store})
	}, func(shelf *stock.Shelf) error {
		s.Shelf = shelf
		v, err := work(ctx, s)
		if v != nil {
			err = cmp.Or(render(os.Stdout, v, *f.asJSON), err)
		}
		return err
	})
}

func (f *stockFlags) openStore(ctx context.Context, create bool) (*sqlstore.Store, error) {
	if !create {
		if err := checkSQLiteFile(f.givenDB()); err != nil {
			return nil, err
		}
	}
	store, err := sqlstore.Open(ctx, f.givenDB(), sqlstore.Config{Table: f.table, SkipMigration: !create})
	if err != nil {
		return nil, fmt.Errorf("the database of --db or %s: %w", dbVariable, reword(err))
	}
	return store, nil
}

var sqliteScheme = regexp.MustCompile(`^(?i:sqlite):(//)?`)

// checkSQLiteFile refuses a path at which sqlstore.Open would make a new database.
func checkSQLiteFile(db string) error {
	path := sqliteScheme.ReplaceAllString(db, "")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == db && strings.Contains(db, "://") {
		return nil
	}
	if strings.ContainsAny(path, ":=@") { // a mistyped URL, or a driver's own string, may hold a password
		return errors.New("--db or " + dbVariable + " is neither a postgres:// or mysql:// URL nor a SQLite file that exists")
	}
	return fmt.Errorf(`there is no SQLite file %q; check --db or %s, as only "redlatch stock load" makes a new database`, path, dbVariable)
}

// itemIDs returns the items that Redis has. It opens no database, so that completing a word never starts a rebuild.
func (f *serverFlags) itemIDs(ctx context.Context) (ids []string) {
	newShelf := func(client *redlatch.Client) (*stock.Shelf, error) { return stock.New(client, stock.Config{}) }
	_ = inspect(ctx, f, newShelf, func(shelf *stock.Shelf) error { // a shell has no place for an error
		statuses, err := shelf.List(ctx)
		for _, s := range statuses {
			ids = append(ids, s.ID)
		}
		return err
	})
	return ids
}
