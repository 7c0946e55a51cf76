package cli

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The header starts within headerLines lines, and is no longer than headerBytes.
const headerLines, headerBytes = 100, 64 << 10

// The columns' names, as columnKey gives them.
const itemColumn, quantityColumn, perBuyerColumn = "item", "quantity", "perbuyer"

// header is the row that names a file's columns.
type header struct {
	line                     int
	separator                rune
	names                    []string
	item, quantity, perBuyer int // places in names, or -1
}

var (
	separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n\pL\pN ])"?[,;\t ]*\n`)
	notInKey      = regexp.MustCompile(`[^\pL\pN]+`)
)

func columnKey(name string) string { return strings.ToLower(notInKey.ReplaceAllString(name, "")) }

func newHeader(line int, separator rune, names []string) header {
	place := func(key string) int {
		return slices.IndexFunc(names, func(name string) bool { return columnKey(name) == key })
	}
	return header{line, separator, names, place(itemColumn), place(quantityColumn), place(perBuyerColumn)}
}

// findHeader returns the first row that names both item and quantity, and the text from there on. The separator is the one
// that makes it so. Each line is tried afresh, since a title need not be well-formed.
func findHeader(text []byte) (header, []byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return header{}, nil, errors.New("the file is empty")
	}
	separators := ",;\t|"
	if declared := separatorLine.FindSubmatch(text); declared != nil {
		separators = string(declared[1]) + separators
	}
	var partial error
	for line, rest := 1, text; line <= headerLines && len(rest) > 0; line++ {
		first, after, _ := bytes.Cut(rest, []byte("\n"))
		for _, separator := range separators {
			names, err := newRowReader(rest[:min(len(rest), headerBytes)], separator).Read()
			if err != nil || len(first) == 0 { // the reader skips an empty line
				continue
			}
			h := newHeader(line, separator, names)
			if h.item >= 0 && h.quantity >= 0 {
				return h, rest, errors.Join(h.checkNames(), h.checkTitle(text[:len(text)-len(rest)]))
			}
			if partial == nil && max(h.item, h.quantity) >= 0 {
				partial = h.missing()
			}
		}
		rest = after
	}
	if partial != nil {
		return header{}, nil, partial
	}
	return header{}, nil, fmt.Errorf(`no header is in the first %d lines; put a row above the items that names the columns "item" and "quantity"`, headerLines)
}

func (h header) missing() error {
	name := itemColumn
	if h.item >= 0 {
		name = quantityColumn
	}
	return atLine(h.line, fmt.Errorf("no column is named %q; the header has %.40q", name, h.names[:min(len(h.names), 10)]))
}

// ignored returns the names of the other columns.
func (h header) ignored() []string {
	names := []string{}
	for i := range h.names {
		if name := cellAt(h.names, i); name != "" && i != h.item && i != h.quantity && i != h.perBuyer {
			names = append(names, name)
		}
	}
	return names
}

// doubtful returns the places of the columns that may be the limit per buyer under another name. A name cannot tell, since it
// may be in any language. ignore has the names of those that are not.
func (h header) doubtful(ignore []string) (places []int) {
	for i, name := range h.names {
		waived := slices.ContainsFunc(ignore, func(given string) bool { return columnKey(given) == columnKey(name) })
		if h.perBuyer < 0 && i != h.item && i != h.quantity && cellAt(h.names, i) != "" && !waived {
			places = append(places, i)
		}
	}
	return places
}

func (h header) checkNames() error {
	for _, name := range h.ignored() {
		if key := columnKey(name); key == itemColumn || key == quantityColumn || key == perBuyerColumn {
			return atLine(h.line, fmt.Errorf("the column %.40q comes twice; keep one", name))
		}
	}
	return nil
}

// checkTitle refuses an item above the header, where sorting a whole sheet can leave it.
func (h header) checkTitle(title []byte) error {
	number := 0
	for line := range bytes.Lines(title) {
		number++
		row, _ := newRowReader(line, h.separator).Read()
		id := cellAt(row, h.item)
		if _, err := parseAmount("", cellAt(row, h.quantity)); err == nil && id != "" && !strings.HasSuffix(id, ":") {
			return atLine(number, fmt.Errorf("%.40q looks like an item, but is above the header on line %d; move the row down, or delete it", id, h.line))
		}
	}
	return nil
}
