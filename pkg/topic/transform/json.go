package transform

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"penstock/pkg/kind"
	pb "penstock/proto/penstock/v1"
)

func newTaker(spec kind.JSONToFields) (run func(*message) error, err error) {
	paths, names := &picker{}, map[string]bool{}
	for i, f := range spec.Fields {
		p, err := parsePath(f.Path)
		if err != nil {
			return nil, err
		} else if names[f.Name] {
			return nil, fmt.Errorf("two fields are named %s", f.Name)
		}
		paths.add(p, i)
		names[f.Name] = true
	}
	return func(m *message) error {
		source, ok := Payload(m.fields, spec.Input)
		if !ok {
			return fmt.Errorf("the message has no field %s", spec.Input)
		}
		if err := checkJSON(source); err != nil {
			return fmt.Errorf("%s is not JSON: %w", spec.Input, err)
		}
		found := make([]gjson.Result, len(spec.Fields))
		paths.pick(gjson.ParseBytes(source), found)
		for i, f := range spec.Fields {
			if err := m.take(f, found[i]); err != nil {
				return fmt.Errorf("%s: %w", f.Path, err)
			}
		}
		return nil
	}, nil
}

// checkJSON does not use gjson's own test, whose recursion has no limit.
func checkJSON(source []byte) error {
	if !utf8.Valid(source) {
		return errors.New("it is not UTF-8")
	} else if json.Valid(source) {
		return nil
	}
	err := json.NewDecoder(bytes.NewReader(source)).Decode(new(json.RawMessage))
	if errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	}
	return cmp.Or(err, errors.New("more text follows the first value"))
}

func (m *message) take(f kind.TakenField, value gjson.Result) error {
	written := value.Raw // which keeps every digit of a number
	switch value.Type {
	case gjson.Null:
		return nil
	case gjson.String:
		written = value.Str
	case gjson.JSON:
		written = gjson.Get(written, "@ugly").Raw
	default:
	}
	converted, ok := convert(written, f.Type)
	switch {
	case !ok:
		return fmt.Errorf("%.64q is no %s", written, f.Type)
	case f.Type == "string" || f.Type == "timestamp" || f.Type == "json" && value.Type == gjson.String:
		return m.add(text(f.Name, []byte(converted)))
	}
	return m.add(encoded(f.Name, strings.Clone(converted))) // or the field would keep the whole document
}

// convert is not ok unless a string's content, or another value's JSON, spells a value of the type.
func convert(written, to string) (converted string, ok bool) {
	switch to {
	case "number":
		return written, isNumber(written)
	case "integer":
		return whole(written)
	case "boolean":
		b, err := strconv.ParseBool(written)
		return strconv.FormatBool(b), err == nil
	case "timestamp":
		t, err := time.Parse(time.RFC3339Nano, written)
		return t.UTC().Format(time.RFC3339Nano), err == nil
	}
	return written, true
}

func isNumber(written string) bool {
	return strings.IndexAny(written, "-0123456789") == 0 && written == strings.TrimSpace(written) && gjson.Valid(written)
}

// whole takes 5, 5.0 and 5e3, but not 5.5.
func whole(number string) (digits string, ok bool) {
	const longest, longestExponent = 100, len("e+99") // or a few bytes could spell a million digits
	if e := strings.IndexAny(number, "eE"); !isNumber(number) || len(number) > longest || e >= 0 && len(number)-e > longestExponent {
		return "", false
	}
	if exact, ok := new(big.Rat).SetString(number); ok && exact.IsInt() {
		return exact.Num().String(), true
	}
	return "", false
}

func newPlacer(spec kind.FieldsToJSON) (run func(*message) error, err error) {
	paths, trial, ok := make([]path, len(spec.Properties)), any(nil), false
	for i, p := range spec.Properties {
		if paths[i], err = parsePath(p.Path); err != nil {
			return nil, err
		} else if trial, ok = paths[i].put(trial, true); !ok {
			return nil, fmt.Errorf("%.64q clashes with an earlier path, or has an index above %d", p.Path, maxIndex)
		}
	}
	return func(m *message) error {
		var document any
		size := 0
		for i, p := range spec.Properties {
			f := find(m.fields, p.Field)
			if size += len(f.GetText()) + len(f.GetJson()); size > MaxSize {
				return fmt.Errorf("%s would take more than %s", spec.Output, kind.Size(MaxSize))
			}
			document, _ = paths[i].put(document, JSON(f)) // the trial found no clash
		}
		if s, ok := document.(string); ok {
			return m.add(text(spec.Output, []byte(s)))
		}
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(document); err != nil {
			return err
		}
		return m.add(encoded(spec.Output, strings.TrimSuffix(out.String(), "\n")))
	}, nil
}

// JSON gives a field, which may be nil, as a value for package json. A string that is not UTF-8 comes in base64.
func JSON(f *pb.MessageField) any {
	switch value := f.GetValue().(type) {
	case *pb.MessageField_Json:
		return json.RawMessage(value.Json)
	case *pb.MessageField_Text:
		if !utf8.Valid(value.Text) {
			return base64.StdEncoding.EncodeToString(value.Text)
		}
		return string(value.Text)
	}
	return nil
}
