package pointfile

import (
	"encoding/base64"
	"fmt"
	"math"

	"penstock/pkg/vqt"
)

// parseAs reads text as a scalar of a given type. It never rounds an integer.
func (r *Reader) parseAs(text string, to vqt.Type) (vqt.Value, error) {
	switch to {
	case vqt.String:
		return vqt.StringValue(text), nil
	case vqt.Bytes:
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return vqt.Value{}, fmt.Errorf("%.60q is not base64, as bytes must be", text)
		}
		return vqt.BytesValue(data), nil
	case vqt.DateTime:
		ns, err := r.clock.read(text, noItem)
		return vqt.TimeValue(ns), err
	}
	f := formOf(text)
	if f == notNumber {
		if v, ok := parseWord(text); ok {
			return v.Convert(to)
		}
		return vqt.Value{}, fmt.Errorf("%.60q is not of type %s", text, to)
	}
	v, err := parseNumber(text, f)
	if err != nil {
		return v, err
	}
	if f == float && !to.IsFloat() && math.Abs(v.Float()) >= 1<<53 {
		return v, fmt.Errorf("%.60s is too large to be exact: write the %s with digits alone", text, to)
	}
	return v.Convert(to)
}
