package outbox

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

// The values that a zero Config stands for.
const (
	DefaultTable        = "redlatch_outbox"
	DefaultPollInterval = time.Second
)

const (
	shortestPollInterval = time.Millisecond
	longestPollInterval  = time.Hour
)

// Config configures an Outbox. The zero value is ready to use.
type Config struct {
	// Dialect is the kind of database. By default Open asks the database.
	Dialect Dialect

	// Table is the table's name, or schema.name: up to 55 lower-case letters, digits and underscores each, not starting
	// with a digit. A second table, with "_version" appended, holds the version of the schema. Rows name their cache
	// but not its Redis, so give each Redis prefix a table of its own. The default is "redlatch_outbox".
	Table string

	// SkipMigration makes Open check the tables but never create them, for those who apply [Schema] themselves.
	SkipMigration bool

	// PollInterval is how often a relay looks for rows, from 1 ms to 1 h. After failures it waits up to eight times as
	// long. The default is 1 s.
	PollInterval time.Duration

	// Logger gets a warning while rows cannot be delivered. The default is slog.Default().
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	c.Table = cmp.Or(c.Table, DefaultTable)
	c.PollInterval = cmp.Or(c.PollInterval, DefaultPollInterval)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if err := pkg.CheckConfig(sqlkit.Dialect(c.Dialect), c.Table, sqlkit.VersionSuffix); err != nil {
		return c, err
	}
	if c.PollInterval < shortestPollInterval || c.PollInterval > longestPollInterval {
		return c, fmt.Errorf("outbox: Config.PollInterval is %v; use %v to %v", c.PollInterval, shortestPollInterval, longestPollInterval)
	}
	return c, nil
}
