// Package template makes topics and keys from an item's path. Whatever an item
// is called, its text adds no level, wildcard or illegal character.
package template

import (
	"fmt"
	"strconv"
	"strings"

	"penstock/pkg/model"
)

const placeholders = "{path}, {name}, {parent}, {parent_name}, {relative}, {source}, {source_name} and a level such as {3} or {-2}"

// Template is text with placeholders in braces. The zero value is the empty text.
type Template struct {
	syntax Syntax
	parts  []part
}

// part is literal text, or a placeholder that picks names from the two paths.
type part struct {
	literal string
	pick    func(item, source []string) []string
	shape   shape
}

// shape is what a placeholder's names make up.
type shape int

const (
	oneName shape = iota
	relativePath
	absolutePath
)

// Parse reads a template, and refuses one whose own text breaks the syntax.
func Parse(text string, syntax Syntax) (Template, error) {
	t := Template{syntax: syntax}
	var sample strings.Builder // the text, with a letter for each placeholder
	for rest := text; rest != ""; {
		var p part
		switch brace := strings.IndexAny(rest, "{}"); {
		case brace < 0:
			p.literal, rest = rest, ""
		case brace > 0:
			p.literal, rest = rest[:brace], rest[brace:]
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			p.literal, rest = rest[:1], rest[2:]
		default:
			name, after, closed := strings.Cut(rest[1:], "}")
			if rest[0] == '}' || !closed {
				return Template{}, fmt.Errorf("%.60q has an unmatched brace: write {{ or }} for a brace itself", text)
			}
			if p, rest = placeholder(name), after; p.pick == nil {
				return Template{}, fmt.Errorf("unknown placeholder {%.60s}: there are %s", name, placeholders)
			}
			sample.WriteByte('x')
		}
		sample.WriteString(p.literal)
		t.parts = append(t.parts, p)
	}
	if text != "" {
		if fault := syntax.fault(sample.String()); fault != "" {
			return Template{}, invalid(text, fault)
		}
	}
	return t, nil
}

// placeholder gives a part with no pick if the name is unknown.
func placeholder(name string) part {
	switch name {
	case "path":
		return part{shape: absolutePath, pick: func(item, _ []string) []string { return item }}
	case "parent":
		return part{shape: absolutePath, pick: func(item, _ []string) []string { return item[:max(0, len(item)-1)] }}
	case "source":
		return part{shape: absolutePath, pick: func(_, source []string) []string { return source }}
	case "relative":
		return part{shape: relativePath, pick: relative}
	case "source_name":
		return part{pick: func(_, source []string) []string { return level(source, -1) }}
	case "name":
		name = "-1"
	case "parent_name":
		name = "-2"
	}
	n, err := strconv.Atoi(name)
	if err != nil || n == 0 || n < -model.MaxPathDepth || n > model.MaxPathDepth {
		return part{}
	}
	return part{pick: func(item, _ []string) []string { return level(item, n) }}
}

// level picks the nth name, counting from the end if n is negative.
func level(names []string, n int) []string {
	if n < 0 {
		n += len(names) + 1
	}
	if n < 1 || n > len(names) {
		return nil
	}
	return names[n-1 : n]
}

// relative picks the names below the source, or all if the item is elsewhere.
func relative(item, source []string) []string {
	for i, name := range source {
		if i == len(item) || item[i] != name {
			return item
		}
	}
	return item[len(source):]
}

// Fixed reports whether the template has no placeholder.
func (t Template) Fixed() bool {
	for _, p := range t.parts {
		if p.pick != nil {
			return false
		}
	}
	return true
}

// Expand fills in the paths of an item and of its source. It allocates, so keep
// the result for each item.
func (t Template) Expand(item, source string) string {
	if len(t.parts) == 1 && t.parts[0].pick == nil {
		return t.parts[0].literal
	}
	var text []byte
	for _, p := range t.parts {
		if text = append(text, p.literal...); p.pick != nil {
			text = t.syntax.appendNames(text, p.pick(model.Split(item), model.Split(source)), p.shape)
		}
	}
	return t.syntax.fit(text)
}
