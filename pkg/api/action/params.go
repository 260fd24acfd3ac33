package action

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"penstock/pkg/model"
	"penstock/pkg/schema"
)

// params reads a JSON object. Names ignore case, and null counts as left out, except for value.
// It keeps the first fault, so that an action can read on and ask once.
type params struct {
	members map[string]any
	place   string // such as "tls."
	asked   []string
	fault   *error
}

func (p *params) fail(name, format string, args ...any) {
	*p.fault = cmp.Or(*p.fault, model.Invalid("%s%s: %s", p.place, name, fmt.Sprintf(format, args...)))
}

// value tells a null from a member that is left out.
func (p *params) value(name string) (value any, given bool) {
	p.asked = append(p.asked, name)
	if value, given = p.members[name]; given {
		return value, true
	}
	for key, value := range p.members {
		if strings.EqualFold(key, name) {
			return value, true
		}
	}
	return nil, false
}

func member[T any](p *params, name, expected string) T {
	value, _ := p.value(name)
	typed, ok := value.(T)
	if !ok && value != nil {
		p.fail(name, "expected %s", expected)
	}
	return typed
}

func (p *params) text(name string) string { return member[string](p, name, "a string") }

func (p *params) required(name string) string {
	text := p.text(name)
	if text == "" {
		p.fail(name, "a value is required")
	}
	return text
}

func (p *params) integer(name string, otherwise int) int {
	number := member[json.Number](p, name, "a whole number")
	n, err := number.Int64()
	if number == "" {
		return otherwise
	} else if err != nil || n != int64(int32(n)) {
		p.fail(name, "expected a whole number of 32 bits")
	}
	return int(n)
}

// choice gives one of the options, the first if the member is left out.
func (p *params) choice(name string, options ...string) string {
	text := cmp.Or(p.text(name), options[0])
	if i := slices.IndexFunc(options, func(option string) bool { return strings.EqualFold(option, text) }); i >= 0 {
		return options[i]
	}
	p.fail(name, "expected one of %s, not %.64q", strings.Join(options, ", "), text)
	return ""
}

func (p *params) texts(name string) (texts []string) {
	for _, element := range member[[]any](p, name, "an array of strings") {
		text, ok := element.(string)
		if texts = append(texts, text); !ok {
			p.fail(name, "expected an array of strings")
		}
	}
	return texts
}

func (p *params) object(name string) *params {
	return &params{members: member[map[string]any](p, name, "an object"), place: p.place + name + ".", fault: p.fault}
}

func (p *params) objects(name string) (objects []*params) {
	for i, element := range member[[]any](p, name, "an array of objects") {
		members, ok := element.(map[string]any)
		if objects = append(objects, &params{members: members, place: fmt.Sprintf("%s%s[%d].", p.place, name, i), fault: p.fault}); !ok {
			p.fail(name, "expected an array of objects")
		}
	}
	return objects
}

// done gives the first fault. A member that nobody asked for is one, since it may be a misspelt setting.
func (p *params) done() error {
	for _, key := range slices.Sorted(maps.Keys(p.members)) {
		if *p.fault == nil && !slices.ContainsFunc(p.asked, func(name string) bool { return strings.EqualFold(name, key) }) {
			p.fail(fmt.Sprintf("%.64s", key), "unknown property; the nearest is %q", schema.Nearest(key, p.asked))
		}
	}
	return *p.fault
}

// page reads the params of a list, and answers with that part of the names.
func (c *call) page(names []string) error {
	part, skip, most := c.params.text("partialName"), c.params.integer("skipRecords", 0), c.params.integer("maxRecords", -1)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
	c.Result["totalRecordCount"] = len(names)
	if names = names[min(max(skip, 0), len(names)):]; most >= 0 {
		names = names[:min(most, len(names))]
	}
	c.Result["data"] = append([]string{}, names...)
	return c.params.done()
}
