package workbook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/orisano/gosax"
)

// maxText bounds one tag, and the text of one cell. Excel's own limit is 32,767 characters.
const maxText = 16 << 20

var errLongText = fmt.Errorf("a cell is longer than %d MiB", maxText>>20)

// scanner walks the tags of a large part. After a fault it finds no more, so callers check err once.
type scanner struct {
	events *gosax.Reader
	// source counts what is read for one event, which the library would buffer whatever its size.
	source io.LimitedReader
	// name, which has no prefix, and attributes are those of the latest tag. They last until the next.
	name, attributes []byte
	starts           bool
	// text gathers all that stands between tags while gathering is set.
	text      []byte
	gathering bool
	err       error
}

func (b *workbook) scan(part string) (*scanner, error) {
	r, err := b.open(part)
	s := &scanner{source: io.LimitedReader{R: r}}
	s.events = gosax.NewReaderSize(&s.source, 64<<10)
	s.events.EmitSelfClosingTag = true
	return s, err
}

// within moves to the next tag, and reports whether that is before the end of an element.
func (s *scanner) within(element string) bool {
	for s.err == nil {
		s.source.N = maxText
		event, err := s.events.Event()
		switch kind := event.Type(); {
		case s.source.N == 0 || len(s.text) > maxText:
			s.err = errLongText
		case errors.Is(err, io.EOF) || kind == gosax.EventEOF:
			s.err = fmt.Errorf("the XML ends before </%s>", element)
		case err != nil:
			s.err = err
		case kind == gosax.EventStart || kind == gosax.EventEnd:
			s.name, s.attributes = gosax.Name(event.Bytes)
			for i, c := range s.name {
				if c == ':' {
					s.name = s.name[i+1:]
					break
				}
			}
			s.starts = kind == gosax.EventStart
			return s.starts || string(s.name) != element
		case s.gathering && kind == gosax.EventText:
			event.Bytes, s.err = gosax.Unescape(event.Bytes)
			s.text = append(s.text, event.Bytes...)
		case s.gathering && kind == gosax.EventCData:
			s.text = append(s.text, bytes.TrimSuffix(bytes.TrimPrefix(event.Bytes, []byte("<![CDATA[")), []byte("]]>"))...)
		}
	}
	return false
}

func (s *scanner) at(element string) bool { return s.starts && string(s.name) == element }

// find moves to the next start of an element within a parent.
func (s *scanner) find(element, parent string) bool {
	for s.within(parent) {
		if s.at(element) {
			return true
		}
	}
	return false
}

// attribute takes the next of the latest tag's attributes. It gives no key after the last.
func (s *scanner) attribute() (key, value []byte) {
	a, rest, err := gosax.NextAttribute(s.attributes)
	if s.attributes, s.err = rest, cmp.Or(s.err, err); len(a.Value) < len(`""`) {
		return nil, nil
	}
	return a.Key, a.Value[1 : len(a.Value)-1]
}

// gather adds the content of the element that has just started to text.
func (s *scanner) gather(element string) {
	for s.gathering = true; s.within(element); {
		continue
	}
	s.gathering = false
}

// richText gives the runs of text in the element that has just started, less their phonetic guides.
func (s *scanner) richText(element string) string {
	for s.text = s.text[:0]; s.within(element); {
		if s.at("t") {
			s.gather("t")
		} else if s.at("rPh") {
			s.find("", "rPh")
		}
	}
	return s.unescaped()
}

// escapes is how a cell holds what XML cannot, as _x000D_ for a carriage return.
var escapes = regexp.MustCompile(`(_x[0-9A-Fa-f]{4}_)+`)

func (s *scanner) unescaped() string {
	text := string(s.text)
	if !utf8.ValidString(text) {
		s.err = cmp.Or(s.err, errors.New("a cell's text is not UTF-8"))
	}
	if !strings.Contains(text, "_x") {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(run string) string {
		var units []uint16
		for ; run != ""; run = run[len("_x0000_"):] {
			unit, _ := strconv.ParseUint(run[2:6], 16, 16) // which the pattern has checked
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
