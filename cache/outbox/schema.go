package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

const (
	schemaVersion = 1

	// selectNothing names every column, so it fails on some other table of the same name.
	selectNothing = "SELECT id, cache_name, kind, names, created_ms FROM {table} WHERE 1 = 0"

	// Instances that start together can fail each other's statements: PostgreSQL's IF NOT EXISTS does not see a table
	// that is being created, and SQLite is busy. With these, the attempts take one to three seconds in all.
	migrationAttempts = 9
	migrationPause    = 40 * time.Millisecond
)

// Schema returns the statements that create the tables, in order and without semicolons, for those who run their own
// migrations. They are harmless to repeat. Config.Dialect must be set.
func Schema(config Config) ([]string, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	syntax := dialects[config.Dialect]
	if syntax == nil {
		return nil, errors.New("outbox: Schema needs Config.Dialect; " + useDialect)
	}
	statements := make([]string, len(syntax.create))
	for i, statement := range syntax.create {
		statements[i] = syntax.render(statement, config.Table)
	}
	return statements, nil
}

// migrate only reads if the tables are up to date, so it then needs no right to create them, and waits for no lock.
func (t *table) migrate(ctx context.Context) error {
	pause := backoff{first: migrationPause}
	for attempt := 1; ; attempt++ {
		err := t.check(ctx)
		if err != nil && !errors.Is(err, ErrNewerSchema) {
			err = t.create(ctx)
		}
		if err == nil || errors.Is(err, ErrNewerSchema) || attempt == migrationAttempts {
			return err
		}
		if !pause.wait(ctx) {
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

func (t *table) create(ctx context.Context) error {
	for _, statement := range t.syntax.create {
		if err := t.isolated(ctx, func(ctx context.Context, s session) error {
			if _, err := s.ExecContext(ctx, t.render(statement)); err != nil {
				return t.failed("create", err)
			}
			_, err := s.ExecContext(ctx, t.render(selectNothing)) // so that somebody else's table gets no version
			return t.failed("read", err)
		}); err != nil {
			return err
		}
	}
	return t.check(ctx)
}

func (t *table) check(ctx context.Context) error {
	_, err := query(ctx, t, func(*sql.Rows, *row) error { return nil }, selectNothing)
	return err
}

func (t *table) checkVersion(ctx context.Context, s session) error {
	var version int
	switch err := s.QueryRowContext(ctx, t.render("SELECT COALESCE(MAX(version), 0) FROM {versions}")).Scan(&version); {
	case err != nil:
		return t.failed("read the version of", err)
	case version > schemaVersion:
		return fmt.Errorf("%w: %s has version %d, and this release knows %d; upgrade Redlatch", ErrNewerSchema, t.name, version, schemaVersion)
	case version < schemaVersion:
		return fmt.Errorf("outbox: %s has version %d, and this release needs %d", t.name, version, schemaVersion)
	}
	return nil
}
