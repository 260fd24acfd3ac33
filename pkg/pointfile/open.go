package pointfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// The first bytes of the formats that are not text.
const (
	gzipMagic   = "\x1f\x8b"
	zipMagic    = "PK\x03\x04"
	officeMagic = "\xd0\xcf\x11\xe0"
)

// document is an open file: one text, or the chosen sheets of a workbook.
type document struct {
	// parts are those still to be read.
	parts []*lines
	notes []string
	book  Workbook
}

// open tells a file's format from its content. HasTable helps to choose among a workbook's sheets.
func open(r io.Reader, o Options, hasTable func(*lines) bool) (*document, error) {
	size := 64 << 10
	if _, inMemory := r.(*bytes.Reader); inMemory {
		size = 1 << 10
	}
	raw := bufio.NewReaderSize(r, size)
	content, err := Unpack(raw)
	if err != nil {
		return nil, err
	}
	switch isWorkbook := startsWith(content, zipMagic); {
	case startsWith(content, officeMagic):
		return nil, errors.New("this is an .xls workbook, or one with a password: save it as plain .xlsx or as CSV")
	case isWorkbook && (o.OpenWorkbook == nil || o.maxText > 0):
		return nil, errors.New("this is a workbook: save it as CSV, or send it with ctl push")
	case isWorkbook:
		return openWorkbook(content, o, hasTable)
	case len(o.Sheets) > 0:
		return nil, errors.New("this is no workbook, so it has no sheets: leave out --sheet")
	}
	if _, whole := r.(interface{ Size() int64 }); whole {
		raw = nil
	}
	var text io.Reader = content
	if o.maxText > 0 {
		text = &bounded{content, o.maxText, o.maxText}
	}
	return &document{parts: []*lines{{source: newText(text, raw, o.Encoding)}}}, nil
}

// Unpack gives what a file of gzip holds, and any other file as it is.
func Unpack(r *bufio.Reader) (*bufio.Reader, error) {
	if !startsWith(r, gzipMagic) {
		return r, nil
	}
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return nil, damagedGzip(err)
	}
	return bufio.NewReader(gzipped{unpacked}), nil
}

// startsWith waits for no byte beyond the first that differs.
func startsWith(r *bufio.Reader, magic string) bool {
	for n := 1; n <= len(magic); n++ {
		if start, _ := r.Peek(n); string(start) != magic[:n] { // a failure comes again with the next read
			return false
		}
	}
	return true
}

type gzipped struct{ io.Reader }

func (g gzipped) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damagedGzip(err)
	}
	return n, err
}

func damagedGzip(err error) error {
	return fmt.Errorf("the gzip data is damaged or cut short: %w", err)
}

// bounded fails where io.LimitedReader would end.
type bounded struct {
	io.Reader
	left, limit int
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, fmt.Errorf("%w of %d MiB of text", ErrTooLarge, b.limit>>20)
	}
	return n, err
}
