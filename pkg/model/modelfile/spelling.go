package modelfile

import (
	"slices"
	"strings"

	"penstock/pkg/schema"
)

// respell puts right the letter case of the members that a place declares, or that are among the keys.
// The names in a map are the user's own, and stay.
func (f *file) respell(members []member, place schema.Field, keys ...string) error {
	for i, m := range members {
		if m.name == strings.ToLower(m.name) { // as all declared names are
			continue
		}
		name := schema.Respell(m.name, append(place.Names(), keys...))
		if name == "" {
			continue
		}
		if other := slices.IndexFunc(members, func(m member) bool { return m.name == name }); other >= 0 {
			return f.errorAt(m.line, "%.64q is set twice, also on line %d", name, members[other].line)
		}
		members[i].name = name
	}
	return nil
}
