package decode

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"penstock/pkg/vqt"
)

// jsonReader fills a tree. encoding/json is several times slower, loses the order of
// members, and refuses the NaN and Infinity that Python writes.
type jsonReader struct {
	*tree
	text string
	at   int
}

const byteOrderMark = "\ufeff"

func (t *tree) readJSON(data []byte) error {
	t.untyped = true
	r := jsonReader{tree: t, text: borrow(data)}
	if strings.HasPrefix(r.text, byteOrderMark) {
		r.at = len(byteOrderMark)
	}
	if err := r.read("", 0); err != nil {
		return err
	}
	// Devices that are programmed in C often send their string's terminator too.
	if r.peek(); strings.TrimRight(r.text[r.at:], "\x00") != "" {
		return r.expected("the end")
	}
	return nil
}

func (r *jsonReader) expected(what string) error {
	if r.at >= len(r.text) {
		return fmt.Errorf("not valid JSON: it ends where %s should be", what)
	}
	return fmt.Errorf("not valid JSON: byte %d has %.20q where %s should be", r.at+1, r.text[r.at:], what)
}

// peek skips space and gives the next byte, or 0 at the end.
func (r *jsonReader) peek() byte {
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (r *jsonReader) skip(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

func (r *jsonReader) read(key string, depth int) error {
	switch r.peek() {
	case '{':
		return r.entries(key, object, '}', depth)
	case '[':
		return r.entries(key, list, ']', depth)
	case '"':
		text, err := r.quoted()
		if err != nil {
			return err
		}
		return r.add(key, leaf, vqt.StringValue(text))
	}
	v, length := literal(r.text[r.at:])
	if length == 0 {
		return r.expected("a value")
	}
	r.at += length
	return r.add(key, leaf, v)
}

func (r *jsonReader) entries(key string, s shape, closing byte, depth int) (err error) {
	if depth >= maxDepth {
		return errTooDeep
	}
	parent := len(r.nodes)
	if err := r.add(key, s, vqt.Value{}); err != nil {
		return err
	}
	if r.at++; r.skip(closing) {
		return nil
	}
	for more := true; more; more = r.skip(',') {
		name := ""
		if s == object {
			if r.peek() != '"' {
				return r.expected("a name in double quotes")
			}
			if name, err = r.quoted(); err != nil {
				return err
			}
			if !r.skip(':') {
				return r.expected("a colon")
			}
		}
		if err := r.read(name, depth+1); err != nil {
			return err
		}
	}
	if !r.skip(closing) {
		return r.expected("a comma or " + string(closing))
	}
	r.close(parent)
	return nil
}

func (r *jsonReader) quoted() (string, error) {
	text, start, escaped := r.text, r.at, false
	var bits byte
	for i := start + 1; i < len(text); i++ {
		switch c := text[i]; {
		case c > '\\' || c > '"' && c < '\\':
			bits |= c
		case c == '\\':
			escaped = true
			i++
		case c < ' ':
			r.at = i
			return "", r.expected("a closing quote")
		case c == '"':
			if r.at = i + 1; bits >= utf8.RuneSelf && !utf8.ValidString(text[start:i]) {
				return "", errNotUTF8
			} else if escaped {
				return unescape(text[start:r.at])
			}
			return text[start+1 : i], nil
		}
	}
	r.at = len(text)
	return "", r.expected("a closing quote")
}

func unescape(quoted string) (text string, err error) {
	if err := json.Unmarshal([]byte(quoted), &text); err != nil {
		return "", fmt.Errorf("not valid JSON: %w", err)
	}
	return text, nil
}

// literal reads the number or word that a text starts with. Its length is 0 if there is none.
func literal(text string) (v vqt.Value, length int) {
	switch {
	case text != "" && text[0]-'0' <= 9:
	case strings.HasPrefix(text, "true"):
		return vqt.BoolValue(true), len("true")
	case strings.HasPrefix(text, "false"):
		return vqt.BoolValue(false), len("false")
	case strings.HasPrefix(text, "null"):
		return vqt.Value{}, len("null")
	case strings.HasPrefix(text, "NaN"):
		return vqt.FloatValue(math.NaN()), len("NaN")
	case strings.HasPrefix(text, "Infinity"):
		return vqt.FloatValue(math.Inf(1)), len("Infinity")
	case strings.HasPrefix(text, "-Infinity"):
		return vqt.FloatValue(math.Inf(-1)), len("-Infinity")
	}
	return number(text)
}

// number reads JSON's numbers. One that no type holds stays text, and so keeps its digits.
func number(text string) (v vqt.Value, length int) {
	at := 0
	skip := func(a, b byte) bool {
		found := at < len(text) && (text[at] == a || text[at] == b)
		if found {
			at++
		}
		return found
	}
	digits := func() int {
		start := at
		for at < len(text) && text[at]-'0' <= 9 {
			at++
		}
		return at - start
	}
	skip('-', '-')
	if n := digits(); n == 0 || n > 1 && text[at-n] == '0' {
		return v, 0
	}
	whole := at
	if skip('.', '.') && digits() == 0 {
		return v, 0
	}
	if skip('e', 'E') {
		if skip('+', '-'); digits() == 0 {
			return v, 0
		}
	}
	if text = text[:at]; at > whole {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return vqt.FloatValue(f), at
		}
	} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return vqt.IntValue(n), at
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return vqt.UintValue(n), at
	}
	return vqt.StringValue(text), at
}
