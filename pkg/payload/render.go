package payload

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unsafe"

	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

const asIs = "as_is"

// rendered passes a source through its mapping's rendering. Null stays null.
func rendered(s source, m mapping) (source, error) {
	var render func(v vqt.Value) (vqt.Value, error)
	choose := func(yes, no vqt.Value) {
		s.types = []vqt.Type{yes.Type}
		render = func(v vqt.Value) (vqt.Value, error) {
			truth, err := toTruth(v)
			if truth {
				return yes, err
			}
			return no, err
		}
	}
	switch m.Render {
	case asIs:
		return s, nil
	case "string":
		var text []byte
		s.types = []vqt.Type{vqt.String}
		render = func(v vqt.Value) (vqt.Value, error) {
			if v.Type == vqt.String {
				return v, nil
			}
			text = vqt.AppendJSON(text[:0], v)
			return borrow(bytes.Trim(text, `"`)), nil
		}
	case "number":
		s.types, render = []vqt.Type{vqt.Float64}, toNumber
	case "integer":
		s.types, render = []vqt.Type{vqt.Int64}, toInteger
	case "boolean":
		choose(vqt.BoolValue(true), vqt.BoolValue(false))
	case "zero_one":
		choose(vqt.Value{Type: vqt.Int32, Bits: 1}, vqt.Value{Type: vqt.Int32})
	case "words":
		choose(vqt.StringValue(m.TrueWord), vqt.StringValue(m.FalseWord))
	default:
		return s, schema.Faultf(m.at+"render", "%s is for timestamps, not for the source %s", m.Render, m.Source)
	}
	read := s.read
	s.read = func(p *point) (vqt.Value, error) {
		v, err := read(p)
		if err != nil || v.Type == vqt.Null {
			return v, err
		}
		return render(v)
	}
	return s, nil
}

// borrow gives text as a value with no copy. It must be written out before the text changes.
func borrow(text []byte) vqt.Value {
	return vqt.StringValue(unsafe.String(unsafe.SliceData(text), len(text)))
}

func toNumber(v vqt.Value) (vqt.Value, error) {
	switch t := v.Type; {
	case t.IsSigned(), t.IsUnsigned(), t.IsFloat():
		return v, nil
	case t == vqt.Bool:
		return vqt.Value{Type: vqt.Int32, Bits: v.Bits}, nil
	case t == vqt.String:
		return parseNumber(strings.TrimSpace(v.Data))
	}
	return v, fmt.Errorf("a value of type %s is not a number", v.Type)
}

func parseNumber(text string) (vqt.Value, error) {
	const longest = 400 // any float64 written out in full
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return vqt.IntValue(n), nil
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return vqt.UintValue(n), nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) || len(text) > longest || strings.ContainsAny(text, "xX_") {
		return vqt.Value{}, fmt.Errorf("%.64q is not a number", text)
	}
	v := vqt.FloatValue(f)
	if err == nil && (!isFinite(v) || spells(text, v)) {
		return v, nil
	}
	return v, fmt.Errorf("%.64q does not fit float64 exactly", text)
}

// spells reports whether a finite float prints as the number in text.
func spells(text string, v vqt.Value) bool {
	if v.Float() == 0 { // the exponent may be too vast to work with
		digits, _, _ := strings.Cut(strings.ToLower(text), "e")
		return !strings.ContainsAny(digits, "123456789")
	}
	written, ok := new(big.Rat).SetString(text)
	return ok && written.Cmp(asRatio(v)) == 0
}

// asRatio gives a number as it prints, or nil if it is not finite.
func asRatio(v vqt.Value) *big.Rat {
	r, _ := new(big.Rat).SetString(string(vqt.AppendJSON(nil, v)))
	return r
}

func isFinite(v vqt.Value) bool { return !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0) }

// toInteger rounds halves away from zero.
func toInteger(v vqt.Value) (vqt.Value, error) {
	v, err := toNumber(v)
	if err != nil || !v.Type.IsFloat() {
		return v, err
	}
	whole := vqt.FloatValue(math.Round(v.Float()))
	if whole.Float() >= 1<<63 {
		return whole.Convert(vqt.Uint64)
	}
	return whole.Convert(vqt.Int64)
}

func toTruth(v vqt.Value) (bool, error) {
	if word := strings.TrimSpace(v.Data); v.Type == vqt.String && (strings.EqualFold(word, "true") || strings.EqualFold(word, "false")) {
		return strings.EqualFold(word, "true"), nil
	}
	v, err := toNumber(v)
	switch {
	case err != nil:
		return false, fmt.Errorf("neither true nor false: %w", err)
	case !v.Type.IsFloat():
		return v.Bits != 0, nil
	case math.IsNaN(v.Float()):
		return false, errors.New("NaN is neither true nor false")
	}
	return v.Float() != 0, nil
}
