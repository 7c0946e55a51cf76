package cli

import (
	"database/sql"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

const twoItems = "item,quantity,per buyer,price\n007,10,2,5\nmug,3,,4\n"

// stall is a site with twoItems loaded, and a database if db is not empty.
type stall struct {
	*site
	t       *testing.T
	url, db string
}

func newStall(t *testing.T, stored bool) *stall {
	t.Helper()
	s := &stall{site: newSite(t), t: t}
	if s.url = s.URL(); stored {
		s.db = filepath.Join(t.TempDir(), "shop.db")
	}
	s.load(twoItems).want(t, 0, "Loaded 2 items, 1 with a limit", "Ignored columns: price")
	return s
}

// withAndWithoutADatabase runs a test on both kinds of stall.
func withAndWithoutADatabase(t *testing.T, test func(t *testing.T, s *stall)) {
	t.Parallel()
	for name, stored := range map[string]bool{"Redis alone": false, "SQLite": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newStall(t, stored))
		})
	}
}

func (s *stall) start(args ...string) *process {
	cmd := command(s.t, s.url, append([]string{"stock"}, args...)...)
	cmd.Env = append(cmd.Env, dbVariable+"="+s.db)
	return start(s.t, cmd)
}

// run returns the result with the columns one space apart.
func (s *stall) run(args ...string) result {
	r := s.start(args...).finish()
	r.stdout = regexp.MustCompile(` +`).ReplaceAllString(r.stdout, " ")
	return r
}

func (s *stall) load(text string, args ...string) result {
	p := s.start(append([]string{"load", "-"}, args...)...)
	_, _ = io.WriteString(p.stdin, text) // the result tells if it has left
	_ = p.stdin.Close()
	return p.finish()
}

// use works on the stock through a client that is gone afterwards, so that it mends nothing behind the command's back.
func (s *stall) use(work func(*stock.Shelf)) {
	var config stock.Config
	if s.db != "" {
		store, err := sqlstore.Open(s.t.Context(), s.db, sqlstore.Config{})
		check(s.t, err)
		defer store.Close()
		config.Store = store
	}
	client, err := redlatch.Open(s.t.Context(), s.URL(), redlatch.Config{})
	check(s.t, err)
	defer client.Close()
	shelf, err := stock.New(client, config)
	check(s.t, err)
	work(shelf)
}

func (s *stall) sell(item, order, buyer string) {
	s.use(func(shelf *stock.Shelf) {
		_, err := shelf.Reserve(s.t.Context(), stock.Request{Item: item, Order: order, Buyer: buyer, Quantity: 2})
		check(s.t, err)
		check(s.t, shelf.Confirm(s.t.Context(), item, order))
	})
}

func (s *stall) key(item string) string { return strings.Trim(s.Do("KEYS", "*:stock:"+item), "[]") }

func (s *stall) exec(statement string) {
	db, err := sql.Open("sqlite", s.db)
	check(s.t, err)
	defer db.Close()
	_, err = db.ExecContext(s.t.Context(), statement)
	check(s.t, err)
}

