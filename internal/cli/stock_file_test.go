package cli

import (
	"encoding/csv"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/redlatch/redlatch/stock"
)

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	check(t, err)
	return encoded
}

func TestEveryExportGivesTheSameItems(t *testing.T) {
	t.Parallel()
	const plain = "item,quantity,per buyer\n007,1200,2\ncafé,0,\n"
	tabs := strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(plain)
	want := []stock.Item{{ID: "007", Quantity: 1200, PerBuyer: 2}, {ID: "café"}}
	for name, text := range map[string]string{
		"plain":            plain,
		"BOM":              "\ufeff" + plain,
		"Unicode text":     utf16(t, unicode.LittleEndian, tabs),
		"big-endian":       utf16(t, unicode.BigEndian, tabs),
		"old Mac":          strings.ReplaceAll(plain, "\n", "\r"),
		"semicolons":       "Item;Quantity;Per_Buyer\n007;1200,00;2\ncafé;0;0",
		"declared":         "sep=~\n" + strings.ReplaceAll(plain, ",", "~"),
		"title":            "Sale of 12\" records; spring,,\nRows:,2,\n\n,,\n" + plain + "\n,,\n",
		"empty columns":    strings.ReplaceAll(plain, "\n", ",,\n"),
		"order and extras": "PER-BUYER,Max speed,QUANTITY,Item\n2,\"fast,\nvery\",1200,007\n,,0,café\n",
		"row numbers":      ",item,quantity,perBuyer\n0,007,1200.0,2.0\n1,café,0,\n",
		"wrapped heading":  "item,quantity,\"Per\nBuyer\"\n007,1200,2\ncafé,0\n",
		"typed":            "item , quantity, per buyer\n 007 , \"1 200\", 2\ncafé\u00a0, 0\n",
		"marked as text":   strings.Replace(plain, "007", `"=""007"""`, 1),
	} {
		if file, err := readStockFile(strings.NewReader(text)); err != nil || !reflect.DeepEqual(file.items, want) {
			t.Errorf("%s: got %+v, %v", name, file, err)
		}
	}
}

