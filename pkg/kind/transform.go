package kind

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Transform is a named pipeline that gives a topic's messages further fields.
type Transform struct {
	Common
	Steps []Step `json:"steps" doc:"What to do, in order. A step sees source_payload and the fields of the steps before it."`
}

// Validate demands a step.
func (t Transform) Validate() error {
	if len(t.Steps) == 0 {
		return errors.New("steps is empty")
	}
	return nil
}

// Step is one of three methods.
type Step struct {
	JSONToFields *JSONToFields `json:"json_to_table_fields" doc:"Takes fields from a JSON document."`
	FieldsToJSON *FieldsToJSON `json:"table_fields_to_json" doc:"Builds a JSON document from fields."`
	Lua          *LuaStep      `json:"lua" doc:"Runs a script."`
}

// Validate demands one method.
func (s Step) Validate() error {
	if set := []bool{s.JSONToFields != nil, s.FieldsToJSON != nil, s.Lua != nil}; len(slices.DeleteFunc(set, func(is bool) bool { return !is })) != 1 {
		return errors.New("set one of json_to_table_fields, table_fields_to_json and lua")
	}
	return nil
}

// JSONToFields takes fields from a JSON document.
type JSONToFields struct {
	Input  string       `json:"input" default:"source_payload" doc:"Field that holds the document."`
	Fields []TakenField `json:"fields" required:"true" doc:"What to take. A property that the document lacks gives no field."`
}

// TakenField is a property that becomes a field.
type TakenField struct {
	Path string `json:"path" required:"true" doc:"Place in the document, such as sensor.readings[0].value."`
	Name string `json:"name" required:"true" doc:"Name of the field."`
	Type string `json:"type" default:"json" enum:"json,string,number,integer,boolean,timestamp" doc:"What the value must be, or be converted to without loss; json takes any."`
}

// Validate refuses a name that is taken.
func (f TakenField) Validate() error { return named("name", CheckFieldName(f.Name)) }

// FieldsToJSON builds a JSON document from fields.
type FieldsToJSON struct {
	Output     string        `json:"output" required:"true" doc:"Field that gets the document."`
	Properties []PlacedField `json:"properties" required:"true" doc:"What goes in it. A field that the message lacks gives null."`
}

// Validate refuses a name that is taken.
func (f FieldsToJSON) Validate() error { return named("output", CheckFieldName(f.Output)) }

// PlacedField is a field that becomes a property.
type PlacedField struct {
	Path  string `json:"path" required:"true" doc:"Place in the document, such as sensor.readings[0].value."`
	Field string `json:"field" required:"true" doc:"Name of the field."`
}

// LuaStep runs a script for each message.
type LuaStep struct {
	Script    string        `json:"script" required:"true" doc:"Lua source that returns a function, which takes a message's fields and its topic and returns a table of new fields."`
	Timeout   time.Duration `json:"timeout" default:"1s" min:"1ms" max:"30s" doc:"Longest that one message may take."`
	MaxMemory Size          `json:"max_memory" default:"64MiB" min:"1MiB" doc:"Memory that the script may hold."`
}

// CheckFieldName refuses a name that a transform may not write to.
func CheckFieldName(name string) error {
	switch {
	case name == "" || len(name) > maxTableName:
		return fmt.Errorf("a field's name has 1 to %d bytes, not %d", maxTableName, len(name))
	case slices.Contains([]string{"id", "create_ts", SourcePayload, "error"}, name):
		return fmt.Errorf("every message has the field %s, which a transform cannot write", name)
	}
	return nil
}