func TestStockIsLoadedOnceAndShown(t *testing.T) {
	withAndWithoutADatabase(t, func(t *testing.T, s *stall) {
		s.sell("007", "o\x1b[2J", "Ann\tLee")
		path := filepath.Join(t.TempDir(), "items.csv")
		check(t, os.WriteFile(path, []byte(twoItems), 0o600))
		s.run("load", path).want(t, 0, "not refilled")
		s.load("item,quantity\nnew,1\nbad,x\n").want(t, exitFailed, "nothing was loaded: line 3")
		s.load("item,quantity\nnew,1\nmug,4\n").want(t, exitFailed, `nothing was loaded: line 3: item "mug" was created with quantity 3 and a limit per buyer of 0`)

		s.load("item,quantity,price,kg\nmug,3,4,1\n").want(t, exitFailed, `nothing was loaded: line 1`, "--ignore price --ignore kg")
		s.load("item,quantity,price,kg\nmug,3,4,1\n", "--ignore", "price", "--ignore", "kg").want(t, 0, "Ignored columns: price, kg")

		stored := either(s.db != "", "yes", "no")
		if r := s.run("list"); r.stdout != "ITEM PHASE QUANTITY FREE HELD SOLD PER BUYER DATABASE\n007 open 10 8 0 2 2 "+stored+"\nmug open 3 3 0 0 - "+stored+"\n" {
			t.Errorf("got %+v", r)
		}
		var item itemView
		check(t, json.Unmarshal([]byte(s.run("show", "007", "--json").stdout), &item))
		if item.Item != "007" || item.Sold != 2 || item.PerBuyer != 2 || item.Closes != nil {
			t.Errorf("got %+v", item)
		}
		s.run("show", "007", "o\x1b[2J").want(t, 0, `007 "o\x1b[2J" sold "Ann\tLee" 2 -`)
		s.run("show", "007", "other").want(t, exitFailed, `has no order "other"`)
		s.run("show", "7").want(t, exitFailed, `there is no item "7"`)
		execute(t, s.url, "__complete", "stock", "show", "m").want(t, 0, "mug\n")
	})
}

func TestRestockCountsEachIDOnce(t *testing.T) {
	withAndWithoutADatabase(t, func(t *testing.T, s *stall) {
		s.run("restock", "mug", "5", "--id", "Opens").want(t, 0, "Added 5 units", "mug open 8 8")
		s.run("restock", "mug", "5", "--id", "Opens").want(t, 0, "nothing was added", "mug open 8 8")
		s.run("restock", "mug", "6", "--id", "Opens").want(t, exitFailed, `redlatch: restock "Opens" of item "mug" added 5 units, not 6; give each delivery an --id`)
	})
}

func TestRestockSaysHowToRepeatIfTheOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	s := newStall(t, true)
	s.exec("CREATE TRIGGER broken BEFORE INSERT ON redlatch_stock_restocks BEGIN SELECT RAISE(ABORT, 'disk on fire'); END")
	s.run("restock", "mug", "5", "--id", "n1").want(t, exitFailed, "the database failed", `repeat the same command, with the same --id "n1"`)
	s.exec("DROP TRIGGER broken")
	s.run("restock", "mug", "5", "--id", "n1").want(t, 0, "mug open 8 8")
}

func TestReconcileOnlyReportsUnlessToldToRepair(t *testing.T) {
	t.Parallel()
	s := newStall(t, true)
	s.Do("COPY", s.key("007"), "before")
	s.sell("007", "o\x1b", "Ann")
	s.run("reconcile", "--all").want(t, 0, "Compared 2 items: 2 in agreement")
	s.Do("RENAME", "before", s.key("007"))
	s.run("reconcile", "--all").want(t, exitDiffers, `007 order "o\x1b" absent sold, 2 for "Ann"`, "1 different", "--repair")
	s.run("reconcile", "007", "--json").want(t, exitDiffers, `"remaining": 1`)
	s.run("reconcile", "007", "--repair").want(t, 0, "1 repaired, 0 different")
	s.run("show", "007").want(t, 0, "007 open 10 8 0 2")
	s.run("reconcile", "007", "cup").want(t, exitFailed, `there is no item "cup"`)

	s.exec("UPDATE redlatch_stock_items SET quantity = 1 WHERE sold = 2")
	s.run("reconcile", "--all", "--repair").want(t, exitDiffers, "oversold units", "cannot mend")
}

func TestReconcileCountsTheCommitsUnderWay(t *testing.T) {
	t.Parallel()
	s := newStall(t, true)
	s.exec("CREATE TRIGGER broken BEFORE INSERT ON redlatch_stock_sales BEGIN SELECT RAISE(ABORT, 'disk on fire'); END")
	s.use(func(shelf *stock.Shelf) {
		_, err := shelf.Reserve(t.Context(), stock.Request{Item: "mug", Order: "o1", Quantity: 1})
		check(t, err)
		expect.Is(t, shelf.Confirm(t.Context(), "mug", "o1"), stock.ErrUnknownOutcome)
	})
	s.run("reconcile", "mug", "--json").want(t, 0, `"pending": 1`)
}

