package pointfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

const (
	separators = "\t;,|"
	// maxCells bounds a row's memory, since an empty cell takes one byte in the file and 16 here.
	maxCells = 1 << 20
	// maxPreamble is how many lines of titles and notes may precede the header.
	maxPreamble = 100
)

// split appends a row's cells, less the space around them, and stops one past maxCells. If the row
// ends inside quotes, it also gives that cell's text. A quote that does not open a cell is plain text.
func split(cells []string, row string, separator byte) (_ []string, open string) {
	for len(cells) <= maxCells {
		for row != "" && row[0] == ' ' {
			row = row[1:]
		}
		quoted := ""
		if row != "" && row[0] == '"' {
			end := closingQuote(row)
			if end < 0 {
				return cells, row
			}
			quoted, row = strings.ReplaceAll(row[1:end], `""`, `"`), row[end+1:]
		}
		end := strings.IndexByte(row, separator)
		if end < 0 {
			end = len(row)
		}
		cell := trim(row[:end])
		if quoted != "" {
			cell = quoted + cell
		}
		if cells = append(cells, cell); end == len(row) {
			break
		}
		row = row[end+1:]
	}
	return cells, ""
}

// trim is strings.TrimSpace, with no call for the usual text that starts and ends in visible ASCII.
func trim(s string) string {
	if s != "" && s[0]-'!' < 0x5f && s[len(s)-1]-'!' < 0x5f {
		return s
	}
	return strings.TrimSpace(s)
}

// closingQuote searches from the second byte on.
func closingQuote(s string) int {
	for i := 1; ; i += 2 {
		n := strings.IndexByte(s[i:], '"')
		if n < 0 {
			return -1
		}
		if i += n; !strings.HasPrefix(s[i:], `""`) {
			return i
		}
	}
}

// cells splits a row, and takes further lines while a quoted cell goes on. It
// gives the row with those lines.
func (l *lines) cells(cells []string, row string, separator byte) (_ []string, whole string, err error) {
	cells, open := split(cells[:0], row, separator)
	var longer strings.Builder
	if open != "" {
		longer.WriteString(row)
	}
	// Only the open cell is split again, or a row of many lines would take quadratic time.
	for open != "" {
		start := longer.Len() - len(open)
		for closed := false; !closed; {
			line, err := l.next()
			switch {
			case errors.Is(err, io.EOF):
				return nil, "", errors.New("a quote is opened and never closed")
			case err != nil:
				return nil, "", err
			case longer.Len()+1+len(line) > maxLine:
				return nil, "", errLongLine
			}
			longer.WriteByte('\n')
			longer.WriteString(line)
			closed = closingQuote(longer.String()[longer.Len()-len(line)-1:]) >= 0
		}
		row = longer.String()
		cells, open = split(cells, row[start:], separator)
	}
	if len(cells) > maxCells {
		return nil, "", fmt.Errorf("the row has more than %d cells, which is the limit", maxCells)
	}
	return cells, row, nil
}

// candidate is a row that may be the header, as one of the separators splits it.
type candidate struct {
	text      string
	line      int
	separator byte
	cells     []string
}

// candidates gives the rows from line on, each with every separator, for as far as a header may be.
func (l *lines) candidates(line string) iter.Seq2[candidate, error] {
	return func(yield func(candidate, error) bool) {
		for last := l.number + maxPreamble; l.number < last; {
			c := candidate{text: line, line: l.number}
			var err error
			for _, c.separator = range l.separators() {
				if c.cells, c.text, err = l.cells(nil, c.text, c.separator); !yield(c, err) || err != nil {
					return
				}
			}
			if line, err = l.next(); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(c, err)
				}
				return
			}
		}
	}
}

// record splits a row below a header of that many cells. It gives no cells for an empty row.
func (l *lines) record(cells []string, row string, separator byte, width int) (_ []string, err error) {
	if cells, _, err = l.cells(cells, row, separator); err != nil || allEmpty(cells) {
		return cells[:0], err
	}
	for l.sheet != "" && len(cells) < width { // a sheet does not store empty cells
		cells = append(cells, "")
	}
	switch {
	case len(cells) >= width && allEmpty(cells[width:]):
		return cells[:width], nil
	case l.sheet != "":
		return nil, fmt.Errorf("the row has %d cells and the header %d: head the further columns, or empty them", len(cells), width)
	}
	return nil, fmt.Errorf("the row has %d cells and the header %d: look for a missing cell, or a %q that needs quotes", len(cells), width, separator)
}

func allEmpty(cells []string) bool {
	for _, cell := range cells {
		if cell != "" {
			return false
		}
	}
	return true
}
