package workbook

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
)

const (
	// The size of Excel's grid.
	maxRows, maxColumns = 1 << 20, 1 << 14
	// lastDay is the number of 9999-12-31.
	lastDay = 2958465
	// maxRowText is what pointfile takes in a row.
	maxRowText = 64 << 20
)

// sheet streams a worksheet.
type sheet struct {
	book *workbook
	xml  *scanner
	// given is how many rows next has given, and row the number of the one that has started. Empty rows are not stored.
	given, row int
	cells      []string
	err        error
}

func (s *sheet) next() ([]string, error) {
	if s.err == nil && s.given == s.row {
		s.err = s.startRow()
	}
	if s.given++; s.err != nil || s.given < s.row {
		return nil, s.err
	}
	s.cells = s.cells[:0]
	for size := 0; s.err == nil && s.xml.find("c", "row"); {
		if s.err = s.readCell(); s.err == nil {
			if size += len(s.cells[len(s.cells)-1]); size > maxRowText {
				s.err = fmt.Errorf("the row is longer than %d MiB", maxRowText>>20)
			}
		}
	}
	s.err = cmp.Or(s.xml.err, s.err)
	return s.cells, s.err
}

func (s *sheet) startRow() error {
	if !s.xml.find("row", "sheetData") {
		return cmp.Or(s.xml.err, io.EOF)
	}
	s.row++
	for key, value := s.xml.attribute(); key != nil; key, value = s.xml.attribute() {
		if string(key) == "r" {
			if s.row, _ = strconv.Atoi(string(value)); s.row <= s.given || s.row > max(maxRows, s.given+1) {
				return fmt.Errorf("a row has the number %.20q, which is out of order", value)
			}
			break
		}
	}
	return nil
}

// readCell adds the cell that has just started, as a CSV file would have it.
func (s *sheet) readCell() error {
	column, style, form := len(s.cells), 0, ""
	for key, value := s.xml.attribute(); key != nil; key, value = s.xml.attribute() {
		switch string(key) {
		case "r":
			column = columnOf(value)
		case "s":
			style, _ = strconv.Atoi(string(value)) // or else the default
		case "t":
			form = string(value)
		}
	}
	if column < len(s.cells) || column >= maxColumns {
		return fmt.Errorf("the cell after column %d is out of order", len(s.cells))
	}
	text, formula := "", false
	for s.xml.within("c") {
		switch {
		case s.xml.at("v"):
			s.xml.text = s.xml.text[:0]
			s.xml.gather("v")
			text = cmp.Or(s.xml.unescaped(), text)
		case s.xml.at("is"):
			text = s.xml.richText("is")
		case s.xml.at("f"):
			formula = true
		}
	}
	switch {
	case text == "" && formula && form != "str":
		return fmt.Errorf("column %d has a formula with no saved result: open the file in a spreadsheet, and save it", column+1)
	case text == "":
	case form == "s":
		i, err := strconv.Atoi(text)
		if err != nil || i < 0 || i >= len(s.book.texts) {
			return fmt.Errorf("column %d refers to a text that the workbook lacks", column+1)
		}
		text = s.book.texts[i]
	case form == "b" && text == "1":
		text = "TRUE"
	case form == "b" && text == "0":
		text = "FALSE"
	case (form == "" || form == "n") && style >= 0 && style < len(s.book.kinds):
		text = s.spell(text, s.book.kinds[style])
	}
	for len(s.cells) < column {
		s.cells = append(s.cells, "")
	}
	s.cells = append(s.cells, text)
	return nil
}

// columnOf gives 0 for A7, and 27 for AB7.
func columnOf(reference []byte) int {
	column := 0
	for i := 0; i < len(reference) && reference[i]|0x20-'a' < 26 && column <= maxColumns; i++ {
		column = column*26 + int(reference[i]|0x20-'a') + 1
	}
	return column - 1
}

// spell writes a number as the date or the time of day that it stands for, if any.
func (s *sheet) spell(stored string, kind numberKind) string {
	if kind == plain {
		return stored
	}
	days, err := strconv.ParseFloat(stored, 64)
	if inRange := days >= 0 && days <= lastDay; err != nil || !inRange || days >= 1 && kind == elapsed {
		return stored
	}
	// Spreadsheets count milliseconds, and what a float has beyond them is noise.
	const day = float64(24 * time.Hour / time.Millisecond)
	at := time.UnixMilli(s.book.epoch.UnixMilli() + int64(math.Round(days*day))).UTC()
	switch {
	case days < 1:
		return at.Format("15:04:05.999")
	case days == math.Trunc(days):
		return at.Format(time.DateOnly)
	}
	return at.Format("2006-01-02 15:04:05.999")
}
