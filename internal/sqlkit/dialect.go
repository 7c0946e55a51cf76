// Package sqlkit has what the packages that keep tables in a user's database share: telling the databases apart,
// rendering statements, transactions, and versioned schemas. It imports no driver.
package sqlkit

import (
	"context"
	"database/sql"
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

// Package is the name of the public package on whose behalf this one works. It begins every error.
type Package string

func (p Package) useDialect() string {
	return fmt.Sprintf("use %[1]s.SQLite, %[1]s.PostgreSQL or %[1]s.MySQL", p)
}

// tableName admits what means the same quoted and unquoted.
var tableName = regexp.MustCompile(`^([a-z_][a-z0-9_]*\.)?[a-z_][a-z0-9_]*$`)

// longestName is PostgreSQL's limit. It cuts longer names short without a word.
const longestName = 63

// CheckConfig refuses an unknown dialect, and a table name that is unsafe or has no room for the longest suffix.
func (p Package) CheckConfig(dialect Dialect, table, suffix string) error {
	room := longestName - len(suffix)
	schema, name, _ := strings.Cut(table, ".")
	switch {
	case dialect != "" && dialect != SQLite && dialect != PostgreSQL && dialect != MySQL:
		return fmt.Errorf("%s: Config.Dialect is %q; %s", p, dialect, p.useDialect())
	case !tableName.MatchString(table) || max(len(schema), len(name)) > room:
		return fmt.Errorf("%s: Config.Table is %q; use name or schema.name, each of up to %d lower-case letters, digits and underscores, not starting with a digit",
			p, table, room)
	}
	return nil
}

// NeedDialect refuses to give out a schema for no dialect in particular.
func (p Package) NeedDialect(dialect Dialect) error {
	if dialect == "" {
		return fmt.Errorf("%s: Schema needs Config.Dialect; %s", p, p.useDialect())
	}
	return nil
}

// Reach makes sure that db answers, and returns its dialect: the given one, or else what the database says.
func (p Package) Reach(ctx context.Context, db *sql.DB, dialect Dialect) (Dialect, error) {
	if db == nil {
		return "", fmt.Errorf("%s: the database is nil", p)
	}
	// The first connection is when pgx parses its connection string. If it cannot, it quotes the string, and hides only
	// the passwords that it recognizes.
	switch err := db.PingContext(ctx); {
	case err != nil && strings.Contains(err.Error(), "cannot parse `"):
		return "", fmt.Errorf("%s: the driver cannot parse the connection string; db.Ping gives the details, which may include the password", p)
	case err != nil:
		return "", fmt.Errorf("%s: reach the database: %w", p, err)
	case dialect != "":
		return dialect, nil
	}
	return p.detect(ctx, db)
}

// detect asks the database, since the driver's type says nothing once it is wrapped for tracing.
func (p Package) detect(ctx context.Context, db *sql.DB) (Dialect, error) {
	var version string
	err := db.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	switch {
	case err != nil && strings.Contains(err.Error(), "no such function"):
		return SQLite, nil
	case err != nil:
		return "", fmt.Errorf("%s: ask for the kind of database: %w", p, err)
	case strings.HasPrefix(version, "PostgreSQL"):
		return PostgreSQL, nil
	case strings.IndexAny(version, "123456789") == 0:
		return MySQL, nil
	}
	return "", fmt.Errorf("%s: the database calls itself %q; if it is compatible, %s as Config.Dialect", p, version, p.useDialect())
}

// Quote quotes a table's name that has passed CheckConfig.
func (d Dialect) Quote(table string) string {
	quote := `"`
	if d == MySQL {
		quote = "`"
	}
	return quote + strings.ReplaceAll(table, ".", quote+"."+quote) + quote
}

// placeholders turns each ? into what the dialect takes.
func (d Dialect) placeholders(statement string) string {
	if d != PostgreSQL {
		return statement
	}
	parts := strings.Split(statement, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return strings.Join(parts, "")
}

// List joins count copies of item. count is at least 1.
func List(item, separator string, count int) string {
	return item + strings.Repeat(separator+item, count-1)
}
