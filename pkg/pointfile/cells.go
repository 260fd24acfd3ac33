package pointfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxCells bounds a row's memory, since an empty cell takes one byte in the file and 16 here.
const maxCells = 1 << 20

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
			return append(cells, quoted+strings.TrimSpace(row)), ""
		}
		cells, row = append(cells, quoted+strings.TrimSpace(row[:end])), row[end+1:]
	}
	return cells, ""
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

func allEmpty(cells []string) bool {
	for _, cell := range cells {
		if cell != "" {
			return false
		}
	}
	return true
}
