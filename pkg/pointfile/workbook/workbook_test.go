package workbook_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"penstock/pkg/pointfile/workbook"
)

// pack makes a workbook of one sheet, whose style 1 is a date. Its parts have unusual names, and are not compressed.
func pack(rows string) []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for name, content := range map[string]string{
		"_rels/.rels":  `<Relationships><Relationship Id="a" Type="x/officeDocument" Target="/a/Book.xml"/></Relationships>`,
		`a\book.xml`:   `<x:workbook><x:sheets><x:sheet name="One" r:id="b"/><x:sheet name="Chart" r:id="e"/></x:sheets></x:workbook>`,
		"a/styles.xml": `<styleSheet><cellXfs><xf/><xf numFmtId="22"/></cellXfs></styleSheet>`,
		"a/texts.xml":  `<sst><si/><si><r><rPr><b/></rPr><t xml:space="preserve">a &amp; </t></r> <r><t>b</t></r><rPh><t>guide</t></rPh></si></sst>`,
		"one.xml":      `<?xml version="1.0"?><worksheet><sheetData>` + rows + `</sheetData></worksheet>`,
		"a/_rels/book.xml.rels": `<Relationships><Relationship Id="b" Type="x/worksheet" Target="../one.xml"/><Relationship Id="c" Type="x/styles" Target="styles.xml"/>
			<Relationship Id="d" Type="x/sharedStrings" Target="texts.xml"/><Relationship Id="e" Type="x/chartsheet" Target="chart.xml"/></Relationships>`,
	} {
		part, _ := w.CreateHeader(&zip.FileHeader{Name: name})
		_, _ = io.WriteString(part, content)
	}
	_ = w.Close()
	return packed.Bytes()
}

// read gives all rows of all sheets, and then any error.
func read(packed []byte) string {
	book, err := workbook.Open(bytes.NewReader(packed))
	if err != nil {
		return err.Error()
	}
	var all strings.Builder
	for _, name := range book.Sheets() {
		for next := book.Rows(name); ; {
			cells, err := next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return all.String() + err.Error()
			}
			all.WriteString(strings.Join(cells, "|") + ";")
		}
	}
	return all.String()
}

var sheets = map[string]string{
	`<row r="2"><c r="B2"><v>1.5</v></c><c r="C2" s="1"/><c r='E2' t='s'><v>1</v></c></row><row/>`:          ";|1.5|||a & b;;",
	`<x:row><x:c s="1"><x:v>43891.5</x:v></x:c><x:c t="b"><x:v>0</x:v></x:c></x:row>`:                       "2020-03-01 12:00:00|FALSE;",
	`<row><c t="d" s="1"><v>2020-03-01T08:00:00Z</v></c><c s="1"><v>-1</v></c><c s="9"><v>2</v></c></row>`:  "2020-03-01T08:00:00Z|-1|2;",
	`<row><c t="inlineStr"><is><t>a_x000D_<![CDATA[<b>]]>_x005F_x0041__xD83D__xDE00_</t></is></c></row>`:    "a\r<b>_x0041_😀;",
	`<row><c><f>1+1</f><v>2</v></c><c t="str"><f>""</f><v/></c><c t="e"><f>1/0</f><v>#DIV/0!</v></c></row>`: "2||#DIV/0!;",

	`<row><c><f>1+1</f><v/></c></row>`:     "column 1 has a formula with no saved result: open the file in a spreadsheet, and save it",
	`<row><c t="s"><v>2</v></c></row>`:     "column 1 refers to a text that the workbook lacks",
	`<row><c r="B1"/><c r="A1"/></row>`:    "the cell after column 2 is out of order",
	`<row><c r="ZZZZZZZZZZZZZZZ1"/></row>`: "the cell after column 0 is out of order",
	`<row r="1"/><row r="1"/>`:             `;a row has the number "1", which is out of order`,
	`<row r="2000000000"/>`:                `a row has the number "2000000000", which is out of order`,
	`<row><c><v>1`:                         "the XML ends before </v>",
	"<row><c><v>\xff</v></c></row>":        "a cell's text is not UTF-8",
}

func TestSheetsAsOtherProgramsWriteThem(t *testing.T) {
	for rows, want := range sheets {
		if got := read(pack(rows)); got != want {
			t.Errorf("%s\n got %q\nwant %q", rows, got, want)
		}
	}
}

func TestNothingOfADamagedOrOversizedSheetIsGiven(t *testing.T) {
	damaged := bytes.Replace(pack(`<row><c><v>1234</v></c></row>`), []byte("1234"), []byte("1235"), 1)
	if got := read(damaged); !strings.HasPrefix(got, `its part "/one.xml" is damaged`) {
		t.Errorf("got %q", got)
	}
	if got := read(pack(`<row><c><v>` + strings.Repeat("1", 17<<20) + `</v></c></row>`)); got != "a cell is longer than 16 MiB" {
		t.Errorf("got %.100q", got)
	}
}

func FuzzSheet(f *testing.F) {
	for rows := range sheets {
		f.Add(rows)
	}
	f.Fuzz(func(t *testing.T, rows string) {
		// A comment moves the edges of the scanner's buffer into the rows.
		padding := fmt.Sprintf("<!--%*s-->", 64<<10-60-len(rows)/2%1000, "")
		if plain, moved := read(pack(rows)), read(pack(padding+rows)); plain != moved {
			t.Errorf("got %.200q, and then %.200q", plain, moved)
		}
	})
}
