package decode

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// layout reads the formats of a publisher in which a record is a point.
type layout struct {
	// envelope is the list of a message's records, if there is one.
	envelope field
	// ids are the parts of the tag id. With pathEnd, it is the last names of a path.
	ids     []field
	pathEnd bool

	value, quality, time, dataType, metadata field
	clock                                    clock
	readQuality                              func(vqt.Value) (uint32, error)
	// words are the texts for false and true, if the value is one of them.
	words []string
	// declared is the value's type in a user's schema, and nil in the other formats.
	declared *avroType
	// tolerant says that the publisher's settings are not known, so the time may be left out.
	tolerant bool
}

func defaultLayout(format *kind.JSONFormat) (l *layout, err error) {
	f := payload.OrDefaults(format)
	l = &layout{envelope: field{f.ValuesField}, value: field{f.ValueField}, readQuality: quality, tolerant: format == nil}
	for name := range strings.SplitSeq(f.IDField, "|") {
		l.ids = append(l.ids, field{name})
	}
	if f.IncludeQuality {
		l.quality = field{f.QualityField}
	}
	if f.IncludeTimestamp {
		l.time = field{f.TimestampField}
		if l.clock, err = newClock(f.TimestampType, f.TimestampFormat, time.UTC); err != nil {
			return nil, schema.Faultf("json.timestamp_format", "%w", err)
		}
	}
	return l, nil
}

func isa95Layout() *layout {
	return &layout{
		ids: []field{{"tagName"}}, value: field{"value"}, dataType: field{"dataType"}, metadata: field{"metadata"},
		quality: field{"quality", "isGood"}, readQuality: quality, time: field{"timestamp"}, clock: clock{unit: 1e6},
	}
}

// customLayout reads each part of a point from the mapped field that tells the most of it.
func customLayout(mappings []kind.FieldMapping, record *avroType) (l *layout, err error) {
	best := func(sources ...string) (kind.FieldMapping, field) {
		for _, source := range sources {
			for _, asIs := range []bool{true, false} {
				if i := slices.IndexFunc(mappings, func(m kind.FieldMapping) bool { return m.Source == source && asIs == (m.Render == "as_is") }); i >= 0 {
					return mappings[i], strings.Split(mappings[i].Field, ".")
				}
			}
		}
		return kind.FieldMapping{}, nil
	}
	l = &layout{readQuality: quality}
	var m kind.FieldMapping
	if m, l.value = best("value"); l.value == nil {
		return nil, schema.Faultf("avro.mapping", "no field has the source value")
	}
	if l.declared = record.field(l.value); m.Render == "words" {
		l.words = []string{m.FalseWord, m.TrueWord}
	}
	if m.Render == "as_is" {
		_, l.dataType = best("data_type")
	}
	if m, id := best("tag_path", "tag_id", "tag_name"); id != nil {
		l.ids, l.pathEnd = []field{id}, m.Source == "tag_name"
	}
	if m, l.quality = best("quality_code", "quality", "quality_severity"); m.Source == "quality" {
		l.readQuality = isGood(m.TrueWord)
	}
	_, l.metadata = best("metadata")
	if m, l.time = best("timestamp"); l.time == nil {
		return l, nil
	}
	if l.clock, err = newClock(m.Render, m.TimestampFormat, time.UTC); err != nil {
		return nil, schema.Faultf("avro.mapping", "%s: %w", m.Field, err)
	}
	if m.Render == "as_is" {
		l.clock.unit = 1e6
		t := record.field(l.time)
		for _, branch := range append([]*avroType{t}, t.members...) {
			if branch.unit != 0 {
				l.clock.unit = branch.unit
			}
		}
	}
	return l, nil
}

// isGood reads the source quality under any rendering, where 1 is good and no status code.
func isGood(trueWord string) func(vqt.Value) (uint32, error) {
	return func(v vqt.Value) (uint32, error) {
		if v.Type == vqt.String {
			return quality(vqt.BoolValue(v.Data == "true" && trueWord == "" || v.Data == trueWord))
		}
		v, err := v.Convert(vqt.Bool)
		if err != nil {
			return 0, err
		}
		return quality(v)
	}
}

// fits reports whether a message has the default format's fields and no others, which would be lost.
func (l *layout) fits(t *tree) bool {
	records := t.find(0, l.envelope)
	if records != 1 || !t.is(0, object) || !t.is(records, list) || t.nodes[records].end != t.nodes[0].end || int(t.nodes[records].end) == records+1 {
		return false
	}
	for record := range t.children(records) {
		needed := 0
		for member := range t.children(record) {
			switch t.nodes[member].key {
			case l.ids[0][0], l.value[0]:
				needed++
			case l.quality[0], l.time[0]:
			default:
				return false
			}
		}
		if needed != 2 || t.is(t.find(record, l.value), object) {
			return false
		}
	}
	return true
}

func (l *layout) emit(d *Decoder) error {
	if l.envelope == nil {
		return l.record(d, 0)
	}
	records := d.value.find(0, l.envelope)
	if !d.value.is(records, list) {
		return fmt.Errorf("the message has no array %.64q", l.envelope[0])
	}
	return d.eachRecord(records, l.record)
}

