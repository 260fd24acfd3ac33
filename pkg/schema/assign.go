package schema

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"penstock/pkg/kind"
)

// Assign turns pairs such as limits.latency=2s into a merge patch. Each value
// takes its property's type; a list, map or section is written as JSON. An empty
// value restores the default, as does null where it cannot be a string.
func Assign(k kind.Name, pairs []string) (string, error) {
	d, err := lookUp(k)
	if err != nil {
		return "", err
	}
	patch := map[string]any{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return "", fmt.Errorf("%.64q is not NAME=VALUE", pair)
		}
		if err := d.root.assign(patch, "", name, text); err != nil {
			return "", err
		}
	}
	return format(patch), nil
}

func (f *field) assign(patch map[string]any, section, name, text string) error {
	key, rest, nested := strings.Cut(name, ".")
	if f.form == formMap { // whose keys may hold dots
		key, nested = name, false
	}
	c, full := f.child(key), join(section, key)
	switch {
	case c == nil:
		return f.unknown(section, key)
	case nested && c.form != formSection && c.form != formMap:
		return Faultf(join(section, name), "%s is a %s, which is set as a whole", full, c.form)
	case nested:
		inner, ok := patch[key].(map[string]any)
		if !ok {
			inner = map[string]any{}
			patch[key] = inner
		}
		return c.assign(inner, full, rest, text)
	case text == "", text == "null" && c.form != formString:
		patch[key] = nil
	case c.form == formSection, c.form == formList, c.form == formMap:
		value, err := parseValue(text)
		if err != nil {
			return Faultf(full, "expected %s, written as JSON: %w", c.expected(), err)
		}
		patch[key] = value
	default:
		patch[key] = c.typed(text)
	}
	return nil
}

// typed gives the JSON value that text means for a scalar. Text that does not
// fit stays a string, for Decode to refuse.
func (f *field) typed(text string) any {
	switch f.form {
	case formAny, formNumber:
		return Field{f: f}.Bare(text)
	case formBool:
		if b, err := strconv.ParseBool(text); err == nil {
			return b
		}
	case formInteger, formSize:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return json.Number(strconv.FormatInt(n, 10))
		}
	}
	return text
}
