package payload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// Avro writes arrays and maps in counted blocks. Blocks of one need no count ahead of time.
const (
	oneElement     = "\x02"
	noMoreElements = "\x00"
)

// Limits of a layout. A short schema can have vastly many fields, by naming its records again.
const (
	maxFields     = 10_000
	maxFieldBytes = 1024
)

// compiler walks a layout's record and gives the template that writes it.
type compiler struct {
	template
	layout *layout
	json   bool

	pending map[string]mapping // by field, until the walk meets it
	parents map[string]bool    // the fields that have mappings below them
	names   []string           // of the fields met

	unit        int64 // the finest that a point's time is written in, or 0
	hasMetadata bool
}

// compile also gives the nanoseconds that the record resolves of a point's time.
func compile(l *layout, asJSON bool) (*template, int64, error) {
	c := &compiler{layout: l, json: asJSON, pending: map[string]mapping{}, parents: map[string]bool{}}
	for _, m := range l.mappings {
		if _, twice := c.pending[m.Field]; twice {
			return nil, 0, schema.Faultf(m.at+"field", "%.64q is mapped twice", m.Field)
		}
		if len(m.Field) > maxFieldBytes {
			return nil, 0, schema.Faultf(m.at+"field", "the name is longer than %d bytes", maxFieldBytes)
		}
		c.pending[m.Field] = m
		for i, char := range m.Field {
			if char == '.' {
				c.parents[m.Field[:i]] = true
			}
		}
	}
	unfilled, err := c.record(&l.record, "")
	if err != nil {
		return nil, 0, err
	}
	// A misspelt name leaves its field unfilled too, and is the better thing to report.
	for _, m := range l.mappings {
		if _, left := c.pending[m.Field]; left {
			return nil, 0, schema.Faultf(m.at+"field", "the schema has no field %.64q to fill; the nearest is %q", m.Field, schema.Nearest(m.Field, c.names))
		}
	}
	if unfilled != "" {
		return nil, 0, schema.Faultf("avro.mapping", "the field %s needs a source, since it cannot be null and has no default", unfilled)
	}
	if c.hasMetadata && c.unit == 1e6 {
		c.unit = 1 // the metadata has any finer time
	}
	return &c.template, c.unit, nil
}

// syntax adds the punctuation of whichever encoding is being written.
func (c *compiler) syntax(json, binary string) {
	if c.json {
		c.literal(json)
	} else {
		c.literal(binary)
	}
}

// record gives the name of the first field that nothing can fill, if any.
func (c *compiler) record(node *avro.SchemaNode, prefix string) (unfilled string, _ error) {
	c.syntax("{", "")
	for i := range node.Fields {
		f := &node.Fields[i]
		if i > 0 {
			c.syntax(",", "")
		}
		c.syntax(string(appendKey(nil, f.Name)), "")
		missing, err := c.field(f, prefix+f.Name)
		if err != nil {
			return "", err
		}
		unfilled = cmp.Or(unfilled, missing)
	}
	c.syntax("}", "")
	return unfilled, nil
}

func (c *compiler) field(f *avro.SchemaField, name string) (unfilled string, _ error) {
	if c.names = append(c.names, name); len(c.names) > maxFields || len(name) > maxFieldBytes {
		return "", schema.Faultf("avro.schema", "has more than %d fields, or one whose dotted name is longer than %d bytes", maxFields, maxFieldBytes)
	}
	target := newTarget(&f.Type, c.json)
	if m, ok := c.pending[name]; ok {
		delete(c.pending, name)
		c.note(m)
		return "", c.fill(target, m)
	}
	if c.parents[name] {
		for _, b := range target.branches {
			switch {
			case b.node.Type == "record":
				c.literal(b.prefix)
				return c.record(b.node, name+".")
			case b.shape == shapeArray && b.node.Items.Type == "record":
				c.syntax("[", b.prefix+oneElement)
				defer c.syntax("]", noMoreElements)
				return c.record(b.node.Items, name+".")
			}
		}
	}
	switch {
	case target.takes(vqt.Null):
		m := from(name, "ignore")
		c.note(m)
		return "", c.fill(target, m)
	case f.HasDefault:
		c.note(from(name, "default"))
		return "", c.useDefault(f, name)
	case f.Type.Type == "record":
		return c.record(&f.Type, name+".")
	}
	return name, nil
}

func (c *compiler) note(m mapping) {
	if c.layout.envelope != "" {
		m.Field = c.layout.envelope + "." + m.Field
	}
	c.layout.filled = append(c.layout.filled, m.FieldMapping)
}

func (c *compiler) useDefault(f *avro.SchemaField, name string) error {
	var text []byte
	typ, err := f.Type.Schema()
	if err == nil && c.json {
		text, err = typ.EncodeJSON(f.Default)
	} else if err == nil {
		text, err = typ.Encode(f.Default)
	}
	if err != nil {
		return schema.Faultf("avro.schema", "the default of %s: %w", name, err)
	}
	c.literal(string(text))
	return nil
}

func (c *compiler) fill(t *target, m mapping) error {
	if err := checkDetails(m); err != nil {
		return err
	}
	if m.Source == "metadata" {
		return c.metadata(t, m)
	}
	s, err := newSource(m, t)
	if err != nil {
		return err
	}
	if m.Source == "timestamp" {
		c.unit = min(cmp.Or(c.unit, s.unit), s.unit)
	}
	if s.scope != fixed && !slices.ContainsFunc(s.types, t.takes) {
		return schema.Faultf(m.at+"source", "%s gives %s, which the field %s (%s) cannot hold", m.Source, typeNames(s.types), m.Field, t)
	}
	write := func(dst []byte, p *point) ([]byte, error) {
		v, err := s.read(p)
		if err == nil {
			dst, err = t.append(dst, v)
		}
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", m.Field, err)
		}
		return dst, nil
	}
	if s.scope == fixed {
		if _, err := write(nil, nil); err != nil {
			return schema.Faultf(m.at+"source", "%w", err)
		}
	}
	c.add(s.scope, write)
	return nil
}

func typeNames(types []vqt.Type) string {
	if len(types) > 3 {
		return "values"
	}
	var names []string
	for _, t := range types {
		names = append(names, t.String())
	}
	return strings.Join(names, " or ")
}

// checkDetails refuses a detail that the source or rendering lacks, or would ignore.
func checkDetails(m mapping) error {
	for _, d := range []struct {
		name, value, user string
		used, optional    bool
	}{
		{"property", m.Property, "the source property", m.Source == "property", false},
		{"level", m.Level, "the source hierarchy", m.Source == "hierarchy", false},
		{"constant", m.Constant, "the source constant", m.Source == "constant", true},
		{"timestamp_format", m.TimestampFormat, "a custom timestamp", m.Render == "custom", true},
		{"true_word", m.TrueWord, "the rendering words", m.Render == "words", false},
		{"false_word", m.FalseWord, "the rendering words", m.Render == "words", false},
	} {
		if d.used && d.value == "" && !d.optional {
			return schema.Faultf(m.at+d.name, "%s needs it", d.user)
		}
		if !d.used && d.value != "" {
			return schema.Faultf(m.at+d.name, "is only for %s", d.user)
		}
	}
	return nil
}
