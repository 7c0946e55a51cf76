package sqlstore

import (
	"strconv"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

// syntax is all that differs between databases.
type syntax struct {
	// blanks pairs each blank with its text. {id}, {number} and {time} are types, {options} ends a table's definition,
	// {now} is the time in UTC, {lock} makes a SELECT lock its rows, and {by key} makes it use the primary key.
	blanks []string
	// settings are expressions that set up a transaction.
	settings []string

	// These formats join a list of rows, k, to a table, t, by looking up each row in turn. A planner that is left to
	// choose goes by statistics, and those of a table that was empty a minute ago tell it to scan.
	lookup string // 1: the table, 2: the condition, 3: the columns, 4: {lock} or nothing
	update string // 1: the table, 2: the condition, 3: the assignments
	remove string // 1: the table, which loses the rows of the items in column1

	// upsert ends an INSERT. 1: the key, 2: the assignment if it exists, in which {new units} is the value that came.
	upsert string

	// maxRows is the most rows in one statement's list.
	maxRows int
	// values gives rows as the source of an INSERT, and table gives them as k, with column1, column2 and so on.
	values, table func([]row) (text string, args []any)
}

const (
	updateFrom = "UPDATE %[1]s AS t SET %[3]s FROM {rows} WHERE %[2]s"
	onConflict = " ON CONFLICT (%[1]s) DO UPDATE SET %[2]s"
)

var dialects = map[sqlkit.Dialect]*syntax{
	// Ids are TEXT, which holds any bytes and compares them exactly, because a BLOB equals no string in a user's query.
	sqlkit.SQLite: {
		blanks: []string{
			"{id}", "TEXT", "{number}", "INTEGER", "{time}", "TEXT", "{options}", " STRICT, WITHOUT ROWID",
			"{now}", "strftime('%Y-%m-%d %H:%M:%f', 'now')", "{lock}", "", "{by key}", "", "{new units}", "excluded.units",
		},
		lookup:  "SELECT %[3]s FROM {rows} CROSS JOIN %[1]s AS t ON %[2]s%[4]s",
		update:  updateFrom,
		remove:  "DELETE FROM %[1]s WHERE item_id IN (SELECT column1 FROM {rows})",
		upsert:  onConflict,
		maxRows: 500,
		values:  boundValues, table: boundTable,
	},
	sqlkit.PostgreSQL: {
		blanks: []string{
			"{id}", "bytea", "{number}", "bigint", "{time}", "timestamptz", "{options}", "",
			"{now}", "statement_timestamp()", "{lock}", " FOR UPDATE", "{by key}", "", "{new units}", "excluded.units",
		},
		settings: []string{
			"CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END",
			// A process that freezes, or is cut off, must not keep an item locked for good.
			"set_config('idle_in_transaction_session_timeout', '" + strconv.Itoa(int(abandonedAfter.Seconds())) + "s', true)",
			// Only the primary keys are left to the planner, and it keeps no plan from when a table was small. The cost that
			// it gives to what is turned off would start the compiler.
			"set_config('enable_seqscan', 'off', true)", "set_config('enable_bitmapscan', 'off', true)",
			"set_config('enable_hashjoin', 'off', true)", "set_config('enable_mergejoin', 'off', true)",
			"set_config('enable_sort', 'off', true)", "set_config('plan_cache_mode', 'force_custom_plan', true)",
			"set_config('jit', 'off', true)",
		},
		lookup:  "SELECT %[3]s FROM {rows}, LATERAL (SELECT * FROM %[1]s AS t WHERE %[2]s OFFSET 0%[4]s) AS t",
		update:  updateFrom,
		remove:  "DELETE FROM %[1]s WHERE item_id = ANY (ARRAY(SELECT column1 FROM {rows}))",
		upsert:  onConflict,
		maxRows: 10_000,
		values:  arrayValues, table: arrayTable,
	},
	sqlkit.MySQL: {
		blanks: []string{
			"{id}", "VARBINARY(256)", "{number}", "BIGINT", "{time}", "DATETIME(6)", "{options}", " ENGINE = InnoDB",
			"{now}", "UTC_TIMESTAMP(6)", "{lock}", " FOR UPDATE", "{by key}", " FORCE INDEX (PRIMARY)", "{new units}", "VALUES(units)",
		},
		lookup:  "SELECT %[3]s FROM {rows} STRAIGHT_JOIN %[1]s AS t{by key} ON %[2]s%[4]s",
		update:  "UPDATE {rows} STRAIGHT_JOIN %[1]s AS t{by key} ON %[2]s SET %[3]s",
		remove:  "DELETE %[1]s FROM {rows} STRAIGHT_JOIN %[1]s{by key} ON item_id = k.column1",
		upsert:  " ON DUPLICATE KEY UPDATE %[2]s",
		maxRows: 1000, // under 2 MB with the longest ids, and so within every default of max_allowed_packet
		values:  literalValues, table: literalTable,
	},
}
