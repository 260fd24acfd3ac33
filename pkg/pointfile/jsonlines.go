package pointfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"penstock/pkg/vqt"
)

// JSON is split here rather than by encoding/json, which is several times
// slower and refuses the NaN and Infinity that Python writes.

// anyType stands for a type that the value's spelling decides.
const anyType vqt.Type = 0xff

// members are the texts of a point's members, and empty where it has none.
type members struct{ item, value, quality, time, valueType string }

func (m *members) set(name, text string) error {
	var member *string
	switch name {
	case "item":
		member = &m.item
	case "value":
		member = &m.value
	case "quality":
		member = &m.quality
	case "time", "timestamp":
		member = &m.time
	case "type":
		member = &m.valueType
	default:
		if lower := strings.ToLower(name); lower != name {
			return m.set(lower, text)
		}
		return fmt.Errorf("unknown member %.60q: a point has item, value, quality, time and type", name)
	}
	if *member != "" {
		return fmt.Errorf("the member %q is given twice", name)
	}
	*member = text
	return nil
}

func (r *Reader) jsonRow(line string, into *vqt.Batch) error {
	var m members
	err := eachEntry(line, "{}", func(s string) (string, error) {
		name, s := token(s)
		s, colon := strings.CutPrefix(skipSpace(s), ":")
		text, s := token(s)
		if !colon || text == "" || !isString(name) {
			return "", errSyntax
		}
		name, err := unquote(name)
		if err != nil {
			return "", err
		}
		return s, m.set(name, text)
	})
	if err != nil {
		return err
	}
	p, err := r.jsonPoint(m)
	if err != nil {
		return err
	}
	r.untimed = !isGiven(m.time)
	return r.add(into, p)
}

func (r *Reader) jsonPoint(m members) (p vqt.Point, err error) {
	if !isString(m.item) {
		return p, errors.New(`the point needs an "item", which is a string`)
	}
	if m.value == "" && m.quality == "" {
		return p, errors.New(`the point has no "value"`)
	}
	if p.Item, err = parseMember(m.item, r.item); err != nil {
		return p, err
	}
	if isGiven(m.quality) {
		if p.Quality, err = parseMember(m.quality, ParseQuality); err != nil {
			return p, err
		}
	}
	to := anyType
	if isGiven(m.valueType) {
		if to, err = parseMember(m.valueType, vqt.ParseType); err != nil {
			return p, err
		}
	}
	if p.Value, err = r.jsonValue(m.value, to); err != nil {
		return p, err
	}
	switch {
	case !isGiven(m.time):
		p.Time = r.options.Now().UnixNano()
	case isString(m.time):
		p.Time, err = parseMember(m.time, func(text string) (int64, error) { return r.clock.read(text, p.Item) })
	default:
		p.Time, err = jsonEpoch(m.time)
	}
	return p, err
}

// jsonEpoch reads milliseconds, or a finer unit where they would be out of range.
func jsonEpoch(text string) (int64, error) {
	switch unit, ok := epochUnit(text); {
	case !ok:
		return ParseEpoch(text, milliseconds)
	case unit > milliseconds:
		return 0, fmt.Errorf("the time %.60s counts milliseconds, so it is in 1970: if it is in seconds, multiply it by 1000 or put it in quotes", text)
	default:
		return ParseEpoch(text, unit)
	}
}

func parseMember[T any](text string, parse func(string) (T, error)) (v T, err error) {
	if text, err = unquote(text); err != nil {
		return v, err
	}
	return parse(text)
}

