package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/redlatch/redlatch/internal/sqlkit"
	"github.com/redlatch/redlatch/stock"
)

// Store is a [stock.Store] in a SQL database. It is safe for concurrent use, and any number of processes may share its
// tables. It runs nothing in the background.
type Store struct {
	db     *sql.DB
	owned  bool
	tables *sqlkit.Tables
	syntax *syntax
	// writer is held during a write to SQLite, so that this store's calls queue for its one lock instead of polling.
	writer chan struct{}
}

var _ stock.Store = (*Store)(nil)

// New returns a store in a database that the caller keeps and closes, and creates its tables if they are missing. Any
// number of processes may call it at once. It returns [ErrNewerSchema] if a later release has migrated the tables.
func New(ctx context.Context, db *sql.DB, config Config) (*Store, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, writer: make(chan struct{}, 1)}
	if err := outlastContention(ctx, func() error { return s.prepare(ctx, config) }); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, config Config) error {
	dialect, err := pkg.Reach(ctx, s.db, sqlkit.Dialect(config.Dialect))
	if err != nil {
		return err
	}
	s.tables, s.syntax = tables(dialect, config.Table), dialects[dialect]
	if dialect == sqlkit.SQLite {
		var encoding string
		if err := s.db.QueryRowContext(ctx, "PRAGMA encoding").Scan(&encoding); err != nil {
			return fmt.Errorf("sqlstore: read the SQLite file: %w", err)
		}
		if encoding != "UTF-8" {
			return fmt.Errorf("sqlstore: the SQLite file is in %s, which cannot hold every id; use one in UTF-8", encoding)
		}
	}
	return s.tables.Prepare(ctx, s.db, !config.SkipMigration)
}

// Close closes the connections that [Open] made. It does nothing to a database that was given to [New].
func (s *Store) Close() error {
	if !s.owned {
		return nil
	}
	return s.db.Close()
}