func TestABadFileNamesTheLineAndTheCause(t *testing.T) {
	t.Parallel()
	const top = "Title\n\nitem,quantity,per buyer,note\na,1,,\"two\nlines\"\n" // the next is line 6
	for text, want := range map[string]string{
		"":                                    "the file is empty",
		"a,1\n":                               "no header is in the first 100 lines",
		"item,qty\na,1\n":                     `line 1: no column is named "quantity"; the header has ["item" "qty"]`,
		"\nsku;quantity\na;1\n":               `line 2: no column is named "item"`,
		"item,quantity\n,\n":                  "line 1: no item follows",
		"item,quantity,Quantity\na,1,2\n":     `line 1: the column "Quantity" comes twice`,
		"item,quantity\na,1,2\n":              `line 2: "2" is in column 3, which has no name`,
		"a,1\nitem,quantity\nz,2\n":           `line 1: "a" looks like an item, but is above the header on line 2`,
		"i\x00t\x00e\x00m\x00":                "line 1: this is not UTF-8",
		top + "caf\xe9,1\n":                   "line 6: this is not UTF-8",
		top + "b,1.000\n":                     `line 6: the quantity "1.000" is ambiguous`,
		top + "b,1,\"1,000\"\n":               `line 6: the limit per buyer "1,000" is ambiguous`,
		top + "b,1,000\n":                     "line 6: 1,000 may be one number or two cells",
		top + "b,1,500,2,\n":                  "line 6: 1,500 may be one number or two cells",
		top + "b,1,none\n":                    `line 6: the limit per buyer "none" is not a whole number`,
		top + "b,1E+06\n":                     `line 6: the quantity "1E+06" may have been rounded`,
		top + "b\n":                           "line 6: the quantity is empty",
		top + ",1\n":                          "line 6: the item is empty",
		top + " a,1\n":                        `line 6: item "a" is also on line 4`,
		top + "Grand Total:,7\n":              `line 6: "Grand Total:" looks like a row of totals`,
		top + "b,2\nTotal (2 items),3\n":      `line 7: "Total (2 items)" looks like a row of totals`,
		top + "b,2\nc,4\nИтого,7\n,\n":        `line 8: "Итого" looks like a row of totals`,
		top + "1.23E+11,1\n":                  "line 6: the item \"1.23E+11\" looks like an id that a spreadsheet has turned into a rounded number",
		top + "1001.0,1\n":                    "into a formatted number",
		top + "2-Mar,1\n":                     "into a date",
		top + "#REF!,1\n":                     "into an error",
		top + "'007,1\n":                      "leading apostrophe",
		top + "b\u200b,1\n":                   `line 6: the item "b\u200b" has an invisible`,
		top + "\x1b[2J,1\n":                   `line 6: the item "\x1b[2J" has an invisible`,
		top + "cafe\u0301,1\n":                `line 6: the item "cafe\u0301" looks like "caf\u00e9"`,
		top + "b,1,,\"open\nc,1\n":            `line 6: a " is out of place or never closed`,
		top + "b,x\nc,1\nd,y\n":               "(other bad lines: 8)",
		top + strings.Repeat("b,x\n", 50):     "15, 16, …)",
		top + strings.Repeat("b", 257) + ",1": "has 257 bytes",
	} {
		if _, err := readStockFile(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestALimitUnderAnotherNameIsNotTakenForNone(t *testing.T) {
	t.Parallel()
	for cell, refused := range map[string]bool{
		"2": true, "2,0": true, "２": true, "1000": true, "2 Stück": true, "max. 2": true, "1 per customer": true, "限购2件": true,
		"": false, "4,95": false, "blue": false, "2030-01-31": false, "Blue mug of 12 oz": false,
	} {
		text := "item;pro $(Kunde);quantity\na;;1\nb;" + cell + ";2\nc;;4\n"
		_, err := readStockFile(strings.NewReader(text), "price")
		if (err != nil) != refused || refused && !strings.HasSuffix(err.Error(), "give --ignore pro_Kunde_") {
			t.Errorf("%s: got %v", cell, err)
		}
		_, err = readStockFile(strings.NewReader(text), "pro_kunde_")
		check(t, err)
		_, err = readStockFile(strings.NewReader(strings.Replace(text, "quantity", "quantity;per buyer", 1)))
		check(t, err)
	}
}

func TestOnlyTheLastOfSeveralRowsIsTakenForTheirSum(t *testing.T) {
	t.Parallel()
	for _, rows := range []string{"a,50\nb,0\nc,50\nd,100", "a,1\nb,2\nc,3\nd,6\ne,1", "a,1\nb,2\nc,3\n" + `"=""d""",6`} {
		_, err := readStockFile(strings.NewReader("item,quantity\n" + rows))
		check(t, err)
	}
}

func TestIDsThatOnlyResembleMistakesAreKept(t *testing.T) {
	t.Parallel()
	for cell, want := range map[string]string{
		"Total Recall": "Total Recall", "1E5": "1E5", "MAR-01": "MAR-01", "1.10": "1.10",
		`"=""Total"""`: "Total", `"=""2-Mar"""`: "2-Mar", "\"=\"\"e\u0301\"\"\"": "e\u0301",
	} {
		if file, err := readStockFile(strings.NewReader("item,quantity\na,1\n" + cell + ",2\n")); err != nil || file.items[1].ID != want {
			t.Errorf("%s: got %+v, %v", cell, file, err)
		}
	}
}

func TestAmountsAreExactOrRefused(t *testing.T) {
	t.Parallel()
	const refused = -1
	for text, want := range map[string]int64{
		"010": 10, "12.00": 12, "1,000,000": 1e6, "1.000.000": 1e6, "1.000,00": 1000, "1,000.0": 1000, "1'000": 1000, "1\u202f000": 1000,
		"１２": 12, "1000000000000000": 1e15, "1000000000000001": refused, "99999999999999999999": refused,
		"1.000": refused, "12,500": refused, "1.5": refused, "1,00,0": refused, "1,000,00": refused, "1,000.500": refused,
		"-1": refused, "0x10": refused, "1 2": refused,
	} {
		if got, err := parseAmount("it", text); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}

func TestWhatACSVWriterWritesIsReadBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator")
		order := rapid.Permutation([]int{0, 1, 2, 3}).Draw(t, "columns")
		write := func(cells ...string) {
			_ = w.Write([]string{cells[order[0]], cells[order[1]], cells[order[2]], cells[order[3]]})
		}
		write("item", "quantity", "per buyer", "note")
		var want []stock.Item
		for _, id := range rapid.SliceOfNDistinct(rapid.StringMatching(`x[a-c0-9,;"| é订]{0,8}x`), 1, 9, rapid.ID).Draw(t, "ids") {
			item := stock.Item{ID: id, Quantity: rapid.Int64Range(0, stock.MaxQuantity).Draw(t, "quantity"), PerBuyer: rapid.Int64Range(0, 999).Draw(t, "limit")}
			write(id, fmt.Sprint(item.Quantity), fmt.Sprint(item.PerBuyer), rapid.StringMatching(`[a1,;"\t\n ]{0,6}`).Draw(t, "note"))
			want = append(want, item)
		}
		w.Flush()
		if file, err := readStockFile(strings.NewReader(text.String())); err != nil || !reflect.DeepEqual(file.items, want) {
			t.Fatalf("%q gave %+v, %v", text.String(), file, err)
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	t.Parallel()
	full := &stockFile{header: newHeader(1, ',', []string{"item", "quantity"}), items: make([]stock.Item, maxFileItems-1), lines: map[string]int{}}
	if err := full.readRows([]byte("item,quantity\nlast,1\nextra,1\n")); err == nil || !strings.Contains(err.Error(), "line 3: the file has more than") {
		t.Errorf("got %v", err)
	}
	if _, err := readStockFile(endless{}); err == nil || !strings.Contains(err.Error(), "larger than 64") {
		t.Errorf("got %v", err)
	}
}
