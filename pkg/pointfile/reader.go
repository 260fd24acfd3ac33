// Package pointfile reads points from JSON Lines, CSV and workbooks as people save
// them, and writes a point's JSON form. Where a file can mean two things it does
// not guess: the error names the line, and the flag that settles it.
package pointfile

import (
	"errors"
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

// Origins says where the points of one Read are in their file.
type Origins struct {
	Sheet string
	// Lines has each point's line.
	Lines []int
	// Untimed says of each point whether it took its time from Options.Now.
	Untimed []bool
}

// Slice is a view for the points from up to to.
func (o Origins) Slice(from, to int) Origins {
	return Origins{o.Sheet, o.Lines[from:to], o.Untimed[from:to]}
}

// Reader reads one file. Its memory grows with the number of items, and not
// with the number of points.
type Reader struct {
	options Options
	input   io.Reader
	// kept, if set, stands in for the input.
	kept *kept
	// document is nil before the first Read, and lines is the part of it in hand.
	document *document
	lines    *lines
	clock    clock
	// row appends the points of one line. It is nil until the format is known.
	row   func(line string, into *vqt.Batch) error
	names []string
	index map[string]uint64
	// follows holds, for each item, the one that came after it last time. Files list
	// their items in a fixed order, so it saves nearly every map look-up.
	follows []uint64
	last    uint64
	notes   []string
	origins Origins
	// elements is room for those of an array.
	elements []vqt.Value
	// untimed says that the latest row had no time.
	untimed bool
	// size is the bytes of names and values that the current Read has taken.
	size int
	err  error
}

// NewReader makes a Reader, which tells the format from the content.
// Text is UTF-8, or UTF-16 with a byte-order mark. Any file may be packed with gzip.
func NewReader(r io.Reader, options Options) *Reader {
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Reader{options: options, input: r, index: map[string]uint64{}}
}

// Read appends up to some thousands of points, whose Items index Names. It does
// not wait for more input once it has any. It gives points or an error, never
// both: io.EOF at the end, and a [LineError] after all points of earlier lines.
func (r *Reader) Read(into *vqt.Batch) error {
	if r.kept != nil {
		return r.kept.next(into, &r.origins)
	}
	if r.document == nil && r.err == nil {
		if r.document, r.err = open(r.input, r.options, hasPoints); r.err == nil {
			r.notes = r.document.notes
			r.nextPart()
		}
	}
	start := into.Len()
	for {
		r.size, r.origins = 0, r.origins.Slice(0, 0)
		if r.readLines(into); into.Len() > start {
			r.origins.Sheet = r.lines.sheet
			if note := &r.clock.dates.note; *note != "" {
				r.notes, *note = append(r.notes, *note), ""
			}
			return nil
		}
		if errors.Is(r.err, io.EOF) && len(r.document.parts) > 0 {
			r.nextPart()
		} else if r.err != nil {
			return r.err
		}
	}
}

// hasPoints reports whether a sheet has a table of points, even a faulty one.
func hasPoints(l *lines) bool {
	r := NewReader(nil, Options{})
	r.document = &document{parts: []*lines{l}}
	r.nextPart()
	err := r.Read(new(vqt.Batch))
	return r.row != nil || !errors.Is(err, io.EOF) && !errors.Is(err, errNoTimeColumn)
}

func (r *Reader) nextPart() {
	r.lines, r.document.parts = r.document.parts[0], r.document.parts[1:]
	r.clock, r.row, r.err = newClock(r.options), nil, nil
}

func (r *Reader) readLines(into *vqt.Batch) {
	for start := into.Len(); r.err == nil && into.Len()-start < readPoints && r.size < readBytes; {
		before := into.Len()
		if before > start && !r.lines.source.ready() {
			return
		}
		line, err := r.lines.next()
		if r.err = err; err != nil || trim(line) == "" {
			continue
		}
		number := r.lines.number
		if r.row == nil {
			line, number, err = r.begin(line)
		}
		if err == nil && line != "" {
			err = r.row(line, into)
		}
		if err != nil {
			r.err, *into = r.lines.fault(number, err), *into.Slice(0, before)
		}
		for range into.Len() - before {
			r.origins.Lines, r.origins.Untimed = append(r.origins.Lines, number), append(r.origins.Untimed, r.untimed)
		}
	}
}

// begin picks the format. It gives the first row and its line, if it had to read that far.
func (r *Reader) begin(line string) (row string, number int, err error) {
	switch text := strings.TrimSpace(line); {
	case r.lines.sheet != "":
	case text[0] == '{':
		r.row = r.jsonRow
		return line, r.lines.number, nil
	case text[0] == '[' && strings.HasPrefix(strings.TrimSpace(text[1:])+"{", "{"):
		return "", r.lines.number, errors.New("this is a JSON array: write one object a line, as `jq -c '.[]'` does")
	}
	return r.findTable(line)
}

// Origins is for the latest Read, and valid until the next.
func (r *Reader) Origins() Origins { return r.origins }

// Block gives the points of the latest Read in encoded form, if the Reader has that, or else nil.
func (r *Reader) Block() vqt.Block {
	if r.kept == nil {
		return nil
	}
	return r.kept.latest
}

// Names are the item paths so far, as the file gives them, in order of first
// use. The list only grows.
func (r *Reader) Names() []string { return r.names }

// Notes tell what the Reader has passed over, such as a title or a column.
func (r *Reader) Notes() []string { return r.notes }

// item gives a path's index in Names.
func (r *Reader) item(path string) (uint64, error) {
	if len(r.names) == 0 || r.names[r.follows[r.last]] != path {
		index, err := r.lookUp(path)
		if err != nil {
			return 0, err
		}
		r.follows[r.last] = index
	}
	r.last = r.follows[r.last]
	return r.last, nil
}

func (r *Reader) lookUp(path string) (uint64, error) {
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
		r.names, r.follows, r.size = append(r.names, name), append(r.follows, index), r.size+len(name)
		r.index[name] = index
	}
	if path != name {
		r.index[path] = index
	}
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
