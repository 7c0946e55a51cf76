package cli

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/redlatch/redlatch/stock"
)

const (
	maxFileBytes, maxFileItems = 64 << 20, 250_000
	// namedFaults is how many bad lines an error names after the first.
	namedFaults = 10
	// A last row that adds up fewestSummed quantities or more is one of totals, whatever its language. Two may do so by chance.
	fewestSummed = 3
)

// stockFile is the items of a spreadsheet's export.
type stockFile struct {
	header
	items []stock.Item
	lines map[string]int // of each id
	// A row of totals is known by the sum of the quantities above it, of which stocked are not 0.
	sum     int64
	stocked int
	totals  string // the last item's id, if its quantity is such a sum
	// limitLike has the places of the doubtful columns, and is true for those with a cell that could be a limit.
	limitLike map[int]bool
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// readStockFile returns every item of a file, or an error. Where a cell can be read in two ways, it never guesses.
// ignore names columns that are known not to be the limit per buyer.
func readStockFile(r io.Reader, ignore ...string) (*stockFile, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	h, body, err := findHeader(text)
	if err != nil {
		return nil, err
	}
	f := &stockFile{header: h, lines: map[string]int{}, limitLike: map[int]bool{}}
	for _, place := range h.doubtful(ignore) {
		f.limitLike[place] = false
	}
	if err := f.readRows(body); err != nil {
		return nil, err
	}
	if len(f.items) == 0 {
		return nil, atLine(h.line, errors.New("no item follows the header"))
	}
	if f.totals != "" {
		return nil, atLine(f.lines[f.totals], totalsError(f.totals))
	}
	return f, f.checkLimitLike()
}

// checkLimitLike refuses to put items on sale with no limit if the file may have one, as no load can add it later.
func (f *stockFile) checkLimitLike() error {
	var flags []string
	for place := range f.names {
		if f.limitLike[place] {
			// It will be pasted into a shell, and punctuation has no bearing on a name.
			flags = append(flags, "--ignore "+notInKey.ReplaceAllString(cellAt(f.names, place), "_"))
		}
	}
	if len(flags) == 0 {
		return nil
	}
	return atLine(f.line, fmt.Errorf(`no column is named "per buyer", but another has numbers; if it is the limit per buyer, rename it, and if not, give %s`,
		strings.Join(flags[:min(len(flags), namedFaults)], " ")))
}

// readText returns UTF-8 with LF at the ends of lines.
func readText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than %s; split it, or delete the columns that are not needed", size(maxFileBytes))
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, err
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, atLine(number, errors.New(`this is not UTF-8 text, or has a NUL; save the sheet as "CSV UTF-8" or "Unicode Text"`))
		}
	}
	return data, nil
}

// newRowReader is strict about quotes: one that is never closed would otherwise swallow the rows after it.
func newRowReader(text []byte, separator rune) *csv.Reader {
	rows := csv.NewReader(bytes.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

// readRows reads body, which starts with the header.
func (f *stockFile) readRows(body []byte) error {
	rows := newRowReader(body, f.separator)
	rows.ReuseRecord = true
	_, _ = rows.Read() // findHeader has read the same
	var faults badLines
	for len(faults.others) <= namedFaults {
		row, err := rows.Read()
		if err != nil {
			if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
				faults.add(f.line-1+malformed.StartLine, errors.New(`a " is out of place or never closed; put the whole cell in quotes, and double each " within it`))
			}
			break
		}
		line, _ := rows.FieldPos(0)
		line += f.line - 1
		if err := f.addRow(line, row); err != nil {
			faults.add(line, err)
		}
		if len(f.items) > maxFileItems {
			return atLine(line, fmt.Errorf("the file has more than %d items; split it", maxFileItems))
		}
	}
	return faults.err()
}

func (f *stockFile) addRow(line int, row []string) error {
	if strings.TrimSpace(strings.Join(row, "")) == "" {
		return nil
	}
	if err := f.checkShape(row); err != nil {
		return err
	}
	id, marked, err := parseID(cellAt(row, f.item))
	if err != nil {
		return err
	}
	item := stock.Item{ID: id}
	item.Quantity, err = parseAmount("the quantity", cellAt(row, f.quantity))
	isSum := !marked && item.Quantity == f.sum && f.sum > 0
	if !marked && totalsLabel.MatchString(id) || isSum && totalsWord.MatchString(id) {
		return totalsError(id)
	}
	if err != nil {
		return err
	}
	if limit := cellAt(row, f.perBuyer); limit != "" {
		if item.PerBuyer, err = parseAmount("the limit per buyer", limit); err != nil {
			return err
		}
	}
	if first, seen := f.lines[id]; seen {
		return fmt.Errorf("item %q is also on line %d; keep one row for it", id, first)
	}
	f.items, f.lines[id], f.sum = append(f.items, item), line, min(f.sum+item.Quantity, stock.MaxQuantity+1)
	f.totals = either(isSum && f.stocked >= fewestSummed, id, "")
	f.stocked += either(item.Quantity > 0, 1, 0)
	for place, found := range f.limitLike {
		f.limitLike[place] = found || couldBeLimit(cellAt(row, place))
	}
	return nil
}

func totalsError(id string) error {
	return fmt.Errorf("%q looks like a row of totals; delete the row, %s", id, orMarkAsText)
}

var (
	totalsLabel = regexp.MustCompile(`(?i)^(((grand|sub)[ -]?)?totals?|sum|summe|gesamt|合计|总计|合計) ?:?$`)
	totalsWord  = regexp.MustCompile(`(?i)\b((sub)?totals?|sum)\b`)
	// splitNumber matches a number that its own comma has split over two cells.
	splitNumber = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)
)

// checkShape refuses a row whose cells may have slipped into other columns.
func (h header) checkShape(row []string) error {
	next := cellAt(row, h.quantity+1)
	if h.separator == ',' && (len(row) > len(h.names) || h.perBuyer == h.quantity+1 && strings.HasPrefix(next, "0")) {
		if both := cellAt(row, h.quantity) + "," + next; splitNumber.MatchString(both) {
			return fmt.Errorf("%s may be one number or two cells; write the quantity without a separator, and no more cells than the header has", both)
		}
	}
	// Columns before the table may be nameless, as one of row numbers often is.
	for i := min(h.item, h.quantity); i < len(row); i++ {
		if text := cellAt(row, i); text != "" && cellAt(h.names, i) == "" {
			return fmt.Errorf("%.40q is in column %d, which has no name on line %d; name the column, or delete the cell", text, i+1, h.line)
		}
	}
	return nil
}

// cellAt returns "" for a column that the row, or the file, does not have.
func cellAt(row []string, column int) string {
	if column < 0 || column >= len(row) {
		return ""
	}
	return strings.TrimSpace(row[column])
}

// badLines is the first fault of a file, and the lines of the next ones.
type badLines struct {
	first  error
	others []string
}

func (b *badLines) add(line int, err error) {
	switch {
	case b.first == nil:
		b.first = atLine(line, err)
	case len(b.others) < namedFaults:
		b.others = append(b.others, strconv.Itoa(line))
	default:
		b.others = append(b.others, "…")
	}
}

func (b *badLines) err() error {
	if len(b.others) == 0 {
		return b.first
	}
	return fmt.Errorf("%w (other bad lines: %s)", b.first, strings.Join(b.others, ", "))
}
