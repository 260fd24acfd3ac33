package payload

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"

	"penstock/pkg/model"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// source is what fills a field, after its rendering.
type source struct {
	scope scope
	// types are those that it can give, besides null.
	types []vqt.Type
	// read gives a value that is valid until the next read.
	read func(p *point) (vqt.Value, error)
	unit int64 // of a timestamp, in nanoseconds
}

func sourceOf(s scope, typ vqt.Type, read func(p *point) vqt.Value) source {
	return source{scope: s, types: []vqt.Type{typ}, read: func(p *point) (vqt.Value, error) { return read(p), nil }}
}

// itemText is a text of the item, or null where that is empty.
func itemText(read func(it *Item) string) source {
	return sourceOf(perItem, vqt.String, func(p *point) vqt.Value {
		if text := read(p.item); text != "" {
			return vqt.StringValue(text)
		}
		return vqt.Value{}
	})
}

func newSource(m mapping, t *target) (source, error) {
	var s source
	switch m.Source {
	case "timestamp":
		return timeSource(m, t, func(p *point) int64 { return p.time })
	case "system_timestamp":
		return timeSource(m, t, func(p *point) int64 { return p.now })
	case "value":
		s = source{scope: perPoint, read: func(p *point) (vqt.Value, error) { return p.value, nil }}
		for typ := vqt.Bool; typ <= vqt.DateTime; typ++ {
			s.types = append(s.types, typ, typ|vqt.Array)
		}
	case "quality":
		s = sourceOf(perStamp, vqt.Bool, func(p *point) vqt.Value { return vqt.BoolValue(isGood(p.quality)) })
	case "quality_code":
		s = sourceOf(perStamp, vqt.Int64, func(p *point) vqt.Value { return vqt.IntValue(int64(p.quality)) })
	case "quality_severity":
		s = sourceOf(perStamp, vqt.String, severity)
	case "data_type":
		s = sourceOf(perPoint, vqt.String, func(p *point) vqt.Value { return vqt.StringValue(dataType(p)) })
	case "tag_path":
		s = itemText(func(it *Item) string { return it.Path })
	case "tag_name":
		s = itemText(tagName)
	case "tag_id":
		s = itemText(func(it *Item) string { return idPart(it, m.part, m.parts) })
	case "units":
		s = itemText(func(it *Item) string { return it.spec().Units })
	case "description":
		s = itemText(func(it *Item) string { return it.spec().Description })
	case "source_protocol":
		s = itemText(func(it *Item) string { return it.Protocol })
	case "property":
		s = sourceOf(perItem, vqt.String, func(p *point) vqt.Value {
			if text, ok := p.item.spec().Custom.Properties[m.Property]; ok {
				return vqt.StringValue(text)
			}
			return vqt.Value{}
		})
	case "group_path":
		s = groupPath(t)
	case "hierarchy":
		if s = itemText(func(it *Item) string { return hierarchy(it.Levels, m.Level) }); m.Level == "group_path" {
			s = groupPath(t)
		}
	case "constant":
		v := constant(m, t)
		s = sourceOf(fixed, v.Type, func(*point) vqt.Value { return v })
	case "uuid":
		s = sourceOf(perPoint, vqt.String, func(*point) vqt.Value { return vqt.StringValue(uuid.NewString()) })
	case "ignore":
		s = sourceOf(fixed, vqt.Null, func(*point) vqt.Value { return vqt.Value{} })
	default:
		return s, schema.Faultf(m.at+"source", "unknown source %.64q", m.Source)
	}
	return rendered(s, m)
}

func isGood(quality uint32) bool { return quality&(vqt.Uncertain|vqt.Bad) == 0 }

func severity(p *point) vqt.Value {
	if isGood(p.quality) {
		return vqt.StringValue("GOOD")
	}
	return vqt.StringValue("BAD")
}

// dataType names the branch of anyValue that a point's value takes.
func dataType(p *point) string {
	typ := p.value.Type
	if typ == vqt.Null && p.item.Spec != nil {
		typ = p.item.Spec.Type
	}
	switch {
	case typ.IsArray():
		return "ARRAY"
	case typ == vqt.Uint64 && p.value.Bits > math.MaxInt64:
		return "ULONG"
	}
	return [...]string{
		vqt.Null: "NULL", vqt.Bool: "BOOLEAN", vqt.Float32: "FLOAT", vqt.Float64: "DOUBLE",
		vqt.Int8: "INT", vqt.Int16: "INT", vqt.Int32: "INT", vqt.Uint8: "INT", vqt.Uint16: "INT",
		vqt.Int64: "LONG", vqt.Uint32: "LONG", vqt.Uint64: "LONG",
		vqt.String: "STRING", vqt.Bytes: "BYTES", vqt.DateTime: "DATETIME",
	}[typ]
}

// tagName is the last two names of the path.
func tagName(it *Item) string {
	return strings.TrimPrefix(strings.TrimPrefix(it.Path, model.Dir(model.Dir(it.Path))), "/")
}

// idPart divides only an id that a user wrote: a | in a path is part of a name.
func idPart(it *Item, part, parts int) string {
	texts := []string{it.id()}
	if it.ID != "" && parts > 1 {
		texts = strings.SplitN(it.ID, "|", parts)
	}
	if part < len(texts) {
		return texts[part]
	}
	return ""
}

// groupPath is a list of names if the field takes one, and otherwise a path.
func groupPath(t *target) source {
	if !t.takes(vqt.String | vqt.Array) {
		return itemText(func(it *Item) string { return model.Dir(it.Path) })
	}
	return source{scope: perItem, types: []vqt.Type{vqt.String | vqt.Array}, read: func(p *point) (vqt.Value, error) {
		var names []vqt.Value
		for _, name := range model.Split(model.Dir(p.item.Path)) {
			names = append(names, vqt.StringValue(name))
		}
		return vqt.ArrayValue(vqt.String, names)
	}}
}

// hierarchy gives a part of the innermost level of a tier, such as work_unit_id, or "".
func hierarchy(levels []Level, part string) string {
	for _, level := range slices.Backward(levels) {
		tier := level.Level
		switch tier {
		case "process_cell", "production_unit", "production_line", "storage_zone":
			tier = "work_center"
		case "unit", "work_cell", "storage_unit":
			tier = "work_unit"
		}
		switch part {
		case tier:
			return cmp.Or(level.ExportName, level.Name)
		case tier + "_id":
			return level.ID
		case tier + "_type":
			return strings.ToUpper(level.Level)
		}
	}
	return ""
}

// constant is text wherever the field takes text, and otherwise the boolean or number that it spells.
func constant(m mapping, t *target) vqt.Value {
	text := vqt.StringValue(m.Constant)
	if m.Render != asIs || t.find(shapeString) != nil || t.find(shapeEnum) != nil {
		return text
	}
	if m.Constant == "true" || m.Constant == "false" {
		return vqt.BoolValue(m.Constant == "true")
	}
	if number, err := toNumber(text); err == nil && t.takes(number.Type) {
		return number
	}
	return text
}
