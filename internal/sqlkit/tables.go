package sqlkit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/backoff"
)

// VersionSuffix ends the name of the table that holds a schema's version.
const VersionSuffix = "_version"

const (
	// Instances that start together can fail each other's statements: PostgreSQL's IF NOT EXISTS does not see a table
	// that is being created, and SQLite is busy. With these, the attempts take one to three seconds in all.
	migrationAttempts = 9
	migrationPause    = 40 * time.Millisecond

	// Timeout keeps a dead connection from holding up short statements for good.
	Timeout = 30 * time.Second
)

// Tables is a package's versioned schema, under one name in one dialect.
type Tables struct {
	Package Package
	Dialect Dialect
	// Name is the user's Config.Table.
	Name string
	// Blanks fills in the names of the tables, and whatever else statements have in braces. {versions} needs no entry.
	Blanks *strings.Replacer
	Tables []Table

	Version int
	// ErrNewer is what a higher version is refused with.
	ErrNewer error
}

// Table is one table of a schema.
type Table struct {
	// Create is harmless to repeat.
	Create string
	// Probe selects every column and no row, so it fails on some other table of the same name.
	Probe string
}

// versionStatements create the table of versions, and add one to it.
var versionStatements = map[Dialect]struct{ create, add string }{
	SQLite: {
		"CREATE TABLE IF NOT EXISTS {versions} (version INTEGER NOT NULL PRIMARY KEY) STRICT",
		"INSERT OR IGNORE INTO {versions} (version) VALUES (%d)",
	},
	PostgreSQL: {
		"CREATE TABLE IF NOT EXISTS {versions} (version integer PRIMARY KEY)",
		"INSERT INTO {versions} (version) VALUES (%d) ON CONFLICT DO NOTHING",
	},
	MySQL: {
		"CREATE TABLE IF NOT EXISTS {versions} (version INT NOT NULL PRIMARY KEY) ENGINE = InnoDB",
		"INSERT IGNORE INTO {versions} (version) VALUES (%d)",
	},
}

// Render fills in a statement's blanks, and adapts its placeholders.
func (t *Tables) Render(statement string) string {
	statement = strings.ReplaceAll(t.Blanks.Replace(statement), "{versions}", t.Dialect.Quote(t.Name+VersionSuffix))
	return t.Dialect.placeholders(statement)
}

// Statements create the schema. The version comes last, so that it vouches for the rest.
func (t *Tables) Statements() (statements []string) {
	for _, table := range t.Tables {
		statements = append(statements, t.Render(table.Create))
	}
	version := versionStatements[t.Dialect]
	return append(statements, t.Render(version.create), t.Render(fmt.Sprintf(version.add, t.Version)))
}

// Prepare checks the tables, and if it may, creates those that are missing. Any number of processes may call it at once.
// It only reads if the tables are up to date, so it then needs no right to create them, and waits for no lock.
func (t *Tables) Prepare(ctx context.Context, db *sql.DB, mayCreate bool) error {
	prepare := t.check
	if mayCreate {
		prepare = t.migrate
	}
	err := prepare(ctx, db)
	if err == nil || errors.Is(err, t.ErrNewer) || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w; check Config.Table, and that the tables of %s.Schema exist or can be created", err, t.Package)
}

func (t *Tables) migrate(ctx context.Context, db *sql.DB) error {
	pause := backoff.Pause{First: migrationPause, Longest: 8 * migrationPause}
	for attempt := 1; ; attempt++ {
		err := t.check(ctx, db)
		if err != nil && !errors.Is(err, t.ErrNewer) {
			err = t.create(ctx, db)
		}
		if err == nil || errors.Is(err, t.ErrNewer) || attempt == migrationAttempts {
			return err
		}
		if !pause.Wait(ctx) {
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

func (t *Tables) create(ctx context.Context, db *sql.DB) error {
	for i, statement := range t.Statements() {
		if err := t.Briefly(ctx, db, func(ctx context.Context, s Session) error {
			if _, err := s.ExecContext(ctx, statement); err != nil || i >= len(t.Tables) {
				return t.Failed("create", err)
			}
			return t.probe(ctx, s, t.Tables[i]) // so that somebody else's table gets no version
		}); err != nil {
			return err
		}
	}
	return t.check(ctx, db)
}

func (t *Tables) check(ctx context.Context, db *sql.DB) error {
	return t.Briefly(ctx, db, func(ctx context.Context, s Session) error {
		if err := t.CheckVersion(ctx, s); err != nil {
			return err
		}
		return t.probe(ctx, s, t.Tables...)
	})
}

func (t *Tables) probe(ctx context.Context, s Session, tables ...Table) error {
	for _, table := range tables {
		if _, err := s.ExecContext(ctx, t.Render(table.Probe)); err != nil {
			return t.Failed("read", err)
		}
	}
	return nil
}

// Briefly is Isolated within Timeout.
func (t *Tables) Briefly(ctx context.Context, db Database, work func(context.Context, Session) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return t.Isolated(ctx, db, func(s Session) error { return work(ctx, s) })
}

// CheckVersion refuses any version but this release's. A newer release may migrate the tables at any time, and its rows
// may mean something else. The expressions in also are evaluated in the same round trip, for their effects.
func (t *Tables) CheckVersion(ctx context.Context, s Session, also ...string) error {
	var version int
	columns := append([]any{&version}, slices.Repeat([]any{new(sql.NullString)}, len(also))...)
	statement := "SELECT " + strings.Join(append([]string{"COALESCE(MAX(version), 0)"}, also...), ", ") + " FROM {versions}"
	switch err := s.QueryRowContext(ctx, t.Render(statement)).Scan(columns...); {
	case err != nil:
		return t.Failed("read the version of", err)
	case version > t.Version:
		return fmt.Errorf("%w: %s has version %d, and this release knows %d; upgrade Redlatch", t.ErrNewer, t.Name, version, t.Version)
	case version < t.Version:
		return fmt.Errorf("%s: %s has version %d, and this release needs %d", t.Package, t.Name, version, t.Version)
	}
	return nil
}