func TestAWrongPrefixGetsNoCopyOfTheSale(t *testing.T) {
	t.Parallel()
	s := newStall(t, true)
	s.load(twoItems, "--prefix", "typo").want(t, exitFailed, "line 2", `under --prefix`, `not "typo"`)
	for _, args := range []string{"list", "show mug", "show mug o1", "restock mug 1 --id n1", "reconcile --all --repair"} {
		s.run(strings.Fields(args+" --prefix typo")...).want(t, exitFailed, "under --prefix", `not "typo"`)
	}
	if keys := s.Do("KEYS", "typo*mug"); keys != "[]" {
		t.Fatalf("the wrong prefix has %s", keys)
	}
	s.Do("DEL", s.key("mug"))
	s.run("show", "mug").want(t, 0, "mug open 3 3")
	s.Do("FLUSHALL")
	s.run("reconcile", "--all", "--repair").want(t, 0, "2 repaired")
}

func TestADatabaseDoesNotTakeOverAnItemThatHasNone(t *testing.T) {
	t.Parallel()
	s, other := newStall(t, false), newStall(t, true)
	s.sell("mug", "o1", "Ann")
	s.run("show", "mug", "--db", other.db).want(t, exitFailed, `"mug" has no database`)
	s.run("reconcile", "mug", "--repair", "--db", other.db).want(t, exitFailed, `"mug" has no database`)
	s.run("list").want(t, 0, "mug open 3 1 0 2 - no")
}

func TestAnInterruptLeavesNoClaimBehind(t *testing.T) {
	t.Parallel()
	s := newStall(t, true)
	// A repair claims the item and then waits for this writer.
	db, err := sql.Open("sqlite", s.db)
	check(t, err)
	defer db.Close()
	writer, err := db.BeginTx(t.Context(), nil)
	check(t, err)
	defer func() { _ = writer.Rollback() }()
	_, err = writer.ExecContext(t.Context(), "UPDATE redlatch_stock_items SET sold = sold")
	check(t, err)

	p, key := s.start("reconcile", "mug", "--repair"), s.key("mug")
	redistest.Eventually(t, "the item is claimed", func() bool { return s.Do("HEXISTS", key, "halt") == "1" })
	check(t, p.Process.Signal(os.Interrupt))
	p.finish().want(t, exitFailed, "interrupted")
	if s.Do("HEXISTS", key, "halt") != "0" {
		t.Fatal("the item is still claimed")
	}
}

func TestResumeTakesWhatRedisKeptAndAsksForTheRest(t *testing.T) {
	t.Parallel()
	s := newStall(t, false)
	s.sell("007", "o1", "Ann")
	s.run("resume", "007", "--sold", "2").want(t, exitFailed, `item "007" is not stopped`)
	s.use(func(shelf *stock.Shelf) {
		check(t, shelf.Reschedule(t.Context(), "007", time.Time{}, time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)))
	})
	s.Do("DEL", s.key("mug"))
	s.Do("SAVE")
	s.Restart()

	s.run("list").want(t, 0, "007 stopped 10 8 0 2 2", "mug stopped ? ? ?", "says what to do")
	s.run("show", "mug").want(t, 0, "if it has a database, give --db; if not, count")
	s.run("restock", "007", "1", "--id", "n1").want(t, exitFailed, `"redlatch stock resume ITEM --sold N"`)
	s.load(twoItems).want(t, exitFailed, `line 2: item "007" is stopped`)
	s.run("resume", "007", "--sold", "1").want(t, exitFailed, "still has sales of 2 units")
	s.run("resume", "007", "--sold", "010", "--quantity", "12").want(t, 0, "007 open 12 2 0 10 2", "- 2100-01-01T00:00:00Z")

	s.run("resume", "mug", "--sold", "0").want(t, exitFailed, "give --quantity and --per-buyer")
	s.run("resume", "mug", "--sold", "0", "--quantity", "3").want(t, exitFailed, "give --quantity and --per-buyer")
	full := []string{"resume", "mug", "--sold", "1", "--quantity", "3", "--per-buyer", "0", "--opens", "2100-01-01T01:00:00+01:00"}
	s.run(append(full, "--closes", "2099-01-01T00:00:00Z")...).want(t, exitFailed, "is not after --opens")
	s.run(full...).want(t, 0, "mug upcoming 3 2 0 1 -", "2100-01-01T00:00:00Z -")
}

