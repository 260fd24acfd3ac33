package pointfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// Row is a row of a list: a table with no times, such as a list of tags.
type Row struct {
	// Sheet is empty unless the file is a workbook.
	Sheet string
	Line  int
	// Cells are as many as the header's, and are valid until the next row.
	Cells []string
}

// Column gives the index of the cell with one of the headings, or -1. These are separated by spaces, and are
// in lower case with only letters and digits, as "tagname" is for "Tag Name". The earliest that is there wins.
func (r Row) Column(headings string) int { return column(r.Cells, headings) }

// ReadList reads a list from CSV or a workbook, saved in any way that a file of points may be. Its header is
// the first row that has one of the key headings. Start gets each sheet's header, and gives what takes its rows.
// Their errors get the row's line.
func ReadList(r io.Reader, options Options, keyHeadings string, start func(header Row) (func(Row) error, error)) error {
	d, err := open(r, options, func(l *lines) bool {
		_, err := l.findHeader(keyHeadings)
		return err == nil
	})
	if err != nil {
		return err
	}
	for _, l := range d.parts {
		header, err := l.findHeader(keyHeadings)
		if err != nil {
			return l.fault(header.line, err)
		}
		take, err := start(Row{l.sheet, header.line, header.cells})
		if err != nil {
			return l.fault(header.line, err)
		}
		if err := l.eachRow(header, take); err != nil {
			return err
		}
	}
	return nil
}

func (l *lines) findHeader(keyHeadings string) (header candidate, err error) {
	line, err := l.next()
	if err != nil && !errors.Is(err, io.EOF) {
		return header, err
	}
	separators := l.separators()
	for c, err := range l.candidates(line) {
		if err != nil {
			return c, err
		}
		// A row may read as one heading with the wrong separator, so the widest reading wins.
		if column(c.cells, keyHeadings) >= 0 && len(c.cells) > len(header.cells) {
			header = c
		}
		if header.cells != nil && c.separator == separators[len(separators)-1] {
			for header.cells[len(header.cells)-1] == "" {
				header.cells = header.cells[:len(header.cells)-1]
			}
			return header, nil
		}
	}
	return candidate{line: 1}, fmt.Errorf("found no header: it needs a column such as %q", strings.Fields(keyHeadings)[0])
}

func (l *lines) eachRow(header candidate, take func(Row) error) error {
	for row := (Row{Sheet: l.sheet}); ; {
		line, err := l.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if row.Line = l.number; err == nil {
			row.Cells, err = l.record(row.Cells, line, header.separator, len(header.cells))
		}
		if err == nil && len(row.Cells) > 0 {
			err = take(row)
		}
		if err != nil {
			return l.fault(row.Line, err)
		}
	}
}
