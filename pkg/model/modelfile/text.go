package modelfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"penstock/pkg/model"
	"penstock/pkg/pointfile"
)

var errTooLong = errors.New("the text is longer than its limit")

// readText gives UTF-8 with plain line feeds, so that the same file applies with
// no difference whichever system saved it.
func readText(r io.Reader, name string, limit int64) ([]byte, error) {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > limit {
			return nil, errTooLong
		}
	}
	content, err := pointfile.Unpack(bufio.NewReader(r))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	limited := &io.LimitedReader{R: content, N: limit + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	} else if limited.N == 0 {
		return nil, errTooLong
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")) // files joined with cat
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, model.Invalid("%s:%d: the text is not UTF-8: save the file as UTF-8", name, number)
		}
	}
	return text, nil
}
