package pointfile_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"penstock/pkg/pointfile"
)

// styled is a cell with a number format: a built-in one's number, or a code.
type styled struct{ value, format any }

type worksheet struct {
	name string
	rows [][]any
}

func workbook(t *testing.T, from1904 bool, sheets ...worksheet) string {
	t.Helper()
	file := excelize.NewFile()
	defer file.Close()
	err := errors.Join(file.SetSheetName("Sheet1", sheets[0].name), file.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &from1904}))
	for _, s := range sheets {
		_, sheetErr := file.NewSheet(s.name)
		err = errors.Join(err, sheetErr)
		for y, row := range s.rows {
			for x, value := range row {
				cell, style := fmt.Sprintf("%c%d", 'A'+x, y+1), &excelize.Style{}
				if v, ok := value.(styled); ok {
					value = v.value
					style.NumFmt, _ = v.format.(int)
					if code, ok := v.format.(string); ok {
						style.CustomNumFmt = &code
					}
				}
				if number, ok := value.(float64); ok { // which SetCellValue would cut to 15 digits
					err = errors.Join(err, file.SetCellDefault(s.name, cell, fmt.Sprint(number)))
				} else {
					err = errors.Join(err, file.SetCellValue(s.name, cell, value))
				}
				id, styleErr := file.NewStyle(style)
				err = errors.Join(err, styleErr, file.SetCellStyle(s.name, cell, cell, id))
			}
		}
	}
	content, writeErr := file.WriteToBuffer()
	if err := errors.Join(err, writeErr); err != nil {
		t.Fatal(err)
	}
	return content.String()
}

// march1 is 2020-03-01 as a spreadsheet's day number.
const march1 = 43891

func TestWorkbookCellsKeepWhatIsStored(t *testing.T) {
	for want, cell := range map[string]any{
		"0.30000000000000004":   styled{0.30000000000000004, "0.0"},
		"1234.5":                styled{1234.5, `#,##0 "days"`},
		"0.125":                 styled{0.125, 9}, // 13%
		"1.234":                 1.234,
		"9007199254740993":      int64(9007199254740993),
		"true":                  true,
		"false":                 styled{false, 22},
		`"a\u0009\"b\"\nc: d"`:  "a\t\"b\"\nc: d",
		"208.5":                 styled{208.5, "[h]:mm"},
		`"2020-03-01 12:00:00"`: styled{march1 + 0.5, 14},
	} {
		book := workbook(t, false, worksheet{"Data", [][]any{{"time", "a"}, {"2020-01-01", cell}}})
		expect(t, book, utc, "a 2020-01-01T00:00:00Z "+want+" 0")
	}
}

func TestWorkbookDates(t *testing.T) {
	const at = (8*3600 + 0.25) / 86400
	for name, c := range map[string]struct {
		from1904 bool
		rows     [][]any
	}{
		"shown as a day":       {false, [][]any{{"Time", "a"}, {styled{march1 + at, 14}, 1.5}}},
		"German format":        {false, [][]any{{"Time", "a"}, {styled{march1 + at, `[$-407]dd\.mm\.yyyy\ hh:mm;@`}, 1.5}}},
		"from 1904":            {true, [][]any{{"Time", "a"}, {styled{march1 - 1462 + at, 22}, 1.5}}},
		"date and time":        {false, [][]any{{"Date", "Time", "a"}, {styled{march1, 14}, styled{at, "[hh]:mm:ss"}, 1.5}}},
		"text":                 {false, [][]any{{"Time", "a"}, {"01.03.2020 08:00:00,25", "1,5"}}},
		"title and empty ones": {false, [][]any{{"Export; 1, 2"}, {}, {"", "a", "b"}, {}, {styled{march1 + at, 22}, 1.5}}},
		"indented":             {false, [][]any{{nil, nil, "Time", "a"}, {nil, nil, styled{march1 + at, 22}, 1.5}}},
	} {
		t.Run(name, func(t *testing.T) {
			book := workbook(t, c.from1904, worksheet{"Data", c.rows})
			expect(t, book, pointfile.Options{Zone: zone(t, "Europe/Berlin")}, "a 2020-03-01T07:00:00.250Z 1.5 0")
		})
	}
	expectError(t, workbook(t, false, worksheet{"Data", [][]any{{"Time", "a"}, {styled{march1, 14}, 1}}}), pointfile.Options{}, 2, "--timezone")
	expectError(t, workbook(t, false, worksheet{"Data", [][]any{{"Time", "a"}, {march1, 1}}}), utc, 2, "format the column as dates")
}

