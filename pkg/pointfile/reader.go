// Package pointfile reads points from JSON Lines and CSV as people save them,
// and writes a point's JSON form. Where a file can mean two things it does not
// guess: the error names the line, and the ctl flag that settles it.
package pointfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

// One Read ends at the first row that reaches either limit.
const (
	readPoints = 8192
	readBytes  = 1 << 20
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder string

// The date orders.
const (
	DayFirst   DateOrder = "day-first"
	MonthFirst DateOrder = "month-first"
)

// Decimal is the mark before a number's fraction in CSV.
type Decimal string

// The decimal marks.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
)

// Options settle what a file leaves open. With the zero value, the file must
// speak for itself.
type Options struct {
	// Zone is for times that give none.
	Zone *time.Location
	// InOrder says that each item's rows are oldest first, which tells apart
	// the two passes of an hour that daylight saving repeats.
	InOrder   bool
	DateOrder DateOrder
	Decimal   Decimal
	// MixedTypes lets an item of a CSV file have both numbers and text.
	MixedTypes bool
	// Now gives the time of a point that has none. The default is time.Now.
	Now func() time.Time
}

// LineError is a fault in a file, at a line that counts from 1.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *LineError) Unwrap() error { return e.Err }

// Reader reads one file. Its memory grows with the number of items, and not
// with the number of points.
type Reader struct {
	options Options
	lines   *lines
	clock   clock
	// row appends the points of one line. It is nil until the format is known.
	row   func(line string, into *vqt.Batch) error
	names []string
	index map[string]uint64
	notes []string
	// size is the bytes of names and values that the current Read has taken.
	size int
	err  error
}

// NewReader makes a Reader, which tells the format from the content. The text
// is UTF-8, or UTF-16 with a byte-order mark.
func NewReader(r io.Reader, options Options) *Reader {
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Reader{options: options, lines: newLines(r), clock: newClock(options), index: map[string]uint64{}}
}

// Read appends up to some thousands of points, whose Items index Names. It does
// not wait for more input once it has any. It gives points or an error, never
// both: io.EOF at the end, and a [LineError] after all points of earlier lines.
func (r *Reader) Read(into *vqt.Batch) error {
	start := into.Len()
	r.size = 0
	for r.err == nil && into.Len()-start < readPoints && r.size < readBytes {
		if into.Len() > start && !r.lines.ready() {
			break
		}
		before := into.Len()
		if r.err = r.readLine(into); r.err != nil {
			*into = *into.Slice(0, before)
		}
	}
	if into.Len() > start {
		return nil
	}
	return r.err
}

func (r *Reader) readLine(into *vqt.Batch) error {
	line, err := r.lines.next()
	if err != nil || strings.TrimSpace(line) == "" {
		return err
	}
	if r.row == nil {
		return r.begin(line)
	}
	number := r.lines.number
	if err := r.row(line, into); err != nil {
		return atLine(number, err)
	}
	return nil
}

// begin picks the format, and leaves the lines at the first row.
func (r *Reader) begin(line string) error {
	switch text := strings.TrimSpace(line); {
	case text[0] == '{':
		r.lines.unread(line)
		r.row = r.jsonRow
	case text[0] == '[' && strings.HasPrefix(strings.TrimSpace(text[1:])+"{", "{"):
		return atLine(r.lines.number, errors.New("this is a JSON array: write one object a line, as `jq -c '.[]'` does"))
	default:
		t, err := r.findTable(line)
		if err != nil {
			return err
		}
		r.row = t.row
	}
	return nil
}

func atLine(number int, err error) error {
	if _, placed := errors.AsType[*LineError](err); placed {
		return err
	}
	return &LineError{number, err}
}

// Names are the item paths so far, as the file gives them, in order of first
// use. The list only grows.
func (r *Reader) Names() []string { return r.names }

// Notes tell what the Reader has passed over, such as a title or a column.
func (r *Reader) Notes() []string { return r.notes }

// item gives a path's index in Names.
func (r *Reader) item(path string) (uint64, error) {
	if index, known := r.index[path]; known {
		return index, nil
	}
	if path == "" {
		return 0, errors.New("the item name is empty")
	}
	// Some systems save an accent apart from its letter; it is the same name.
	path = strings.Clone(path)
	name := norm.NFC.String(path)
	if _, err := model.Resolve("/", name); err != nil {
		return 0, err
	}
	index, known := r.index[name]
	if !known {
		index = uint64(len(r.names))
		r.names, r.size = append(r.names, name), r.size+len(name)
	}
	r.index[path], r.index[name] = index, index
	return index, nil
}

func (r *Reader) add(into *vqt.Batch, p vqt.Point) error {
	if size := len(p.Value.Data); size > 0 {
		if err := vqt.CheckSize(size); err != nil {
			return err
		}
		// A copy, so that a short string does not hold on to the text around it.
		p.Value.Data, r.size = strings.Clone(p.Value.Data), r.size+size
	}
	into.Append(p)
	return nil
}
