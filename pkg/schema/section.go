package schema

import "reflect"

// DecodeSection is Decode for a struct of package kind that stands outside an object.
func DecodeSection[T any](properties string) (section T, err error) {
	values, err := parse(properties)
	if err != nil {
		return section, err
	}
	err = declare(reflect.TypeFor[T](), "").decode(reflect.ValueOf(&section).Elem(), "", values)
	return section, err
}