func TestSheets(t *testing.T) {
	about := worksheet{"About", [][]any{{"Line 3"}, {"Author", "Kim"}}}
	one := worksheet{"One", [][]any{{"time", "a"}, {"2020-01-01", 1}}}
	two := worksheet{"Two", [][]any{{"item", "time", "value"}, {"b", "2020-01-01", "x\ny"}, {}, {"a", "2020-01-02", 2}}}
	const a1, b, a2 = "a 2020-01-01T00:00:00Z 1 0", `b 2020-01-01T00:00:00Z "x\ny" 0`, "a 2020-01-02T00:00:00Z 2 0"
	only := func(names ...string) pointfile.Options { return pointfile.Options{Zone: time.UTC, Sheets: names} }

	expect(t, workbook(t, false, about, one, worksheet{"Empty", nil}), utc, a1)
	book := workbook(t, false, about, one, two)
	expect(t, book, only("two"), b, a2)
	expect(t, book, only("Two", "One"), b, a2, a1)
	expect(t, book, only(pointfile.AllSheets), a1, b, a2)
	expectError(t, book, only("About"), 1, `sheet "About", row 1: found no time column`)
	expectRefusal(t, book, utc, `the sheets "One", "Two" each have a table: pass --sheet`)
	expectRefusal(t, book, only("Three"), `only "About", "One", "Two"`)
	expectRefusal(t, "time,a\n", only("One"), "no workbook")
	two.rows = append(two.rows, []any{"a", "soon", 3})
	expectError(t, workbook(t, false, one, two), only(pointfile.AllSheets), 5, `sheet "Two", row 5: "soon" is not a time`)
}

func expectRefusal(t *testing.T, text string, options pointfile.Options, cause string) {
	t.Helper()
	if got, err := read(text, options); !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("got %q, %v\nwant %s", got, err, cause)
	}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestGzip(t *testing.T) {
	const want = "a 2020-01-01T00:00:00Z 12 0"
	packed := gzipped("\ufefftime,a\r\n2020-01-01,12")
	expect(t, packed, utc, want)
	expect(t, gzipped("time,a\n")+gzipped("2020-01-01,12\n"), utc, want)
	expect(t, gzipped(workbook(t, false, worksheet{"Data", [][]any{{"time", "a"}, {"2020-01-01", 12}}})), utc, want)
	for cut := 2; cut < len(packed); cut++ {
		expectRefusal(t, packed[:cut], utc, "damaged or cut short")
	}
}

func TestOtherContainersAreNamed(t *testing.T) {
	book := workbook(t, false, worksheet{"Data", nil})
	expectRefusal(t, book[:len(book)/2], utc, "not a whole .xlsx workbook")
	expectRefusal(t, "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", utc, "save it as plain .xlsx")
	expectRefusal(t, book, utc, "empty")
}

func TestLoadHasLimits(t *testing.T) {
	text := "time,a\n" + strings.Repeat("01/02/2020,1\n", 20_000) + "13/02/2020,1\n"
	loaded, err := pointfile.Load([]byte(gzipped(text)), utc, 20_001, len(text))
	if err != nil || loaded.Batch.Len() != 20_001 || loaded.Lines[20_000] != 20_002 || loaded.Batch.Times[0] != 1580515200e9 {
		t.Fatalf("got %v", err)
	}
	if _, err := pointfile.Load([]byte(`{"item":"a","value":[1,2,3,4,5,6]}`), utc, 1, 47); !errors.Is(err, pointfile.ErrTooLarge) {
		t.Errorf("an array of 48 bytes gave %v", err)
	}
	for _, limits := range [][2]int{{20_000, len(text)}, {20_001, len(text) - 1}} {
		if _, err := pointfile.Load([]byte(gzipped(text)), utc, limits[0], limits[1]); !errors.Is(err, pointfile.ErrTooLarge) {
			t.Errorf("the limits %v gave %v", limits, err)
		}
	}
}