func (l *layout) record(d *Decoder, root int) (err error) {
	t, p := &d.value, vqt.Point{Time: d.now}
	if err := l.appendID(d, root); err != nil {
		return err
	}
	if at := t.find(root, l.time); at != absent || l.time != nil && !l.tolerant {
		if p.Time, err = readField(t, at, l.time, func(v vqt.Value) (int64, error) { return l.clock.read(v, d.now) }); err != nil {
			return err
		}
	}
	if good := t.find(root, l.quality); t.given(good) {
		if p.Quality, err = readField(t, good, l.quality, l.readQuality); err != nil {
			return err
		}
	}
	if metadata := t.find(root, l.metadata); metadata != absent {
		if err := l.refine(t, metadata, &p); err != nil {
			return err
		}
	}
	value := t.find(root, l.value)
	if value == absent {
		return missing(l.value)
	}
	if p.Value, err = l.readValue(t, value, t.find(root, l.dataType)); err != nil {
		return fmt.Errorf("the member %.64q: %w", strings.Join(l.value, "/"), err)
	}
	return d.add(p)
}

func (l *layout) appendID(d *Decoder, root int) (err error) {
	if l.ids == nil {
		return nil
	}
	d.id = d.id[:0]
	if l.pathEnd {
		d.id = append(d.id, '/')
	}
	for n, f := range l.ids {
		part := d.value.find(root, f)
		if n > 0 && !d.value.given(part) {
			continue
		} else if n > 0 {
			d.id = append(d.id, '|')
		}
		if d.id, err = readField(&d.value, part, f, func(v vqt.Value) ([]byte, error) { return spell(d.id, v), nil }); err != nil {
			return err
		}
	}
	d.appendID(borrow(d.id))
	return nil
}

// refine takes from the metadata what a boolean quality and a time in milliseconds lost.
func (l *layout) refine(t *tree, metadata int, p *vqt.Point) (err error) {
	if i := t.member(metadata, payload.QualityEntry); i != absent {
		p.Quality, err = readField(t, i, field{payload.QualityEntry}, quality)
	}
	if i := t.member(metadata, payload.TimeEntry); i != absent && err == nil {
		p.Time, err = readField(t, i, field{payload.TimeEntry}, func(v vqt.Value) (int64, error) { return new(clock).read(v, 0) })
	}
	return err
}

func (l *layout) readValue(t *tree, i, dataType int) (_ vqt.Value, err error) {
	if word := slices.Index(l.words, t.nodes[i].value.Data); word >= 0 && t.given(i) {
		return vqt.BoolValue(word == 1), nil
	}
	if !t.untyped || t.is(i, object) {
		return t.value(i)
	}
	var to vqt.Type
	unit := int64(1)
	if declared := l.declared; declared != nil {
		if declared.Type == "array" {
			declared = declared.members[0].sole()
		}
		to, unit = declared.gives, max(declared.unit, 1)
	}
	if to == vqt.Null && dataType != absent {
		to = namedType(t.nodes[dataType].value.Data)
	}
	if t.is(i, leaf) {
		return retype(t.nodes[i].value, to, unit)
	}
	t.nodes[i].value.Type = to
	if to == vqt.Null && slices.ContainsFunc(t.nodes[i+1:t.nodes[i].end], func(n node) bool { return n.value.Type == vqt.String && !isFloatWord(n.value.Data) }) {
		to = vqt.String
	}
	for element := range t.children(i) {
		if t.nodes[element].value, err = retype(t.nodes[element].value, to, unit); err != nil {
			return vqt.Value{}, err
		}
	}
	return t.value(i)
}

// namedType is Null for a dataType that does not tell.
func namedType(name string) vqt.Type {
	names := [...]string{
		vqt.Bool: "BOOLEAN", vqt.Int32: "INT", vqt.Int64: "LONG", vqt.Uint64: "ULONG", vqt.Float32: "FLOAT", vqt.Float64: "DOUBLE",
		vqt.String: "STRING", vqt.Bytes: "BYTES", vqt.DateTime: "DATETIME",
	}
	return vqt.Type(max(0, slices.Index(names[:], name)))
}

func isFloatWord(text string) bool { return text == "NaN" || text == "Infinity" || text == "-Infinity" }

// retype undoes what JSON did to a value of a type, which is Null if it is not known. A datetime's number counts units.
func retype(v vqt.Value, to vqt.Type, unit int64) (vqt.Value, error) {
	switch isText := v.Type == vqt.String; {
	case isText && isFloatWord(v.Data) && (to == vqt.Null || to.IsFloat()):
		v, _ = literal(v.Data)
	case isText && to == vqt.Bytes:
		data, err := base64.StdEncoding.DecodeString(v.Data)
		return vqt.Value{Type: vqt.Bytes, Data: borrow(data)}, err
	case isText && to == vqt.DateTime:
		ns, err := new(clock).text(v.Data, 0)
		return vqt.TimeValue(ns), err
	case v.Type == vqt.Int64 && to == vqt.DateTime:
		ns, err := scaled(v.Int(), unit)
		return vqt.TimeValue(ns), err
	}
	if to == vqt.Null {
		return v, nil
	}
	return v.Convert(to)
}
