package sqlstore

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

// row is one of a list that goes to the database in a single statement. Its columns are the ids and then the numbers.
// Each database gets a list in the form that costs it least. None is given an empty one.
type row struct {
	ids     []string
	numbers []int64
}

func (r row) width() int { return len(r.ids) + len(r.numbers) }

func columnName(i int) string { return "column" + strconv.Itoa(i+1) }

// appendColumn writes an id in hexadecimal between before and after, or a number in decimal, so nothing needs escaping.
func (r row) appendColumn(text []byte, i int, before, after string) []byte {
	if i >= len(r.ids) {
		return strconv.AppendInt(text, r.numbers[i-len(r.ids)], 10)
	}
	return append(hex.AppendEncode(append(text, before...), []byte(r.ids[i])), after...)
}

// boundValues is for SQLite. Its placeholders have no numbers, which the driver would look up one by one.
func boundValues(rows []row) (string, []any) {
	args := make([]any, 0, len(rows)*rows[0].width())
	for _, r := range rows {
		for _, id := range r.ids {
			args = append(args, id)
		}
		for _, number := range r.numbers {
			args = append(args, number)
		}
	}
	return "VALUES " + sqlkit.List("("+sqlkit.List("?", ",", rows[0].width())+")", ",", len(rows)), args
}

func boundTable(rows []row) (string, []any) {
	values, args := boundValues(rows)
	return "(" + values + ") AS k", args
}

// arrayTable is for PostgreSQL. With an array for each column, a statement is the same for any number of rows, so it is
// prepared once. The arrays go as text, which every driver can send.
func arrayTable(rows []row) (string, []any) {
	var arrays, names []string
	var args []any
	for i := range rows[0].width() {
		text := []byte{'{'}
		for _, r := range rows {
			text = append(r.appendColumn(text, i, `\\x`, ""), ',')
		}
		text[len(text)-1] = '}'
		array := "?::bigint[]"
		if i < len(rows[0].ids) {
			array = "?::bytea[]"
		}
		arrays, names, args = append(arrays, array), append(names, columnName(i)), append(args, string(text))
	}
	return "unnest(" + strings.Join(arrays, ", ") + ") AS k (" + strings.Join(names, ", ") + ")", args
}

func arrayValues(rows []row) (string, []any) {
	table, args := arrayTable(rows)
	return "SELECT * FROM " + table, args
}

// literals is for MySQL, where a statement with arguments takes a second round trip to prepare. It writes the rows
// with a separator between them, and names the columns of the first if asked to.
func literals(rows []row, separator string, named bool) string {
	var text []byte
	for n, r := range rows {
		if n > 0 {
			text = append(text, separator...)
		}
		for i := range r.width() {
			if i > 0 {
				text = append(text, ',')
			}
			text = r.appendColumn(text, i, "x'", "'")
			if named && n == 0 {
				text = append(text, " AS "+columnName(i)...)
			}
		}
	}
	return string(text)
}

func literalValues(rows []row) (string, []any) {
	return "VALUES (" + literals(rows, "),(", false) + ")", nil
}

func literalTable(rows []row) (string, []any) {
	return "(SELECT " + literals(rows, " UNION ALL SELECT ", true) + ") AS k", nil
}
