package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redlatch/redlatch/stock"
)

const giveDB = "give --db, or set " + dbVariable

// explain words the shelf's error about an item in the command's terms.
func (s shop) explain(ctx context.Context, item string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, stock.ErrNoItem):
		return fmt.Errorf(`there is no item %q; "redlatch stock list" shows the ids, and --prefix and --db say where to look`, item)
	case errors.Is(err, stock.ErrStoreMismatch) && s.store == nil:
		return fmt.Errorf("item %q records its sales in a database; %s", item, giveDB)
	case errors.Is(err, stock.ErrStopped):
		status, _ := s.Status(ctx, item)
		return fmt.Errorf("item %q is stopped, because Redis may have lost sales of it; %s", item, newItemView(status).cure())
	}
	return reword(err)
}

// cure says how to get a stopped item back on sale.
func (v itemView) cure() string {
	const resume = `count the units sold, and give the number to "redlatch stock resume ITEM --sold N"`
	switch {
	case v.Stored:
		return "to rebuild it from its database, " + giveDB
	case v.Lost: // and with it, whether it has a database
		return "if it has a database, give --db; if not, " + resume
	}
	return resume
}

var (
	// quotedOrNot splits an error at users' text.
	quotedOrNot = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[^"]+`)

	stockTerms = strings.NewReplacer(
		" ("+stock.ErrUnknownOutcome.Error()+")", "", stock.ErrConflict.Error()+": ", "", stock.ErrInvalid.Error()+": ", "",
		stock.ErrStoreMismatch.Error()+": ", "", "was created without a store; use a shelf without one", "has no database; use neither --db nor "+dbVariable,
		"this store; give the database", "this database; give the --db and --table", "the store", "the database", "under the prefix", "under --prefix",
		context.Canceled.Error(), "interrupted", stock.ErrStoreFailed.Error(), "the database failed", "sqlstore: ", "", "redlatch: ", "",
		"the tables of sqlstore.Schema exist or can be created", `the tables exist; only "redlatch stock load" makes them`,
		"; for settings of your own, use sqlstore.New", "", "Config.Table", "--table",
		", or Remove that one", "", "use Restock", `use "redlatch stock restock"`, "with Quantity", "with quantity", "and PerBuyer", "and a limit per buyer of",
		"Item.ID", "the item", "Item.Retention", "--retention", "Opens", "--opens", "Closes", "--closes", ", or the zero time", "",
	)
)

// reword replaces the library's names in an error with the command's, and leaves users' text alone.
func reword(err error) error {
	return errors.New(quotedOrNot.ReplaceAllStringFunc(err.Error(), func(part string) string {
		if strings.HasPrefix(part, `"`) {
			return part
		}
		return stockTerms.Replace(part)
	}))
}
