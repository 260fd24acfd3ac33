package pointfile

import (
	"errors"
	"fmt"
	"io"
)

// LineError is a fault in a file, at a line that counts from 1.
type LineError struct {
	// Sheet is empty unless the file is a workbook, whose rows are its lines.
	Sheet string
	Line  int
	Err   error
}

func (e *LineError) Error() string {
	if e.Sheet != "" {
		return fmt.Sprintf("sheet %q, row %d: %v", e.Sheet, e.Line, e.Err)
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *LineError) Unwrap() error { return e.Err }

// lineSource is a text, or a sheet that writes its rows as text.
type lineSource interface {
	next() (string, error)
	// ready reports whether next would give a line without waiting for input.
	ready() bool
}

// lines counts the lines of a text or a sheet.
type lines struct {
	source lineSource
	sheet  string
	// number is that of the last line given.
	number int
}

func (l *lines) next() (string, error) {
	line, err := l.source.next()
	switch {
	case err == nil:
		l.number++
	case !errors.Is(err, io.EOF):
		err = l.fault(l.number+1, err)
	}
	return line, err
}

// fault places an error at a line, unless it has one.
func (l *lines) fault(number int, err error) error {
	if _, placed := errors.AsType[*LineError](err); placed {
		return err
	}
	return &LineError{l.sheet, number, err}
}

// separators are to be tried in this order, since a name often holds a comma.
func (l *lines) separators() []byte {
	if l.sheet != "" {
		return []byte{sheetSeparator}
	}
	return []byte(separators)
}
