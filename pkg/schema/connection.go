package schema

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"penstock/pkg/kind"
)

// Connect gives properties with those of a Connection in place of the reference to it.
func Connect(properties string, r kind.Reference, connection string) (string, error) {
	shared, err := parse(connection)
	connected, ownErr := editSection(properties, r.Section, func(section map[string]any) {
		own, _ := shared[r.Protocol].(map[string]any)
		delete(section, kind.ReferenceName)
		maps.Copy(section, own)
	})
	return connected, cmp.Or(err, ownErr)
}

// Redirect gives properties whose reference names another path.
func Redirect(properties string, r kind.Reference, path string) (string, error) {
	return editSection(properties, r.Section, func(section map[string]any) { section[kind.ReferenceName] = path })
}

func editSection(properties, name string, edit func(section map[string]any)) (string, error) {
	values, err := parse(properties)
	var at any = values
	for key := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '.' }) {
		at = memberOf(at, key)
	}
	section, _ := at.(map[string]any)
	if section == nil {
		return "", cmp.Or(err, Faultf(name, "it is not set"))
	}
	edit(section)
	return format(values), nil
}

// memberOf gives a member of a section or an element of a list, or nil.
func memberOf(holder any, key string) any {
	list, _ := holder.([]any)
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) {
		return list[i]
	}
	section, _ := holder.(map[string]any)
	return section[key]
}
