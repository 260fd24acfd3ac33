package pointfile

import (
	"errors"
	"io"
	"strings"
)

// split appends a row's cells, less the space around them. It reports false if
// the row ends inside quotes. A quote that does not open a cell is plain text.
func split(cells []string, row string, separator byte) (_ []string, complete bool) {
	for {
		for row != "" && row[0] == ' ' {
			row = row[1:]
		}
		quoted := ""
		if row != "" && row[0] == '"' {
			end := closingQuote(row)
			if end < 0 {
				return cells, false
			}
			quoted, row = strings.ReplaceAll(row[1:end], `""`, `"`), row[end+1:]
		}
		end := strings.IndexByte(row, separator)
		if end < 0 {
			return append(cells, quoted+strings.TrimSpace(row)), true
		}
		cells, row = append(cells, quoted+strings.TrimSpace(row[:end])), row[end+1:]
	}
}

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
	for {
		var complete bool
		if cells, complete = split(cells[:0], row, separator); complete {
			return cells, row, nil
		}
		longer := []byte(row)
		for open := true; open; {
			line, err := l.next()
			switch {
			case errors.Is(err, io.EOF):
				return nil, "", errors.New("a quote is opened and never closed")
			case err != nil:
				return nil, "", err
			case len(longer) > maxLine:
				return nil, "", errLongLine
			}
			longer = append(append(longer, '\n'), line...)
			open = strings.Count(line, `"`)%2 == 0
		}
		row = string(longer)
	}
}

func allEmpty(cells []string) bool {
	for _, cell := range cells {
		if cell != "" {
			return false
		}
	}
	return true
}
