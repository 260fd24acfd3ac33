package transform

import (
	"bytes"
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

	"penstock/pkg/kind"
	pb "penstock/proto/penstock/v1"
)

func newTaker(spec kind.JSONToFields) (run func(*message) error, err error) {
	paths, names := make([]path, len(spec.Fields)), map[string]bool{}
	for i, f := range spec.Fields {
		if paths[i], err = parsePath(f.Path); err != nil {
			return nil, err
		} else if names[f.Name] {
			return nil, fmt.Errorf("two fields are named %s", f.Name)
		}
		names[f.Name] = true
	}
	return func(m *message) error {
		source, ok := Payload(m.fields, spec.Input)
		if !ok {
			return fmt.Errorf("the message has no field %s", spec.Input)
		}
		document, err := parse(source)
		if err != nil {
			return fmt.Errorf("%s is not JSON: %w", spec.Input, err)
		}
		for i, f := range spec.Fields {
			if err := m.take(f, paths[i].get(document)); err != nil {
				return fmt.Errorf("%s: %w", f.Path, err)
			}
		}
		return nil
	}, nil
}

// parse keeps every digit of a number.
func parse(source []byte) (document any, err error) {
	if !utf8.Valid(source) {
		return nil, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.UseNumber()
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty")
	} else if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the first value")
	}
	return document, nil
}

func (m *message) take(f kind.TakenField, value any) error {
	if value == nil {
		return nil
	}
	field, err := encoded(f.Name, value)
	if err == nil && f.Type != "json" {
		written, _ := Payload([]*pb.MessageField{field}, f.Name)
		if value = convert(string(written), f.Type); value == nil {
			return fmt.Errorf("%.64q is no %s", written, f.Type)
		}
		field, err = encoded(f.Name, value)
	}
	if err != nil {
		return err
	}
	return m.add(field)
}

// convert gives nil if a string's content, or another value's JSON, does not spell a value of the type.
func convert(written, to string) any {
	isNumber := strings.IndexAny(written, "-0123456789") == 0 && written == strings.TrimSpace(written) && json.Valid([]byte(written))
	switch {
	case to == "string":
		return written
	case to == "number" && isNumber:
		return json.Number(written)
	case to == "integer" && isNumber:
		return whole(written)
	case to == "boolean":
		if b, err := strconv.ParseBool(written); err == nil {
			return b
		}
	case to == "timestamp":
		if t, err := time.Parse(time.RFC3339Nano, written); err == nil {
			return t.UTC().Format(time.RFC3339Nano)
		}
	}
	return nil
}

// whole takes 5, 5.0 and 5e3, and gives nil for 5.5.
func whole(number string) any {
	const longest, longestExponent = 100, len("e+99") // or a few bytes could spell a million digits
	if e := strings.IndexAny(number, "eE"); len(number) > longest || e >= 0 && len(number)-e > longestExponent {
		return nil
	}
	if exact, ok := new(big.Rat).SetString(number); ok && exact.IsInt() {
		return json.Number(exact.Num().String())
	}
	return nil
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
		field, err := encoded(spec.Output, document)
		if err != nil {
			return err
		}
		return m.add(field)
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
