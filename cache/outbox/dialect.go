package outbox

import (
	"github.com/redlatch/redlatch/internal/sqlkit"
)

// Dialect is a kind of database.
type Dialect string

// MySQL stands for MariaDB too.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgresql"
	MySQL      Dialect = "mysql"
)

const pkg sqlkit.Package = "outbox"

// syntax is all that differs between databases. Its statements have the blanks {table} and {now}.
type syntax struct {
	now    string // the server's time in Unix milliseconds
	create string
	remove func(ids int) string
}

var dialects = map[Dialect]*syntax{
	SQLite: {
		now: "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
		create: `CREATE TABLE IF NOT EXISTS {table} (
  id         TEXT NOT NULL PRIMARY KEY,
  cache_name BLOB NOT NULL,
  kind       TEXT NOT NULL,
  names      BLOB NOT NULL,
  created_ms INTEGER NOT NULL,
  UNIQUE (cache_name, id)
) STRICT`,
		remove: removeByList,
	},
	PostgreSQL: {
		now: "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS bigint)",
		create: `CREATE TABLE IF NOT EXISTS {table} (
  id         text COLLATE "C" PRIMARY KEY,
  cache_name bytea NOT NULL,
  kind       text NOT NULL,
  names      bytea NOT NULL,
  created_ms bigint NOT NULL,
  UNIQUE (cache_name, id)
)`,
		remove: removeByList,
	},
	MySQL: {
		now: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
		create: `CREATE TABLE IF NOT EXISTS {table} (
  id         VARBINARY(32) NOT NULL PRIMARY KEY,
  cache_name VARBINARY(256) NOT NULL,
  kind       VARBINARY(16) NOT NULL,
  names      BLOB NOT NULL,
  created_ms BIGINT NOT NULL,
  KEY (cache_name, id)
) ENGINE = InnoDB`,
		remove: removeByJoin,
	},
}

func removeByList(ids int) string {
	return "DELETE FROM {table} WHERE id IN (" + sqlkit.List("?", ", ", ids) + ")"
}

// removeByJoin makes MySQL look up each id. Given a list that covers much of the table it scans, even with FORCE INDEX,
// and a scanning DELETE waits at every row that a user has not committed yet.
func removeByJoin(ids int) string {
	return "DELETE {table} FROM (" + sqlkit.List("SELECT CAST(? AS BINARY) AS id", " UNION ALL ", ids) +
		") AS delivered STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {table}.id = delivered.id"
}
