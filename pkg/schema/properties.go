package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"penstock/pkg/kind"
)

// None is the text of no properties.
const None = "{}"

// parse reads properties, keeping every digit of their numbers. "" is none.
func parse(properties string) (map[string]any, error) {
	if properties == "" || properties == None {
		return map[string]any{}, nil
	}
	value, err := parseValue(properties)
	if err != nil {
		return nil, fmt.Errorf("properties are not JSON: %w", err)
	}
	values, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("properties must be a JSON object")
	}
	return values, nil
}

func parseValue(text string) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return nil, errors.New("more text follows the value")
	}
	return value, nil
}

// format writes what parse read. Keys are sorted, so equal values give equal text.
func format(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // what came from JSON goes back into it
	return strings.TrimSuffix(text.String(), "\n")
}

// Merge applies a JSON merge patch, in which null removes a property, and with
// it a section that has nothing else. Equal results have equal text.
func Merge(properties, patch string) (string, error) {
	values, err := parse(properties)
	if err != nil {
		return "", err
	}
	changes, err := parse(patch)
	if err != nil {
		return "", err
	}
	if merge(values, changes); len(values) == 0 {
		return None, nil
	}
	return format(values), nil
}

func merge(values, changes map[string]any) {
	for key, change := range changes {
		nested, ok := change.(map[string]any)
		if !ok {
			if values[key] = change; change == nil {
				delete(values, key)
			}
			continue
		}
		section, ok := values[key].(map[string]any)
		if !ok {
			section = map[string]any{}
		}
		merge(section, nested)
		if values[key] = section; len(section) == 0 && len(nested) > 0 {
			delete(values, key)
		}
	}
}

// Effective gives properties with every default filled in. It redacts nothing.
func Effective(k kind.Name, properties string) (string, error) {
	d, err := lookUp(k)
	if err != nil {
		return "", err
	}
	values, err := parse(properties)
	if err != nil {
		return "", err
	}
	return format(d.root.effective(values)), nil
}

// effective gives nil for a property that is neither set nor has a value worth showing.
func (f *field) effective(value any) any {
	members, _ := value.(map[string]any)
	switch {
	case f.form == formSection && (members != nil || !f.optional):
		filled := map[string]any{}
		for _, c := range f.fields {
			if member := c.effective(members[c.name]); member != nil && !c.replaced(members) {
				filled[c.name] = member
			}
		}
		if len(filled) == 0 && members == nil {
			return nil
		}
		return filled
	case value != nil || f.defaultText() == "":
		return value
	}
	return f.typed(f.defaultText())
}

// Difference is a property that changed. The values are JSON, redacted, and empty where not set.
type Difference struct{ Name, Old, New string }

// Diff compares two valid sets of properties, and orders the result by name.
func Diff(k kind.Name, before, after string) []Difference {
	if before == after {
		return nil
	}
	changed := map[string]*Difference{}
	old, shownOld := flatten(k, before)
	now, shownNow := flatten(k, after)
	for _, names := range []map[string]string{old, now} {
		for name := range names {
			if old[name] != now[name] {
				changed[name] = &Difference{name, shownOld[name], shownNow[name]}
			}
		}
	}
	var differences []Difference
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		differences = append(differences, *changed[name])
	}
	return differences
}

// flatten gives each property's JSON by dotted name, as it is and as it may be shown.
func flatten(k kind.Name, properties string) (plain, shown map[string]string) {
	values, _ := parse(properties)
	plain = map[string]string{}
	flattenInto(plain, "", values)
	if !redact(k, values) {
		return plain, plain
	}
	shown = map[string]string{}
	flattenInto(shown, "", values)
	return plain, shown
}

func flattenInto(flat map[string]string, section string, values map[string]any) {
	for key, value := range values {
		if nested, ok := value.(map[string]any); ok && len(nested) > 0 {
			flattenInto(flat, join(section, key), nested)
		} else {
			flat[join(section, key)] = format(value)
		}
	}
}
