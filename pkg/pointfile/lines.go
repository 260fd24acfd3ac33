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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine leaves room for the largest value with every byte escaped.
const maxLine = 64 << 20

var errLongLine = fmt.Errorf("the row is longer than %d MiB", maxLine>>20)

// lines splits text at LF, CRLF and CR. Unlike bufio.Scanner, it can tell
// whether a line is to be had without waiting, and allocates for many at once.
type lines struct {
	raw  *bufio.Reader
	text io.Reader
	// whole holds complete lines, each ending in LF; partial is what follows them.
	whole   string
	partial []byte
	afterCR bool
	// number is that of the last line given.
	number int
	err    error
}

func newLines(r io.Reader) *lines {
	raw := bufio.NewReaderSize(r, 256<<10)
	return &lines{raw: raw, text: transform.NewReader(raw, unicode.BOMOverride(transform.Nop))}
}

// ready reports whether next would give a line without waiting for input.
func (l *lines) ready() bool {
	for l.whole == "" && l.err == nil && l.raw.Buffered() > 0 {
		l.fill()
	}
	return l.whole != ""
}

func (l *lines) next() (string, error) {
	for l.whole == "" {
		if l.err != nil {
			return "", l.err
		}
		l.fill()
	}
	end := strings.IndexByte(l.whole, '\n')
	line := l.whole[:end]
	l.whole = l.whole[end+1:]
	l.number++
	if len(line) > maxLine {
		return "", atLine(l.number, errLongLine)
	}
	if !utf8.ValidString(line) {
		return "", atLine(l.number, errors.New("this is not UTF-8 text: save the file as CSV or JSON Lines in UTF-8"))
	}
	return line, nil
}

// unread takes back the latest lines.
func (l *lines) unread(text string) {
	l.whole = text + "\n" + l.whole
	l.number -= 1 + strings.Count(text, "\n")
}

// fill reads once. It needs whole to be empty.
func (l *lines) fill() {
	old := len(l.partial)
	buffer := slices.Grow(l.partial, 4096)
	n, err := l.text.Read(buffer[old:cap(buffer)])
	buffer, l.err = buffer[:old+n], err
	if errors.Is(err, io.EOF) && len(buffer) > 0 {
		buffer = append(buffer, '\n')
	}
	l.partial = buffer
	last := bytes.LastIndexAny(buffer[old:], "\r\n")
	if last < 0 {
		if len(buffer) > maxLine {
			l.err = atLine(l.number+1, errLongLine)
		}
		return
	}
	text := string(buffer[:old+last+1])
	l.partial = buffer[:copy(buffer, buffer[len(text):])]
	if l.afterCR {
		text = strings.TrimPrefix(text, "\n")
	}
	l.afterCR = strings.HasSuffix(text, "\r")
	l.whole = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}
