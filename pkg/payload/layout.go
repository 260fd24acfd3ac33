package payload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

const (
	namespace   = "penstock"
	maxIDFields = 100
	// instantRecord wraps a datetime, since a union cannot have a second long.
	instantRecord = "DateTime"
)

// layout is the record of a point and what fills it. The built-in formats are
// layouts like a user's.
type layout struct {
	record   avro.SchemaNode
	mappings []mapping
	// envelope names the array that holds a message's records, if there is one.
	envelope string
	// schema is that of a whole message. It fails if JSON's field names are not fit for Avro.
	schema func() (*avro.Schema, error)
	// filled lists every field with its source, once compiled.
	filled []kind.FieldMapping
}

type mapping struct {
	kind.FieldMapping
	// at is what precedes the name of a property of the mapping, in an error.
	at string
	// A tag id is divided into parts, of which the field takes one.
	part, parts int
}

func newLayout(settings kind.Payload) (*layout, error) {
	switch settings.Format {
	case kind.FormatJSON:
		return defaultLayout(OrDefaults(settings.JSON))
	case kind.FormatISA95:
		return isa95Layout(), nil
	case kind.FormatAvro:
		return customLayout(settings.Avro)
	}
	return nil, schema.Faultf("format", "unknown format %.64q", settings.Format)
}

func customLayout(format *kind.AvroFormat) (*layout, error) {
	if format == nil {
		return nil, schema.Faultf("avro.schema", "the format avro needs a schema")
	}
	parsed, err := avro.Parse(format.Schema)
	if err != nil {
		return nil, schema.Faultf("avro.schema", "%w", err)
	}
	l := &layout{record: *parsed.Root().ExpandReferences(), schema: func() (*avro.Schema, error) { return parsed, nil }}
	if l.record.Type != "record" {
		return nil, schema.Faultf("avro.schema", "must be a record, not %s", l.record.Type)
	}
	if len(format.Mapping) == 0 {
		return nil, schema.Faultf("avro.mapping", "is empty, so the messages would say nothing of their points")
	}
	for i, m := range format.Mapping {
		l.mappings = append(l.mappings, mapping{FieldMapping: m, at: fmt.Sprintf("avro.mapping.%d.", i)})
	}
	return l, nil
}

func defaultLayout(format kind.JSONFormat) (*layout, error) {
	l := &layout{record: recordType("Value"), envelope: format.ValuesField}
	if l.envelope == "" {
		return nil, schema.Faultf("json.values_field", "the name is empty")
	}
	var fault error
	add := func(property string, typ avro.SchemaNode, m mapping) {
		if m.Field == "" || len(m.Field) > maxFieldBytes {
			fault = schema.Faultf("json."+property, "a name is empty, or longer than %d bytes", maxFieldBytes)
		} else if slices.ContainsFunc(l.mappings, func(other mapping) bool { return other.Field == m.Field }) {
			fault = schema.Faultf("json."+property, "another field is named %q too", m.Field)
		}
		m.at = "json."
		l.record.Fields, l.mappings = append(l.record.Fields, avro.SchemaField{Name: m.Field, Type: typ}), append(l.mappings, m)
	}
	ids := strings.Split(format.IDField, "|")
	if len(ids) > maxIDFields {
		return nil, schema.Faultf("json.id_field", "has more than %d names", maxIDFields)
	}
	for i, name := range ids {
		typ, m := plain("string"), from(name, "tag_id")
		if m.part, m.parts = i, len(ids); i > 0 {
			typ = optionalText()
		}
		add("id_field", typ, m)
	}
	add("value_field", anyValue(), from(format.ValueField, "value"))
	if format.IncludeQuality && format.QualityType == "code" {
		add("quality_field", plain("long"), from(format.QualityField, "quality_code"))
	} else if format.IncludeQuality {
		add("quality_field", plain("boolean"), from(format.QualityField, "quality"))
	}
	if format.IncludeTimestamp {
		typ, m := plain("string"), from(format.TimestampField, "timestamp")
		m.Render, m.TimestampFormat = format.TimestampType, format.TimestampFormat
		switch m.Render {
		case "unix", "ticks":
			typ = plain("long")
		case "unix_ms":
			typ = milliseconds()
		}
		add("timestamp_field", typ, m)
	}
	l.schema = func() (*avro.Schema, error) {
		message := recordType("Values", avro.SchemaField{Name: l.envelope, Type: avro.SchemaNode{Type: "array", Items: &l.record}})
		parsed, err := message.Schema()
		if err != nil {
			return nil, schema.Faultf("json", "Avro takes field names of letters, digits and _ only: %w", err)
		}
		return parsed, nil
	}
	return l, fault
}

