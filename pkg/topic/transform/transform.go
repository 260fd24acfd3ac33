// Package transform gives a message further fields, by the steps of a kind.Transform.
package transform

import (
	"fmt"
	"slices"
	"strconv"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	pb "penstock/proto/penstock/v1"
)

// Limits of what the steps may add to one message.
const (
	MaxFields = 1024
	MaxSize   = 4 << 20
)

// Library gives the source that a script requires by name.
type Library func(name string) (source string, ok bool)

// Pipeline is a compiled transform. It is safe for concurrent use.
type Pipeline struct{ steps []step }

type step struct {
	method string
	run    func(m *message) error
}

// New compiles a transform, and runs none of it. A fault is a *schema.Error.
func New(spec *kind.Transform, library Library) (*Pipeline, error) {
	p := &Pipeline{steps: make([]step, len(spec.Steps))}
	for i, declared := range spec.Steps {
		var err error
		switch s := &p.steps[i]; {
		case declared.JSONToFields != nil:
			s.method = "json_to_table_fields"
			s.run, err = newTaker(*declared.JSONToFields)
		case declared.FieldsToJSON != nil:
			s.method = "table_fields_to_json"
			s.run, err = newPlacer(*declared.FieldsToJSON)
		default:
			s.method = "lua"
			s.run, err = newScript(*declared.Lua, library)
		}
		if err != nil {
			return nil, &schema.Error{Property: "steps." + strconv.Itoa(i) + "." + p.steps[i].method, Err: err}
		}
	}
	return p, nil
}

// Run gives a message's fields. If a step fails, they are those of the steps before it.
func (p *Pipeline) Run(topic string, payload []byte) ([]*pb.MessageField, error) {
	m := message{topic: topic, fields: []*pb.MessageField{text(kind.SourcePayload, payload)}}
	for i, s := range p.steps {
		before := len(m.fields)
		if err := s.run(&m); err != nil {
			return m.fields[1:before], fmt.Errorf("step %d (%s): %w", i+1, s.method, err)
		}
	}
	return m.fields[1:], nil
}

// Payload gives a field as subscribers get it: a string's bytes, and any other value as JSON.
func Payload(fields []*pb.MessageField, name string) (payload []byte, ok bool) {
	switch value := find(fields, name).GetValue().(type) {
	case *pb.MessageField_Text:
		return value.Text, true
	case *pb.MessageField_Json:
		return []byte(value.Json), true
	}
	return nil, false
}

func find(fields []*pb.MessageField, name string) *pb.MessageField {
	if i := slices.IndexFunc(fields, func(f *pb.MessageField) bool { return f.Name == name }); i >= 0 {
		return fields[i]
	}
	return nil
}

type message struct {
	topic  string
	fields []*pb.MessageField // the source payload is the first
	size   int
}

// add never replaces a field, so that what is stored shows what each step saw.
func (m *message) add(f *pb.MessageField) error {
	switch m.size += len(f.GetText()) + len(f.GetJson()); {
	case find(m.fields, f.Name) != nil:
		return fmt.Errorf("the message has a field %s already", f.Name)
	case len(m.fields) > MaxFields:
		return fmt.Errorf("a message may have %d fields at most", MaxFields)
	case m.size > MaxSize:
		return fmt.Errorf("with %s, the fields take more than %s", f.Name, kind.Size(MaxSize))
	}
	m.fields = append(m.fields, f)
	return nil
}

func text(name string, value []byte) *pb.MessageField {
	return &pb.MessageField{Name: name, Value: &pb.MessageField_Text{Text: value}}
}

func encoded(name, json string) *pb.MessageField {
	return &pb.MessageField{Name: name, Value: &pb.MessageField_Json{Json: json}}
}
