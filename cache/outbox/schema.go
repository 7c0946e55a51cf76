package outbox

import (
	"strings"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

const schemaVersion = 1

// Schema returns the statements that create the tables, in order and without semicolons, for those who run their own
// migrations. They are harmless to repeat. Config.Dialect must be set.
func Schema(config Config) ([]string, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	if err := pkg.NeedDialect(sqlkit.Dialect(config.Dialect)); err != nil {
		return nil, err
	}
	return tables(config).Statements(), nil
}

func tables(config Config) *sqlkit.Tables {
	dialect, syntax := sqlkit.Dialect(config.Dialect), dialects[config.Dialect]
	return &sqlkit.Tables{
		Package: pkg, Dialect: dialect, Name: config.Table, Version: schemaVersion, ErrNewer: ErrNewerSchema,
		Blanks: strings.NewReplacer("{table}", dialect.Quote(config.Table), "{now}", syntax.now),
		Tables: []sqlkit.Table{{Create: syntax.create, Probe: "SELECT id, cache_name, kind, names, created_ms FROM {table} WHERE 1 = 0"}},
	}
}
