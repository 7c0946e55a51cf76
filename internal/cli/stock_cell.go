package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"

	"github.com/redlatch/redlatch/stock"
)

const (
	months       = `(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)`
	orMarkAsText = `or if that is the id, write it as ="ID"`
)

var (
	// markedText is how an export keeps a spreadsheet from taking an id for a number.
	markedText = regexp.MustCompile(`^="([^"]+)"$`)
	// unseen matches what cannot be told from its absence on a screen, and the mark of a failed conversion. The joiners,
	// U+200C and U+200D, are left out because some scripts spell with them.
	unseen = regexp.MustCompile(`[\p{Cc}\x{AD}\x{200B}\x{200E}\x{200F}\x{2028}-\x{202E}\x{2060}-\x{206F}\x{FEFF}\x{FFFD}]`)

	scientific = regexp.MustCompile(`^\d([.,]\d+)?[Ee][+-]\d+$`)

	// mangled is what spreadsheets make of ids.
	mangled = []struct {
		pattern *regexp.Regexp
		into    string
	}{
		{scientific, "a rounded number"},
		{regexp.MustCompile(`^(\d{1,3}(,\d{3})+(\.0+)?|\d{3,}[.,]0{1,2})$`), "a formatted number"},
		{regexp.MustCompile(`^(\d\d?-` + months + `(-\d\d)?|` + months + `-\d\d|\d\d?/\d\d?/\d{4})$`), "a date"},
		{regexp.MustCompile(`^(#{3,}|#N/A|#NAME\?|#(REF|VALUE|NUM|NULL|SPILL|DIV/0)!)$`), "an error"},
		{regexp.MustCompile(`^'\d+$`), "text with a leading apostrophe"},
	}
)

// parseID returns an item's id, and whether the cell marks it as text that is meant as it stands.
func parseID(text string) (id string, marked bool, err error) {
	id = text
	if match := markedText.FindStringSubmatch(text); match != nil {
		id, marked = match[1], true
	}
	switch {
	case id == "":
		return "", false, errors.New("the item is empty; give its id, or delete the row if it holds totals or a note")
	case len(id) > stock.MaxIDLength:
		return "", false, fmt.Errorf("the item %.40q… has %d bytes; the most is %d", id, len(id), stock.MaxIDLength)
	case unseen.MatchString(id):
		return "", false, fmt.Errorf("the item %+q has an invisible or damaged character; type it again", id)
	case !marked && !norm.NFC.IsNormalString(id): // ids are compared by their bytes, so either guess may miss the shop's
		return "", false, fmt.Errorf("the item %+q looks like %+q but has other bytes, as when accents are stored apart; type it again, %s",
			id, norm.NFC.String(id), orMarkAsText)
	}
	for _, m := range mangled {
		if !marked && m.pattern.MatchString(id) {
			return "", false, fmt.Errorf("the item %q looks like an id that a spreadsheet has turned into %s; format the column as text and enter it again, %s",
				id, m.into, orMarkAsText)
		}
	}
	return id, marked, nil
}

var (
	// ambiguous is a thousand or more in some countries, and a fraction in others.
	ambiguous = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	// wholeNumber has digits, perhaps in groups, and perhaps a fraction of zeros. Its one group that matches is the whole part.
	wholeNumber = regexp.MustCompile(`^(?:(\d+)(?:[.,]0+)?` +
		`|([1-9]\d{0,2}(?:,\d{3})+)(?:\.0+)?` +
		`|([1-9]\d{0,2}(?:\.\d{3})+)(?:,0+)?` +
		`|([1-9]\d{0,2}(?:[\p{Zs}'’]\d{3})+)(?:[.,]0+)?)$`)
	notDigit = regexp.MustCompile(`\D`)
	// wordedNumber is a small number with words, as in "max. 2" or "1 per customer".
	wordedNumber = regexp.MustCompile(`^([^\d\s]{1,8} ?)?\d{1,3}([ \pL]\D*)?$`)
)

// couldBeLimit reports whether a cell says what somebody might write for a limit per buyer.
func couldBeLimit(text string) bool {
	text = width.Narrow.String(text)
	return wholeNumber.MatchString(text) || wordedNumber.MatchString(text)
}

// parseAmount reads a number of units, in any country's format that leaves no doubt. what begins its errors.
func parseAmount(what, text string) (int64, error) {
	text = width.Narrow.String(text)
	match := wholeNumber.FindStringSubmatch(text)
	switch {
	case text == "":
		return 0, fmt.Errorf("%s is empty; give a number, or delete the row", what)
	case ambiguous.MatchString(text):
		return 0, fmt.Errorf("%s %q is ambiguous, as %q may mark thousands or decimals; write digits only, such as %s",
			what, text, notDigit.FindString(text), notDigit.ReplaceAllString(text, ""))
	case scientific.MatchString(text):
		return 0, fmt.Errorf("%s %.40q may have been rounded by a spreadsheet; write all its digits", what, text)
	case match == nil:
		return 0, fmt.Errorf("%s %.40q is not a whole number of 0 or more; write digits only", what, text)
	}
	amount, err := strconv.ParseInt(notDigit.ReplaceAllString(strings.Join(match[1:], ""), ""), 10, 64)
	if err != nil || amount > stock.MaxQuantity {
		return 0, fmt.Errorf("%s %.40q is too large; the most is %d", what, text, stock.MaxQuantity)
	}
	return amount, nil
}
