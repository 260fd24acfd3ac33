package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// maxKey bounds a name that a user chooses, which is part of the dotted name of all that it holds.
const maxKey = 1024

// Decode checks properties and gives the spec, with its defaults filled in. A
// fault in a property is an *Error.
func Decode(k kind.Name, properties string) (kind.Spec, error) {
	d, err := lookUp(k)
	if err != nil {
		return nil, err
	}
	values, err := parse(properties)
	if err != nil {
		return nil, err
	}
	spec := reflect.New(d.typ)
	if err := d.root.decode(spec.Elem(), "", values); err != nil {
		return nil, err
	}
	return spec.Interface().(kind.Spec), nil
}

// decode stores value, which is nil if it was not set, in the zero value into.
func (f *field) decode(into reflect.Value, name string, value any) error {
	switch {
	case f.required && (value == nil || value == ""):
		return Faultf(name, "a value is required")
	case value == nil && f.def != "":
		return f.setText(into, f.def)
	case value == nil && (f.optional || f.form != formSection):
		return nil
	case f.optional:
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch f.form {
	case formSection:
		return f.decodeSection(into, name, value)
	case formList:
		return f.decodeList(into, name, value)
	case formMap:
		return f.decodeMap(into, name, value)
	case formAny:
		into.Set(reflect.ValueOf(value))
		return nil
	}
	if err := f.decodeScalar(into, value); err != nil {
		return &Error{name, err}
	}
	return nil
}

func (f *field) decodeSection(into reflect.Value, name string, value any) error {
	members, ok := value.(map[string]any)
	if !ok && value != nil {
		return &Error{name, f.mismatch(value)}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if f.child(key) == nil {
			return f.unknown(name, key)
		}
	}
	for _, c := range f.fields {
		switch value := members[c.name]; {
		case c.replaced(members) && value != nil:
			return Faultf(join(name, c.name), "it cannot stand beside %[1]s, which is taken whole: set it there, or leave %[1]s out", c.unless)
		case c.replaced(members):
			continue
		case c.required && c.unless != "" && (value == nil || value == ""):
			return Faultf(join(name, c.name), "a value is required, or a %s in its place", c.unless)
		}
		if err := c.decode(into.FieldByIndex(c.index), join(name, c.name), members[c.name]); err != nil {
			return err
		}
	}
	if section, ok := into.Addr().Interface().(interface{ Validate() error }); ok {
		if err := section.Validate(); err != nil {
			return &Error{name, err}
		}
	}
	return nil
}

func (f *field) decodeList(into reflect.Value, name string, value any) error {
	elems, ok := value.([]any)
	if !ok {
		return &Error{name, f.mismatch(value)}
	}
	into.Set(reflect.MakeSlice(into.Type(), len(elems), len(elems)))
	for i, elem := range elems {
		if err := f.elem.decode(into.Index(i), join(name, strconv.Itoa(i)), elem); err != nil {
			return err
		}
	}
	return nil
}

func (f *field) decodeMap(into reflect.Value, name string, value any) error {
	members, ok := value.(map[string]any)
	if !ok {
		return &Error{name, f.mismatch(value)}
	}
	into.Set(reflect.MakeMapWithSize(into.Type(), len(members)))
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if len(key) > maxKey {
			return Faultf(name, "the name %.64q is longer than %d bytes", key, maxKey)
		}
		member := members[key]
		// Pass-through settings are written as linger.ms: 5, without quotes.
		if text, ok := scalarText(member); ok && f.elem.form == formString {
			member = text
		}
		elem := reflect.New(into.Type().Elem()).Elem()
		if err := f.elem.decode(elem, join(name, key), member); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key), elem)
	}
	return nil
}

func (f *field) decodeScalar(into reflect.Value, value any) error {
	text, ok := scalarText(value)
	switch value.(type) {
	case bool:
		ok = f.form == formBool
	case json.Number:
		ok = f.numeric() || f.enum != nil
	case string:
		ok = f.form != formBool && f.form != formInteger && f.form != formNumber
	}
	if !ok || f.setText(into, text) != nil {
		return f.mismatch(value)
	}
	if f.enum != nil && !slices.Contains(f.enum, text) {
		return f.mismatch(value)
	}
	if bound, ok := f.bound(f.min); ok && into.Int() < bound {
		return fmt.Errorf("%s is below the minimum, %s", text, f.min)
	}
	if bound, ok := f.bound(f.max); ok && into.Int() > bound {
		return fmt.Errorf("%s is above the maximum, %s", text, f.max)
	}
	return nil
}

func scalarText(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case json.Number:
		return string(v), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

func (f *field) numeric() bool {
	return f.form == formInteger || f.form == formNumber || f.form == formDuration || f.form == formSize
}

func (f *field) bound(text string) (int64, bool) {
	if text == "" {
		return 0, false
	}
	n, err := f.number(text)
	return n, err == nil
}

func (f *field) number(text string) (int64, error) {
	switch f.form {
	case formDuration:
		d, err := kind.ParseDuration(text)
		return int64(d), err
	case formSize:
		size, err := kind.ParseSize(text)
		return int64(size), err
	}
	return strconv.ParseInt(text, 10, 64)
}

func (f *field) setText(into reflect.Value, text string) error {
	switch f.form {
	case formString:
		into.SetString(text)
	case formBool:
		into.SetBool(text == "true")
	case formNumber:
		n, err := strconv.ParseFloat(text, 64)
		into.SetFloat(n)
		return err
	case formType:
		if text != "" {
			t, err := vqt.ParseType(text)
			into.SetUint(uint64(t))
			return err
		}
	default:
		n, err := f.number(text)
		if into.OverflowInt(n) {
			return strconv.ErrRange
		}
		into.SetInt(n)
		return err
	}
	return nil
}

// mismatch says what was expected in place of value, which it never shows if it is secret.
func (f *field) mismatch(value any) error {
	text, scalar := scalarText(value)
	switch _, quoted := value.(string); {
	case f.form == formString && f.enum == nil && scalar:
		return fmt.Errorf("expected %s: put the value in quotes", f.expected())
	case f.enum != nil && scalar:
		return fmt.Errorf("expected %s, not %.64q; the nearest is %q", f.expected(), text, Nearest(text, f.enum))
	case quoted && (f.form == formSection || f.form == formMap):
		text = "a string"
	case quoted:
		text = fmt.Sprintf("%.64q", text)
	case !scalar:
		text = "a mapping"
		if _, ok := value.([]any); ok {
			text = "a list"
		}
	}
	return fmt.Errorf("expected %s, not %s", f.expected(), text)
}

func (f *field) expected() string {
	if f.enum != nil {
		return "one of " + strings.Join(f.enum, ", ")
	}
	switch f.form {
	case formBool:
		return "true or false"
	case formInteger:
		return "a whole number"
	case formDuration:
		return "a duration with a unit, such as 500ms, 5s or 1h"
	case formSize:
		return "a size such as 4096, 16MiB or 20GiB"
	case formType:
		return "a value type: bool, int8 to int64, uint8 to uint64, float32, float64, string, bytes or datetime, with [] for an array"
	case formSection, formMap:
		return "a mapping of names to values"
	}
	return "a " + string(f.form)
}
