package syntax

import (
	"fmt"
	"strings"

	"penstock/pkg/lua53/internal/number"
)

// The kind of a keyword or a symbol is its text. These are the other kinds.
const (
	kindEOF    = "<eof>"
	kindName   = "<name>"
	kindNumber = "<number>"
	kindString = "<string>"
)

type token struct {
	kind  string
	text  string // as written
	value string // of a string
	line  int
}

// fault is a syntax error. It travels as a panic, which Compile recovers.
type fault struct {
	line    int
	message string
}

type lexer struct {
	source string
	start  int // of the token being read
	at     int
	line   int
}

func (x *lexer) fail(message string) {
	near := kindEOF
	if x.at < len(x.source) || x.start < x.at && !strings.HasPrefix(message, "unfinished") {
		near = fmt.Sprintf("'%.40s'", x.source[x.start:min(x.at, len(x.source))])
	}
	panic(fault{x.line, message + " near " + near})
}

// peek gives the character at an offset, or 0 after the end.
func (x *lexer) peek(offset int) byte {
	if x.at+offset < len(x.source) {
		return x.source[x.at+offset]
	}
	return 0
}

func (x *lexer) accept(text string) bool {
	found := strings.HasPrefix(x.source[x.at:], text)
	if found {
		x.at += len(text)
	}
	return found
}

func (x *lexer) acceptNewline() bool {
	found := x.accept("\r\n") || x.accept("\n\r") || x.accept("\n") || x.accept("\r")
	if found {
		x.line++
	}
	return found
}

func (x *lexer) skipSpace() {
	for strings.IndexByte(number.Space, x.peek(0)) >= 0 {
		if !x.acceptNewline() {
			x.at++
		}
	}
}

func (x *lexer) skipLine() {
	for x.at < len(x.source) && x.peek(0) != '\n' && x.peek(0) != '\r' {
		x.at++
	}
}

func (x *lexer) next() token {
	for x.skipSpace(); x.accept("--"); x.skipSpace() {
		if _, ok := x.longString("comment"); !ok {
			x.skipLine()
		}
	}
	x.start = x.at
	var t token
	switch c := x.peek(0); {
	case x.at == len(x.source):
		t.kind = kindEOF
	case isDigit(c) || c == '.' && isDigit(x.peek(1)):
		t.kind = kindNumber
		x.numeral()
	case isWord(c):
		t.kind = x.word()
	case c == '"' || c == '\'':
		t.kind, t.value = kindString, x.quotedString()
	default:
		if value, ok := x.longString("string"); ok {
			t.kind, t.value = kindString, value
		} else {
			t.kind = x.symbol()
		}
	}
	t.text, t.line = x.source[x.start:x.at], x.line
	return t
}

func isDigit(c byte) bool { return number.Digit(c) < 10 }
func isWord(c byte) bool  { return number.Digit(c) < 36 || c == '_' }

func (x *lexer) word() (kind string) {
	for isWord(x.peek(0)) {
		x.at++
	}
	switch word := x.source[x.start:x.at]; word {
	case "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if",
		"in", "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while":
		return word
	}
	return kindName
}

func (x *lexer) symbol() (kind string) {
	for _, long := range [...]string{"...", "..", "::", "<<", ">>", "//", "==", "~=", "<=", ">="} {
		if x.accept(long) {
			return long
		}
	}
	x.at++
	return x.source[x.start:x.at]
}

func (x *lexer) numeral() {
	exponent := byte('e')
	if number.IsHex(x.source[x.at:]) {
		exponent = 'p'
		x.at += 2
	}
	for c := x.peek(0); number.Digit(c) < 16 || c == '.' || c|0x20 == exponent; c = x.peek(0) {
		x.at++
		if sign := x.peek(0); c|0x20 == exponent && (sign == '+' || sign == '-') {
			x.at++
		}
	}
	if _, ok := number.Parse(x.source[x.start:x.at]); !ok {
		x.fail("malformed number")
	}
}

// longString reads the text between long brackets, if one opens here.
func (x *lexer) longString(what string) (value string, ok bool) {
	level := 0
	for x.peek(0) == '[' && x.peek(1+level) == '=' {
		level++
	}
	if x.peek(0) != '[' || x.peek(1+level) != '[' {
		return "", false
	}
	x.at += level + 2
	closing, first := "]"+strings.Repeat("=", level)+"]", x.line
	x.acceptNewline()
	var text []byte
	for !x.accept(closing) {
		switch {
		case x.at == len(x.source):
			x.fail(fmt.Sprintf("unfinished long %s (starting at line %d)", what, first))
		case x.acceptNewline():
			text = append(text, '\n')
		default:
			text = append(text, x.peek(0))
			x.at++
		}
	}
	return string(text), true
}

func (x *lexer) quotedString() string {
	quote := x.source[x.at : x.at+1]
	x.at++
	var text []byte
	for !x.accept(quote) {
		switch c := x.peek(0); {
		case x.at == len(x.source) || c == '\n' || c == '\r':
			x.fail("unfinished string")
		case x.accept(`\`):
			text = x.escape(text)
		default:
			text = append(text, c)
			x.at++
		}
	}
	return string(text)
}

func (x *lexer) escape(text []byte) []byte {
	switch simple := strings.IndexByte(`abfnrtv\"'`, x.peek(0)); {
	case simple >= 0:
		x.at++
		return append(text, "\a\b\f\n\r\t\v\\\"'"[simple])
	case x.acceptNewline():
		return append(text, '\n')
	case x.accept("z"):
		x.skipSpace()
		return text
	case x.accept("x"):
		return append(text, byte(x.digits(16, 2, 2, 0xff)))
	case x.accept("u{"):
		code := x.digits(16, 1, len(x.source), MaxCodePoint)
		if !x.accept("}") {
			x.fail("missing '}'")
		}
		return AppendCodePoint(text, code)
	case isDigit(x.peek(0)):
		return append(text, byte(x.digits(10, 1, 3, 0xff)))
	}
	x.at++
	x.fail("invalid escape sequence")
	return nil
}

func (x *lexer) digits(base, fewest, most, greatest int) (value int) {
	count := 0
	for ; count < most && number.Digit(x.peek(0)) < base; count++ {
		value = value*base + number.Digit(x.peek(0))
		x.at++
		if value > greatest {
			x.fail("escape value too large")
		}
	}
	if count < fewest {
		x.fail("hexadecimal digit expected")
	}
	return value
}

// MaxCodePoint is the greatest value that Lua 5.3 writes as UTF-8.
const MaxCodePoint = 0x10ffff

// AppendCodePoint writes UTF-8 as Lua does, which unlike Go allows surrogates.
func AppendCodePoint(dst []byte, code int) []byte {
	if 0xd800 <= code && code <= 0xdfff {
		return append(dst, 0xed, 0x80|byte(code>>6)&0x3f, 0x80|byte(code)&0x3f)
	}
	return append(dst, string(rune(code))...)
}
