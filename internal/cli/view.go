package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"
)

// view is a result, which is also its own JSON form.
type view interface {
	// text returns lines with tabs between the columns.
	text() []string
}

// rawControl matches the control characters that encoding/json does not escape, though they can steer a terminal.
var rawControl = regexp.MustCompile(`[\x7f-\x9f]`)

func render(out io.Writer, v view, asJSON bool) error {
	if asJSON {
		data, err := json.MarshalIndent(v, "", "  ")
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(out, rawControl.ReplaceAllStringFunc(string(data), func(control string) string {
			return fmt.Sprintf(`\u%04x`, []rune(control)[0])
		}))
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(v.text(), "\n")+"\n"); err != nil {
		return err
	}
	return table.Flush()
}

var plainWord = regexp.MustCompile(`^[\pL\pN_][\pL\pN_:./@=+-]*$`)

// cell quotes users' text unless it is one plain word, so that it can neither steer a terminal nor shift a column.
func cell(text string) string {
	switch {
	case text == "":
		return "-"
	case plainWord.MatchString(text):
		return text
	}
	return strconv.Quote(text)
}

// exactBytes returns the bytes of a name that JSON cannot hold as text, and otherwise nil.
func exactBytes(name string) []byte {
	if utf8.ValidString(name) {
		return nil
	}
	return []byte(name)
}

// seconds is a duration that JSON shows in seconds.
type seconds float64

func toSeconds(d time.Duration) seconds { return seconds(d.Milliseconds()) / 1000 }

func (s seconds) String() string {
	return time.Duration(float64(s) * float64(time.Second)).Round(100 * time.Millisecond).String()
}

// size returns a number of bytes in the largest unit that leaves it at least 1.
func size(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if one := int64(1) << (30 - 10*i); bytes >= one {
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(one), unit)
		}
	}
	return fmt.Sprintf("%d B", bytes)
}

// toMoment returns a time in UTC, or nil for the zero time.
func toMoment(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

func momentCell(t *time.Time) string {
	if t == nil {
		return "-"
	}
	return t.Format(time.RFC3339)
}

// counted returns a number and its noun.
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
