package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/redlatch/redlatch/cache"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

// Cache is what an outbox needs of a cache. Every *cache.Cache[V] is one.
type Cache interface {
	Name() string
	Invalidate(ctx context.Context, keys ...string) error
	InvalidateTags(ctx context.Context, tags ...string) error
	Clear(ctx context.Context) error
}

// Outbox records invalidations in a table and delivers them. It is safe for concurrent use. It borrows the database and
// the caches, and runs nothing in the background, so there is nothing to close.
type Outbox struct {
	table        *table
	caches       map[string]Cache // by name; never changed after Open
	pollInterval time.Duration
	logger       *slog.Logger
}

// Open returns an outbox for the given caches, and creates its tables if they are missing. Any number of instances may
// call it at once. It returns [ErrNewerSchema] if a later release has migrated the tables.
//
// Some instance must call [Outbox.Run], or what a crash leaves behind is never delivered.
func Open(ctx context.Context, db *sql.DB, config Config, caches ...Cache) (*Outbox, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	named, err := byName(caches)
	if err != nil {
		return nil, err
	}
	dialect, err := pkg.Reach(ctx, db, sqlkit.Dialect(config.Dialect))
	if err != nil {
		return nil, err
	}
	config.Dialect = Dialect(dialect)
	t := &table{Tables: tables(config), db: db, syntax: dialects[config.Dialect]}
	if err := t.Prepare(ctx, db, !config.SkipMigration); err != nil {
		return nil, err
	}
	if config.Dialect == SQLite {
		warnIfImpatient(ctx, db, config.Logger)
	}
	return &Outbox{table: t, caches: named, pollInterval: config.PollInterval, logger: config.Logger.With("table", t.Name)}, nil
}

func byName(caches []Cache) (map[string]Cache, error) {
	if len(caches) == 0 {
		return nil, errors.New("outbox: Open was given no cache; pass every cache that this process invalidates or relays to")
	}
	named := make(map[string]Cache, len(caches))
	for i, c := range caches {
		if isNil(c) {
			return nil, fmt.Errorf("outbox: caches[%d] is nil", i)
		}
		name := c.Name()
		switch {
		case name == "" || len(name) > cache.MaxNameLength:
			return nil, fmt.Errorf("outbox: the name of caches[%d] has %d bytes; use 1 to %d", i, len(name), cache.MaxNameLength)
		case named[name] != nil:
			return nil, fmt.Errorf("outbox: two caches are named %q; rows know a cache by its name alone", name)
		}
		named[name] = c
	}
	return named, nil
}

// isNil sees a nil pointer inside the interface too.
func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// warnIfImpatient speaks up because a relay may be the first second writer that a program on SQLite meets.
func warnIfImpatient(ctx context.Context, db *sql.DB, logger *slog.Logger) {
	var timeout int
	if err := db.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&timeout); err == nil && timeout == 0 && db.Stats().MaxOpenConnections != 1 {
		logger.Warn("outbox: SQLite has no busy timeout, so a statement that meets the relay's fails with SQLITE_BUSY; set busy_timeout, or use one connection")
	}
}
