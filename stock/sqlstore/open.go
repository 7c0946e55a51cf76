package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
)

// poolSize is small because a shelf commits in batches, and the writers of one item take turns anyway.
const poolSize = 8

// Open connects to a database, and returns a store that owns the connections, as [New] would for a borrowed one. The URL
// is one of:
//
//	postgres://user:password@host:port/database    (or postgresql://; parameters go to pgx)
//	mysql://user:password@host:port/database       (parameters go to go-sql-driver/mysql)
//	sqlite:PATH, or just PATH                      (the file is created if it is missing)
//
// SQLite is set to write-ahead logging, and to sync every commit to the disk. No error quotes a server's URL.
func Open(ctx context.Context, url string, config Config) (*Store, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	target, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if config.Dialect != "" && config.Dialect != target.dialect {
		return nil, fmt.Errorf("sqlstore: Config.Dialect is %q, but the URL is for %q", config.Dialect, target.dialect)
	}
	config.Dialect = target.dialect

	db := sql.OpenDB(target.connector)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	var store *Store
	if target.dialect == SQLite {
		err = useWAL(ctx, db, target.file)
	} else {
		db.SetConnMaxIdleTime(abandonedAfter / 2) // before MySQL takes it for abandoned
	}
	if err == nil {
		store, err = New(ctx, db, config)
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	store.owned = true
	return store, nil
}

// useWAL sets the mode, which the file keeps. Processes that race to set it are refused despite their busy timeouts.
func useWAL(ctx context.Context, db *sql.DB, file string) error {
	var mode string
	if err := outlastContention(ctx, func() error { return db.QueryRowContext(ctx, "PRAGMA journal_mode = wal").Scan(&mode) }); err != nil {
		return fmt.Errorf("sqlstore: open the SQLite file %q: %w", file, err)
	}
	if mode != "wal" {
		return fmt.Errorf("sqlstore: the SQLite file %q cannot use write-ahead logging; put it on a local disk", file)
	}
	return nil
}
