package schema

import (
	"encoding/json"
	"strconv"
	"strings"

	"penstock/pkg/kind"
)

// Field is a place in a kind's properties, for readers of formats in which a
// bare word has no type of its own. The zero Field is a place that is not declared.
type Field struct {
	f     *field
	inMap bool
}

// Root gives the place of a kind's properties as a whole.
func Root(k kind.Name) Field { return Field{f: declarations()[k].root} }

// Member gives the place of a member of a section or map, or of an element of a list.
func (p Field) Member(name string) Field {
	switch {
	case p.f == nil || p.f.form == formAny:
		return p
	case p.f.elem != nil:
		return Field{p.f.elem, p.f.form == formMap}
	}
	return Field{f: p.f.child(name)}
}

// Names lists the members of a section as they are declared.
func (p Field) Names() []string {
	if p.f == nil {
		return nil
	}
	names := make([]string, len(p.f.fields))
	for i, c := range p.f.fields {
		names[i] = c.name
	}
	return names
}

// Bare gives the JSON value that text without quotes means here. Where a string
// is expected it stays as written, so that a password 0123 or a topic 1.10 survives.
func (p Field) Bare(text string) any {
	switch f := p.f; {
	case f == nil, f.form == formString && f.enum == nil && !p.inMap:
		return text
	case isNumber(text):
		return json.Number(text)
	case f.form == formBool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true
		case "false", "no", "off":
			return false
		}
	case f.form == formInteger, f.form == formSize:
		if n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64); err == nil {
			return json.Number(strconv.FormatInt(n, 10))
		}
	case text == "true", text == "false":
		return text == "true"
	case f.form == formAny && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
		return strings.EqualFold(text, "true")
	}
	return text
}

func isNumber(text string) bool {
	return text != "" && strings.ContainsRune("-0123456789", rune(text[0])) && json.Valid([]byte(text))
}
