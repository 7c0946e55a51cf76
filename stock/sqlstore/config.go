package sqlstore

import (
	"cmp"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

const pkg sqlkit.Package = "sqlstore"

// DefaultTable is what an empty Config.Table stands for.
const DefaultTable = "redlatch_stock"

// Dialect is a kind of database.
type Dialect string

// MySQL stands for MariaDB too.
const (
	SQLite     = Dialect(sqlkit.SQLite)
	PostgreSQL = Dialect(sqlkit.PostgreSQL)
	MySQL      = Dialect(sqlkit.MySQL)
)

// Config configures a Store. The zero value is ready to use.
type Config struct {
	// Dialect is the kind of database. By default Open goes by the URL, and New asks the database.
	Dialect Dialect

	// Table begins the tables' names, which go on with _items, _sales, _buyers, _restocks and _version. It is name or
	// schema.name: up to 54 lower-case letters, digits and underscores each, not starting with a digit. Give each Redis
	// prefix its own. The default is "redlatch_stock".
	Table string

	// SkipMigration makes Open and New check the tables but never create them, for those who apply [Schema] themselves.
	SkipMigration bool
}

func (c Config) withDefaults() (Config, error) {
	c.Table = cmp.Or(c.Table, DefaultTable)
	return c, pkg.CheckConfig(sqlkit.Dialect(c.Dialect), c.Table, "_restocks")
}
