package pointfile

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// AllSheets in Options.Sheets means every visible sheet that has a table. No sheet can have this name.
const AllSheets = "*"

const sheetSeparator = '\t'

// Workbook is an open file of one or more sheets.
type Workbook interface {
	Sheets() []string
	Visible(sheet string) bool
	// Rows gives a function for a sheet's next row, or io.EOF. Cells are spelled as in CSV, with a decimal point.
	Rows(sheet string) func() ([]string, error)
}

func openWorkbook(r io.Reader, o Options, hasTable func(*lines) bool) (*document, error) {
	book, err := o.OpenWorkbook(r)
	if err != nil {
		return nil, fmt.Errorf("this is not a whole .xlsx workbook (%w): unpack a zip archive, and save other spreadsheets as .xlsx or CSV", err)
	}
	d := &document{book: book}
	return d, d.choose(o.Sheets, hasTable)
}

// sheetRows writes each row of a sheet as one line of CSV.
type sheetRows func() ([]string, error)

func (sheetRows) ready() bool { return true }

func (rows sheetRows) next() (string, error) {
	cells, err := rows()
	var line strings.Builder
	line.Grow(16 * len(cells))
	for i, cell := range cells {
		if i > 0 {
			line.WriteByte(sheetSeparator)
		}
		if strings.ContainsAny(cell, "\t\r\n\"") {
			cell = `"` + strings.ReplaceAll(strings.ReplaceAll(cell, "\r\n", "\n"), `"`, `""`) + `"`
		}
		if line.WriteString(cell); line.Len() > maxLine {
			return "", errLongLine
		}
	}
	return line.String(), err
}

func (d *document) lines(sheet string) *lines {
	return &lines{source: sheetRows(d.book.Rows(sheet)), sheet: sheet}
}

// choose takes the wanted sheets, or else the only one with a table.
func (d *document) choose(wanted []string, hasTable func(*lines) bool) error {
	all := d.book.Sheets()
	var chosen []string
	if len(wanted) == 0 || slices.Contains(wanted, AllSheets) {
		if chosen = d.withTables(all, hasTable); len(chosen) > 1 && len(wanted) == 0 {
			return fmt.Errorf("the sheets %s each have a table: pass --sheet with a name, or --sheet '*' for all", quoted(chosen))
		}
	}
	for _, name := range wanted {
		switch i := slices.IndexFunc(all, func(s string) bool { return strings.EqualFold(s, name) }); {
		case name == AllSheets:
		case i < 0:
			return fmt.Errorf("there is no sheet %q, only %s: check --sheet", name, quoted(all))
		case !slices.Contains(chosen, all[i]):
			chosen = append(chosen, all[i])
		}
	}
	for _, name := range chosen {
		d.parts = append(d.parts, d.lines(name))
	}
	if rest := slices.DeleteFunc(all, func(name string) bool { return slices.Contains(chosen, name) }); len(rest) > 0 {
		d.notes = append(d.notes, "skipped other sheets: "+quoted(rest))
	}
	return nil
}

// withTables gives the first sheet if none has a table, so that reading it says what is missing.
func (d *document) withTables(all []string, hasTable func(*lines) bool) (names []string) {
	for _, name := range all {
		if len(all) > 1 && d.book.Visible(name) && hasTable(d.lines(name)) {
			names = append(names, name)
		}
	}
	if names == nil {
		return []string{all[0]}
	}
	return names
}

func quoted(names []string) string {
	list := make([]string, len(names))
	for i, name := range names {
		list[i] = fmt.Sprintf("%q", name)
	}
	return strings.Join(list, ", ")
}