func TestLoadSaysWhyItWaitsOnANewServer(t *testing.T) {
	t.Parallel()
	cmd := command(t, redistest.Start(t).URL(), "stock", "load", "-", "--max-lease", "1m")
	cmd.Args, cmd.Path = append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, cmd.Args...), "/bin/sh" // to wait for the log
	p := start(t, cmd)
	_, err := io.WriteString(p.stdin, twoItems)
	check(t, err)
	check(t, p.stdin.Close())
	result{stdout: p.line()}.want(t, 0, "Redis has just started")
	check(t, p.Process.Signal(os.Interrupt))
	p.finish().want(t, exitFailed, "nothing was loaded: interrupted")
}

func TestStockMistakesGetOneLineInTheCommandsTerms(t *testing.T) {
	t.Parallel()
	s := newStall(t, true)
	db, typo, other := s.db, s.db+"x", filepath.Join(t.TempDir(), "other.db")
	s.db = ""
	s.load("item,quantity\ncup,1\n", "--db", other).want(t, 0)
	dead := "postgres://app:hunter2@127.0.0.1:" + redistest.ReservePort(t) + "/shop"
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"list --db " + typo, exitFailed, "there is no SQLite file"},
		{"reconcile --all --db sqlite:" + typo, exitFailed, "there is no SQLite file"},
		{"show mug --db sqlite://" + typo, exitFailed, "there is no SQLite file"},
		{"list --db app:hunter2@tcp(127.0.0.1)/shop", exitFailed, "neither a postgres:// or mysql:// URL"},
		{"list --db " + dead, exitFailed, "reach the database"},
		{"list --db " + db + " --table typo", exitFailed, `check --table, and that the tables exist; only "redlatch stock load"`},
		{"list --db " + db + " --table Bad", exitFailed, `--table is "Bad"`},
		{"load x.csv --db=", exitUsage, "--db is empty"},
		{"load x.csv --table shop", exitUsage, "--table needs a database"},
		{"load " + typo, exitFailed, "no such file"},
		{"restock mug 1 --id n1", exitFailed, `item "mug" records its sales in a database; give --db`},
		{"reconcile mug --db " + other, exitFailed, "not in this database"},
		{"restock mug 1", exitUsage, "give --id"},
		{"restock mug 0 --id n1", exitUsage, "UNITS is 0"},
		{"restock mug 1.000 --id n1", exitUsage, "ambiguous"},
		{"reconcile mug", exitUsage, "give --db"},
		{"reconcile --db " + db, exitUsage, "items or --all"},
		{"reconcile mug --all --db " + db, exitUsage, "items or --all"},
		{"resume mug", exitUsage, "give --sold"},
		{"resume mug --sold 0", exitFailed, "reconcile --repair"},
		{"resume mug --sold 0 --db " + db, exitFailed, "reconcile --repair"},
		{"show ", exitUsage, "is empty"},
	} {
		r := s.run(strings.Split(c.args, " ")...)
		r.want(t, c.code, c.want)
		if r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || regexp.MustCompile(`hunter|Config\.|[Ss]helf|sqlstore`).MatchString(r.stderr) {
			t.Errorf("%s: want one line on stderr, with no password and none of the library's names, got %+v", c.args, r)
		}
	}
	if _, err := os.Stat(typo); err == nil {
		t.Error("a mistyped path made a database")
	}
}
