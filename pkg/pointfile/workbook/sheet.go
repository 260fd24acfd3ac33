package workbook

import (
	"cmp"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

const day = 24 * 60 * 60 // seconds

// sheet streams a worksheet.
//
// It reads the rows twice over, since excelize streams a cell either as stored, where a date
// or a bool is a bare number, or as shown, where a number has lost digits.
type sheet struct {
	book          *workbook
	name          string
	stored, shown *excelize.Rows
}

func (s *sheet) next() (_ []string, err error) {
	if s.stored == nil {
		if s.shown, err = s.book.file.Rows(s.name); err != nil {
			return nil, err
		}
		if s.stored, err = s.book.file.Rows(s.name); err != nil {
			return nil, err
		}
	}
	if !s.stored.Next() || !s.shown.Next() {
		return nil, cmp.Or(s.stored.Error(), io.EOF)
	}
	stored, storedErr := s.stored.Columns(excelize.Options{RawCellValue: true})
	shown, shownErr := s.shown.Columns()
	if err := cmp.Or(storedErr, shownErr); err != nil {
		return nil, err
	}
	for i := range min(len(stored), len(shown)) {
		stored[i] = s.spell(stored[i], shown[i])
	}
	return stored, nil
}

// spell writes a cell as a CSV file would have it. The formats are those that prepare has set.
func (s *sheet) spell(stored, shown string) string {
	if shown == "TRUE" || shown == "FALSE" {
		return shown
	}
	if !strings.Contains(shown, ":") {
		return stored
	}
	days, err := strconv.ParseFloat(stored, 64)
	if errors.Is(err, strconv.ErrSyntax) || days >= 1 && !strings.Contains(shown, "/") {
		return stored // text, or a duration
	}
	// Spreadsheets count milliseconds, and what a float has beyond them is noise.
	at := time.UnixMilli(s.book.epoch.UnixMilli() + int64(math.Round(days*day*1000))).UTC()
	switch {
	case days < 1:
		return at.Format("15:04:05.999")
	case days == math.Trunc(days):
		return at.Format(time.DateOnly)
	}
	return at.Format("2006-01-02 15:04:05.999")
}

func (s *sheet) close() {
	for _, rows := range []*excelize.Rows{s.stored, s.shown} {
		if rows != nil {
			_ = rows.Close() // it was only read
		}
	}
}
