// Package workbook opens .xlsx files for pointfile. It stands apart so that only ctl links
// its library, which is large and keeps the linker from dropping any program's unused methods.
package workbook

import (
	"errors"
	"io"
	"time"

	"github.com/xuri/excelize/v2"
	"github.com/xuri/nfp"

	"penstock/pkg/pointfile"
)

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

// Open is for pointfile.Options.OpenWorkbook.
func Open(r io.Reader) (pointfile.Workbook, error) {
	file, err := excelize.OpenReader(r)
	if file == nil {
		return nil, err
	}
	b := &workbook{file: file}
	if err == nil {
		err = b.prepare()
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *workbook) Sheets() []string { return b.file.GetSheetList() }

func (b *workbook) Visible(name string) bool {
	visible, _ := b.file.GetSheetVisible(name) // false for no such sheet
	return visible
}

func (b *workbook) Rows(name string) func() ([]string, error) {
	s := &sheet{book: b, name: name}
	b.sheets = append(b.sheets, s)
	return s.next
}

func (b *workbook) Close() {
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
