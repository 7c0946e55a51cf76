package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/stock"
)

const giveDB = "give --db, or set " + dbVariable

// explain words the shelf's error about an item in the command's terms.
func (s shop) explain(ctx context.Context, item string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, stock.ErrNoItem) && s.store == nil:
		return fmt.Errorf(`there is no item %q; "redlatch stock list" shows the ids, --prefix picks another prefix, and --db finds an item that only its database still has`, item)
	case errors.Is(err, stock.ErrNoItem):
		return fmt.Errorf(`there is no item %q; "redlatch stock list" shows the ids, and --db and --table pick the database`, item)
	case errors.Is(err, stock.ErrStoreMismatch) && s.store == nil:
		return fmt.Errorf("item %q records its sales in a database; %s", item, giveDB)
	case errors.Is(err, stock.ErrStoreMismatch):
		return fmt.Errorf("item %q is in Redis but not in this database; check --db and --table, or if the item has no database, use neither --db nor %s", item, dbVariable)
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
	// quotedText matches users' text in an error, and quotedOrNot splits an error at it.
	quotedText  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	quotedOrNot = regexp.MustCompile(quotedText.String() + `|[^"]+`)

	stockTerms = strings.NewReplacer(
		" ("+stock.ErrUnknownOutcome.Error()+")", "", stock.ErrConflict.Error()+": ", "", stock.ErrInvalid.Error()+": ", "",
		context.Canceled.Error(), "interrupted", stock.ErrStoreFailed.Error(), "the database failed", "sqlstore: ", "", "redlatch: ", "",
		"the tables of sqlstore.Schema exist or can be created", `the tables exist; only "redlatch stock load" makes them`,
		"; for settings of your own, use sqlstore.New", "", "Config.Table", "--table",
		"use Restock", `use "redlatch stock restock"`, "with Quantity", "with quantity", "and PerBuyer", "and a limit per buyer of",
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

// blamedItem returns the item that an error of Shelf.CreateAll is about, or "". The library quotes it first.
func blamedItem(err error) string {
	id, _ := strconv.Unquote(quotedText.FindString(err.Error()))
	return id
}
