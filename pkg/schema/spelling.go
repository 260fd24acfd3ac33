package schema

import (
	"slices"
	"strings"
)

// Choice gives the one of the place's fixed values from which text differs only in letter case, or "".
func (p Field) Choice(text string) string {
	if p.f == nil {
		return ""
	}
	return Respell(text, p.f.enum)
}

// Respell gives the only one of the names from which text differs in letter case alone, or "".
func Respell(text string, names []string) string {
	like := func(name string) bool { return strings.EqualFold(name, text) }
	if i := slices.IndexFunc(names, like); i >= 0 && names[i] != text && !slices.ContainsFunc(names[i+1:], like) {
		return names[i]
	}
	return ""
}
