package pointfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
	"github.com/xuri/nfp"
)

// AllSheets in Options.Sheets means every visible sheet that has a table. No sheet can have this name.
const AllSheets = "*"

// The number formats that tell a cell's kind: "m/d/yy hh:mm", "[h]:mm:ss", and one that does not exist and so changes nothing.
const (
	dateFormat    = 22
	elapsedFormat = 46
	noFormat      = -1
)

// workbook is an open .xlsx file. It is held packed in memory, and its large sheets in temporary files.
type workbook struct {
	file *excelize.File
	// epoch is the day that dates count from.
	epoch  time.Time
	sheets []*sheet
}

func openWorkbook(r io.Reader, wanted []string, hasTable func(*lines) bool) (*document, error) {
	file, err := excelize.OpenReader(r)
	d := &document{}
	if file != nil {
		d.book = &workbook{file: file}
	}
	if err == nil {
		err = d.book.prepare()
	}
	if err != nil {
		err = fmt.Errorf("this is not a whole .xlsx workbook (%w): unpack a zip archive, and save other spreadsheets as .xlsx or CSV", err)
	} else {
		err = d.choose(wanted, hasTable)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (b *workbook) close() {
	for _, s := range b.sheets {
		s.close()
	}
	_ = b.file.Close() // which only removes temporary files
}

// prepare replaces each style's number format with one of three, whatever its language.
func (b *workbook) prepare() error {
	if b.file.SheetCount == 0 || len(b.file.GetSheetList()) == 0 {
		return errors.New("it has no sheet")
	}
	properties, err := b.file.GetWorkbookProps()
	if err != nil {
		return err
	}
	b.epoch = time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	if properties.Date1904 != nil && *properties.Date1904 {
		b.epoch = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	styles, codes := b.file.Styles, map[int]string{}
	if styles.NumFmts != nil {
		for _, format := range styles.NumFmts.NumFmt {
			codes[format.NumFmtID] = format.FormatCode
		}
		styles.NumFmts = nil
	}
	for i := 0; styles.CellXfs != nil && i < len(styles.CellXfs.Xf); i++ {
		if id := styles.CellXfs.Xf[i].NumFmtID; id != nil {
			*id = plainFormat(*id, codes[*id])
		}
	}
	return nil
}

// plainFormat takes a format's code, or if it has none, its number in ECMA-376.
func plainFormat(id int, code string) int {
	switch {
	case code != "":
	case id == elapsedFormat:
		return elapsedFormat
	case id >= 14 && id <= 22, id >= 27 && id <= 36, id == 45, id == 47, id >= 50 && id <= 58:
		return dateFormat
	}
	parser, format := nfp.NumberFormatParser(), noFormat
	for _, section := range parser.Parse(code) {
		for _, token := range section.Items {
			switch token.TType {
			case nfp.TokenTypeElapsedDateTimes:
				return elapsedFormat
			case nfp.TokenTypeDateTimes:
				format = dateFormat
			}
		}
	}
	return format
}

func (b *workbook) lines(name string) *lines {
	s := &sheet{book: b, name: name}
	b.sheets = append(b.sheets, s)
	return &lines{source: s, sheet: name}
}

// choose takes the wanted sheets, or else the only one with a table.
func (d *document) choose(wanted []string, hasTable func(*lines) bool) error {
	all := d.book.file.GetSheetList()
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
		d.parts = append(d.parts, d.book.lines(name))
	}
	if rest := slices.DeleteFunc(all, func(name string) bool { return slices.Contains(chosen, name) }); len(rest) > 0 {
		d.notes = append(d.notes, "skipped other sheets: "+quoted(rest))
	}
	return nil
}

// withTables gives the first sheet if none has a table, so that reading it says what is missing.
func (d *document) withTables(all []string, hasTable func(*lines) bool) (names []string) {
	for _, name := range all {
		if visible, _ := d.book.file.GetSheetVisible(name); len(all) > 1 && visible && hasTable(d.book.lines(name)) {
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
