package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Dialect is a kind of database.
type Dialect string

// MySQL stands for MariaDB too.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgresql"
	MySQL      Dialect = "mysql"
)

const useDialect = "use outbox.SQLite, outbox.PostgreSQL or outbox.MySQL"

// tableName admits what means the same quoted and unquoted, and stays within PostgreSQL's 63 bytes with "_version".
var tableName = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,54}\.)?[a-z_][a-z0-9_]{0,54}$`)

// syntax is all that differs between databases. Its statements have the blanks that render fills in.
type syntax struct {
	quote    string
	numbered bool     // placeholders are $1, $2 and so on
	now      string   // the server's time in Unix milliseconds
	create   []string // harmless to repeat; the version comes last, so that it vouches for the rest
	remove   func(ids int) string

	// isolation is that of the outbox's own statements, whatever the server's default. Below READ COMMITTED a relay would
	// deliver a row before its commit. Above it, MySQL's gap locks would block users' inserts, and PostgreSQL's predicate
	// locks could abort them. SQLite gets no transaction at all, because BEGIN may be set to take the only write lock.
	isolation sql.IsolationLevel
}

var dialects = map[Dialect]*syntax{
	SQLite: {
		quote: `"`,
		now:   "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
		create: []string{
			`CREATE TABLE IF NOT EXISTS {table} (
  id         TEXT NOT NULL PRIMARY KEY,
  cache_name BLOB NOT NULL,
  kind       TEXT NOT NULL,
  names      BLOB NOT NULL,
  created_ms INTEGER NOT NULL,
  UNIQUE (cache_name, id)
) STRICT`,
			"CREATE TABLE IF NOT EXISTS {versions} (version INTEGER NOT NULL PRIMARY KEY) STRICT",
			"INSERT OR IGNORE INTO {versions} (version) VALUES (1)",
		},
		remove: removeByList,
	},
	PostgreSQL: {
		quote:    `"`,
		numbered: true,
		now:      "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS bigint)",
		create: []string{
			`CREATE TABLE IF NOT EXISTS {table} (
  id         text COLLATE "C" PRIMARY KEY,
  cache_name bytea NOT NULL,
  kind       text NOT NULL,
  names      bytea NOT NULL,
  created_ms bigint NOT NULL,
  UNIQUE (cache_name, id)
)`,
			"CREATE TABLE IF NOT EXISTS {versions} (version integer PRIMARY KEY)",
			"INSERT INTO {versions} (version) VALUES (1) ON CONFLICT DO NOTHING",
		},
		remove:    removeByList,
		isolation: sql.LevelReadCommitted,
	},
	MySQL: {
		quote: "`",
		now:   "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
		create: []string{
			`CREATE TABLE IF NOT EXISTS {table} (
  id         VARBINARY(32) NOT NULL PRIMARY KEY,
  cache_name VARBINARY(256) NOT NULL,
  kind       VARBINARY(16) NOT NULL,
  names      BLOB NOT NULL,
  created_ms BIGINT NOT NULL,
  KEY (cache_name, id)
) ENGINE = InnoDB`,
			"CREATE TABLE IF NOT EXISTS {versions} (version INT NOT NULL PRIMARY KEY) ENGINE = InnoDB",
			"INSERT IGNORE INTO {versions} (version) VALUES (1)",
		},
		remove:    removeByJoin,
		isolation: sql.LevelReadCommitted,
	},
}

func removeByList(ids int) string {
	return "DELETE FROM {table} WHERE id IN (" + list("?", ", ", ids) + ")"
}

// removeByJoin makes MySQL look up each id. Given a list that covers much of the table it scans, even with FORCE INDEX,
// and a scanning DELETE waits at every row that a user has not committed yet.
func removeByJoin(ids int) string {
	return "DELETE {table} FROM (" + list("SELECT CAST(? AS BINARY) AS id", " UNION ALL ", ids) +
		") AS delivered STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {table}.id = delivered.id"
}

func list(item, separator string, count int) string {
	return item + strings.Repeat(separator+item, count-1)
}

// render fills in {table}, {versions} and {now}, and adapts the placeholders. table must match tableName.
func (s *syntax) render(statement, table string) string {
	quoted := func(name string) string {
		return s.quote + strings.ReplaceAll(name, ".", s.quote+"."+s.quote) + s.quote
	}
	statement = strings.ReplaceAll(statement, "{table}", quoted(table))
	statement = strings.ReplaceAll(statement, "{versions}", quoted(table+"_version"))
	statement = strings.ReplaceAll(statement, "{now}", s.now)
	if !s.numbered {
		return statement
	}
	parts := strings.Split(statement, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return strings.Join(parts, "")
}

// detect asks the database, since the driver's type says nothing once it is wrapped for tracing.
func detect(ctx context.Context, db *sql.DB) (Dialect, error) {
	var version string
	err := db.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	switch {
	case err != nil && strings.Contains(err.Error(), "no such function"):
		return SQLite, nil
	case err != nil:
		return "", fmt.Errorf("outbox: ask for the kind of database: %w", err)
	case strings.HasPrefix(version, "PostgreSQL"):
		return PostgreSQL, nil
	case strings.IndexAny(version, "123456789") == 0:
		return MySQL, nil
	}
	return "", fmt.Errorf("outbox: the database calls itself %q; if it is compatible, %s as Config.Dialect", version, useDialect)
}

// reach makes the first connection, which is when pgx parses its connection string. If it cannot, it quotes the string,
// and hides only the passwords that it recognizes.
func reach(ctx context.Context, db *sql.DB) error {
	switch err := db.PingContext(ctx); {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "cannot parse `"):
		return errors.New("outbox: the driver cannot parse the connection string; db.Ping gives the details, which may include the password")
	default:
		return fmt.Errorf("outbox: reach the database: %w", err)
	}
}
