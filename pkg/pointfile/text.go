package pointfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine leaves room for the largest value with every byte escaped.
const maxLine = 64 << 20

var (
	errLongLine = fmt.Errorf("the row is longer than %d MiB", maxLine>>20)
	errNotText  = errors.New("this is not UTF-8 text: save the file as UTF-8, or pass --encoding, such as windows-1252")
)

// text splits text at LF, CRLF and CR. Unlike bufio.Scanner, it can tell
// whether a line is to be had without waiting, and allocates for many at once.
type text struct {
	// pipe is the buffer of an input that may have to be waited for, or nil.
	pipe    *bufio.Reader
	decoded io.Reader
	// whole holds complete lines, each ending in LF; partial is what follows them.
	whole   string
	partial []byte
	// valid says that all of whole is UTF-8.
	valid   bool
	afterCR bool
	err     error
}

func newText(content io.Reader, pipe *bufio.Reader, charset encoding.Encoding) *text {
	var decoder transform.Transformer = transform.Nop
	if charset != nil && charset != unicode.UTF8 { // whose decoder would replace a bad byte in silence
		decoder = charset.NewDecoder()
	}
	return &text{pipe: pipe, decoded: transform.NewReader(content, unicode.BOMOverride(decoder))}
}

func (t *text) ready() bool {
	for t.whole == "" && t.err == nil && (t.pipe == nil || t.pipe.Buffered() > 0) {
		t.fill()
	}
	return t.whole != ""
}

func (t *text) next() (string, error) {
	for t.whole == "" {
		if t.err != nil {
			return "", t.err
		}
		t.fill()
	}
	end := strings.IndexByte(t.whole, '\n')
	line := t.whole[:end]
	t.whole = t.whole[end+1:]
	switch {
	case len(line) > maxLine:
		return "", errLongLine
	case !t.valid && !utf8.ValidString(line):
		return "", errNotText
	}
	return line, nil
}

// fill reads once. It needs whole to be empty.
func (t *text) fill() {
	old := len(t.partial)
	buffer := slices.Grow(t.partial, 4096)
	n, err := t.decoded.Read(buffer[old:cap(buffer)])
	buffer, t.err = buffer[:old+n], err
	if errors.Is(err, io.EOF) && len(buffer) > 0 {
		buffer = append(buffer, '\n')
	}
	t.partial = buffer
	last := bytes.LastIndexAny(buffer[old:], "\r\n")
	if last < 0 {
		if len(buffer) > maxLine {
			t.err = errLongLine
		}
		return
	}
	whole := string(buffer[:old+last+1])
	t.partial = buffer[:copy(buffer, buffer[len(whole):])]
	if t.afterCR {
		whole = strings.TrimPrefix(whole, "\n")
	}
	t.afterCR = strings.HasSuffix(whole, "\r")
	if strings.Contains(whole, "\r") {
		whole = strings.ReplaceAll(strings.ReplaceAll(whole, "\r\n", "\n"), "\r", "\n")
	}
	t.whole, t.valid = whole, utf8.ValidString(whole)
}
