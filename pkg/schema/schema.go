// Package schema reads the declarations of package kind: it decodes, checks,
// explains, merges and redacts properties.
//
// Properties are the text of a JSON object. A nested one is named with dots,
// and an element of a list by its index, as in data_store_sets.0.name.
package schema

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// Error is a fault in one property.
type Error struct {
	// Property is empty if the fault is in the object as a whole.
	Property string
	Err      error
}

// Faultf makes an *Error for a property.
func Faultf(property, format string, args ...any) error {
	return &Error{Property: property, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string {
	if e.Property == "" {
		return e.Err.Error()
	}
	return e.Property + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// form is how a value is written. The texts are what Explain calls the types.
type form string

const (
	formString   form = "string"
	formBool     form = "bool"
	formInteger  form = "integer"
	formNumber   form = "number"
	formDuration form = "duration"
	formSize     form = "size"
	formType     form = "value type"
	formAny      form = "value"
	formSection  form = "section"
	formList     form = "list"
	formMap      form = "map"
)

// field is a declaration, read once.
type field struct {
	name  string
	index []int // in the enclosing struct
	form  form
	doc   string
	enum  []string

	def, min, max    string
	secret, required bool
	optional         bool   // a section behind a pointer
	system           bool   // only the system sets it
	unless           string // a neighbour that stands in for this field when it is set

	fields []*field // of a section
	elem   *field   // of a list or map
}

type declaration struct {
	name kind.Name
	typ  reflect.Type
	root *field
}

var declarations = sync.OnceValue(func() map[kind.Name]declaration {
	all := map[kind.Name]declaration{}
	for _, d := range kind.All() {
		typ := reflect.TypeOf(d.Spec).Elem()
		all[d.Name] = declaration{d.Name, typ, declare(typ, "")}
	}
	return all
})

func declare(typ reflect.Type, tag reflect.StructTag) *field {
	f := &field{
		name: tag.Get("json"), doc: tag.Get("doc"),
		def: tag.Get("default"), min: tag.Get("min"), max: tag.Get("max"),
		secret: tag.Get("secret") == "true", required: tag.Get("required") == "true",
	}
	if enum := tag.Get("enum"); enum != "" {
		f.enum = strings.Split(enum, ",")
	}
	if typ.Kind() == reflect.Pointer {
		f.optional, typ = true, typ.Elem()
	}
	switch f.form = formOf(typ); f.form {
	case formList, formMap:
		f.elem = declare(typ.Elem(), "")
	case formSection:
		for _, member := range reflect.VisibleFields(typ) {
			if !member.Anonymous {
				child := declare(member.Type, member.Tag)
				child.index, child.unless = member.Index, typ.Field(member.Index[0]).Tag.Get("unless")
				child.system = member.Tag.Get("system") == "true"
				f.fields = append(f.fields, child)
			}
		}
	}
	return f
}

func formOf(typ reflect.Type) form {
	switch typ {
	case reflect.TypeFor[time.Duration]():
		return formDuration
	case reflect.TypeFor[kind.Size]():
		return formSize
	case reflect.TypeFor[vqt.Type]():
		return formType
	}
	switch typ.Kind() {
	case reflect.String:
		return formString
	case reflect.Bool:
		return formBool
	case reflect.Int, reflect.Int32, reflect.Int64:
		return formInteger
	case reflect.Float64:
		return formNumber
	case reflect.Interface:
		return formAny
	case reflect.Struct:
		return formSection
	case reflect.Slice:
		return formList
	case reflect.Map:
		return formMap
	}
	panic("schema: no property can be a " + typ.String())
}

// replaced reports whether one of its section's members stands in for f.
func (f *field) replaced(members map[string]any) bool {
	return f.unless != "" && members[f.unless] != nil && members[f.unless] != ""
}

// child gives the declaration of a member of a section or map, or nil.
func (f *field) child(name string) *field {
	if f.form == formMap {
		return f.elem
	}
	for _, c := range f.fields {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (f *field) unknown(section, name string) error {
	nearest := join(section, Nearest(name, Field{f: f}.Names()))
	if nested := f.find(name); nested != "" {
		nearest = join(section, nested)
	}
	return Faultf(join(section, name), "unknown property; the nearest is %q", nearest)
}

// find looks for a name in the sections below f, where it may belong.
func (f *field) find(name string) string {
	for _, c := range f.fields {
		if c.name == name {
			return name
		}
		if nested := c.find(name); nested != "" {
			return join(c.name, nested)
		}
	}
	return ""
}

func join(section, name string) string {
	if section == "" {
		return name
	}
	return section + "." + name
}

func lookUp(k kind.Name) (declaration, error) {
	if d, ok := declarations()[k]; ok {
		return d, nil
	}
	return declaration{}, unknownKind(string(k))
}

// ParseKind reads a kind's name, in any case.
func ParseKind(name string) (kind.Name, error) {
	if d, ok := declarations()[kind.Name(name)]; ok {
		return d.name, nil // which all objects share, unlike name
	}
	for k := range declarations() {
		if strings.EqualFold(name, string(k)) {
			return k, nil
		}
	}
	return "", unknownKind(name)
}

func unknownKind(name string) error {
	var names []string
	for _, d := range kind.All() {
		names = append(names, string(d.Name))
	}
	if name == "" {
		return fmt.Errorf("kind is missing: use one of %s", strings.Join(names, ", "))
	}
	return fmt.Errorf("unknown kind %.64q; the nearest is %q (the kinds are %s)", name, Nearest(name, names), strings.Join(names, ", "))
}