func isa95Layout() *layout {
	l := new(layout)
	field := func(name string, typ avro.SchemaNode, source string) avro.SchemaField {
		l.mappings = append(l.mappings, from(name, source))
		return avro.SchemaField{Name: name[strings.IndexByte(name, '.')+1:], Type: typ}
	}
	hierarchy := recordType("EquipmentHierarchy")
	for _, level := range []string{
		"enterprise", "site", "site_id", "area", "work_center", "work_center_type", "work_unit", "work_unit_type", "work_unit_id",
		"equipment_module", "equipment_module_id", "control_module", "control_module_id",
	} {
		hierarchy.Fields = append(hierarchy.Fields, field("equipmentHierarchy."+camelCase(level), optionalText(), "hierarchy"))
		l.mappings[len(l.mappings)-1].Level = level
	}
	text := plain("string")
	l.record = recordType("Isa95Lite",
		avro.SchemaField{Name: "equipmentHierarchy", Type: hierarchy},
		field("groupPath", avro.SchemaNode{Type: "array", Items: &text}, "group_path"),
		field("tagName", text, "tag_path"),
		field("timestamp", milliseconds(), "timestamp"),
		field("dataType", text, "data_type"),
		field("value", anyValue(), "value"),
		avro.SchemaField{Name: "quality", Type: recordType("Quality",
			field("quality.isGood", plain("boolean"), "quality"),
			field("quality.severity", text, "quality_severity"),
		)},
		field("units", optionalText(), "units"),
		field("sourceProtocol", optionalText(), "source_protocol"),
		field("metadata", avro.SchemaNode{Type: "map", Values: &text}, "metadata"),
	)
	l.schema = func() (*avro.Schema, error) { return l.record.Schema() }
	return l
}

func camelCase(snake string) string {
	words := strings.Split(snake, "_")
	for i, word := range words[1:] {
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

func from(field, source string) mapping {
	return mapping{FieldMapping: kind.FieldMapping{Field: field, Source: source, Render: asIs}}
}

func plain(name string) avro.SchemaNode { return avro.SchemaNode{Type: name} }

func unionOf(branches ...avro.SchemaNode) avro.SchemaNode {
	return avro.SchemaNode{Type: "union", Branches: branches}
}

func optionalText() avro.SchemaNode { return unionOf(plain("null"), plain("string")) }

func milliseconds() avro.SchemaNode {
	return avro.SchemaNode{Type: "long", LogicalType: "timestamp-millis"}
}

func recordType(name string, fields ...avro.SchemaField) avro.SchemaNode {
	return avro.SchemaNode{Type: "record", Name: name, Namespace: namespace, Fields: fields}
}

// anyValue is a union that holds every value exactly.
func anyValue() avro.SchemaNode {
	scalars := []avro.SchemaNode{
		plain("boolean"), plain("int"), plain("long"), plain("float"), plain("double"), plain("string"), plain("bytes"),
		{Type: "fixed", Name: "Uint64", Namespace: namespace, Size: 9, LogicalType: "decimal", Precision: 20},
		recordType(instantRecord, avro.SchemaField{Name: "nanos", Type: avro.SchemaNode{Type: "long", LogicalType: "timestamp-nanos"}}),
	}
	array := avro.SchemaNode{Type: "array", Items: new(unionOf(scalars...))}
	return unionOf(slices.Concat([]avro.SchemaNode{plain("null")}, scalars, []avro.SchemaNode{array})...)
}