func (r *Reader) jsonValue(text string, to vqt.Type) (vqt.Value, error) {
	switch {
	case !isGiven(text):
		return vqt.Value{}, nil
	case text[0] == '[' && (to == anyType || to.IsArray()):
		return r.jsonArray(text, to)
	case to != anyType && (text[0] == '[' || to.IsArray() || to.HasData() && !isString(text)):
		return vqt.Value{}, fmt.Errorf("%.60q is not of type %s", text, to)
	case isString(text):
		if to == anyType {
			to = vqt.String
		}
		return parseMember(text, func(s string) (vqt.Value, error) { return r.parseAs(s, to) })
	case text[0] == '{':
		return vqt.Value{}, errors.New("a value cannot be an object: push each member as an item, or the object as a string")
	case to == vqt.DateTime:
		ns, err := ParseEpoch(text, milliseconds)
		return vqt.TimeValue(ns), err
	case to != anyType:
		return r.parseAs(text, to)
	}
	if v, ok := shortNumber(text, '.'); ok {
		return v, nil
	} else if f := formOf(text); f != notNumber {
		return parseNumber(text, f)
	}
	if v, ok := parseWord(text); ok {
		return v, nil
	}
	return vqt.Value{}, fmt.Errorf("%.60q is not a JSON value: a string needs double quotes", text)
}

// jsonArray gives an array of no stated type the widest type among its elements.
func (r *Reader) jsonArray(text string, to vqt.Type) (vqt.Value, error) {
	elem, widest := anyType, vqt.Null
	if to != anyType {
		elem = to.Elem()
	}
	elems := r.elements[:0]
	err := eachEntry(text, "[]", func(s string) (string, error) {
		entry, s := token(s)
		switch {
		case entry == "":
			return "", errSyntax
		case entry[0] == '[':
			return "", errors.New("an array cannot hold arrays")
		case len(elems) >= vqt.MaxValueSize/8:
			return "", fmt.Errorf("an array holds at most %d elements", len(elems))
		}
		v, err := r.jsonValue(entry, elem)
		if err != nil {
			return "", fmt.Errorf("element %d: %w", len(elems)+1, err)
		}
		elems, widest = append(elems, v), max(widest, v.Type)
		return s, nil
	})
	switch r.elements = elems; {
	case err != nil:
		return vqt.Value{}, err
	case elem != anyType:
		widest = elem
	case widest == vqt.Null:
		widest = vqt.Float64
	}
	return vqt.ArrayValue(widest, elems)
}

var errSyntax = errors.New(`this is not valid JSON: each line holds one whole object, such as {"item": "flow", "value": 1.5}`)

// eachEntry walks a list between brackets. The function takes one entry from
// the start of its text and gives the rest.
func eachEntry(s, brackets string, entry func(string) (string, error)) (err error) {
	s, opened := strings.CutPrefix(strings.TrimSpace(s), brackets[:1])
	s, closed := strings.CutSuffix(s, brackets[1:])
	if !opened || !closed {
		return errSyntax
	}
	for more := skipSpace(s) != ""; more; {
		if s, err = entry(s); err != nil {
			return err
		}
		if s, more = strings.CutPrefix(skipSpace(s), ","); !more && s != "" {
			return errSyntax
		}
	}
	return nil
}

func skipSpace(s string) string {
	for s != "" && s[0] <= ' ' {
		s = s[1:]
	}
	return s
}

// token cuts off the first value, and gives "" if there is no whole one.
func token(s string) (text, rest string) {
	s = skipSpace(s)
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			if i = stringEnd(s, i); i < 0 {
				return "", s
			} else if depth == 0 {
				return s[:i+1], s[i+1:]
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case ',', ':', ' ', '\t':
			if depth == 0 {
				return s[:i], s[i:]
			}
		}
	}
	if depth != 0 {
		return "", s
	}
	return s, ""
}

// stringEnd gives the index of the quote that closes the one at i, or -1.
func stringEnd(s string, i int) int {
	for escaped := true; escaped; {
		n := strings.IndexByte(s[i+1:], '"')
		if n < 0 {
			return -1
		}
		i, escaped = i+1+n, false
		for j := i - 1; s[j] == '\\'; j-- {
			escaped = !escaped
		}
	}
	return i
}

func isGiven(text string) bool { return text != "" && text != "null" }

func isString(text string) bool { return text != "" && text[0] == '"' }

// unquote gives a string token's content, and any other token as it is.
func unquote(text string) (string, error) {
	if !isString(text) {
		return text, nil
	}
	if strings.IndexByte(text, '\\') < 0 {
		return text[1 : len(text)-1], nil
	}
	var s string
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return "", fmt.Errorf("this is not valid JSON: %w", err)
	}
	return s, nil
}
