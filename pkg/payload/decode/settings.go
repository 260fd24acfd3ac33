package decode

import (
	"cmp"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
)

// Check gives the error that New would: a *schema.Error, which names the property.
// It also refuses Avro keys that no schema could be found for.
func Check(settings kind.Decoding, keys *kind.KeyDecoding, hasRegistry bool) error {
	if keys != nil && keys.KeyType == kind.TypeAvro && keys.KeySchema == "" && !hasRegistry {
		return schema.Faultf("key_type", "avro needs a key_schema or a schema_registry")
	}
	_, err := New(settings, Source{Path: "/source", Keys: keys})
	return err
}

// New makes a decoder from settings that have their defaults filled in.
func New(settings kind.Decoding, from Source) (d *Decoder, err error) {
	d = &Decoder{settings: settings, schemas: schemas{map[uint64]*avroType{}, from.Registry, map[uint32]*avroType{}}}
	d.key.maxNodes, d.value.maxNodes = spareNodes, spareNodes+nodesPerPoint*settings.MaxPoints
	if d.item, err = parseItem(settings.Item, from.Path); err != nil {
		return nil, schema.Faultf("item", "%w", err)
	}
	if settings.StripPrefix != "" {
		if d.stripPrefix, err = model.Clean(settings.StripPrefix); err != nil {
			return nil, schema.Faultf("strip_prefix", "%w", err)
		}
		if d.stripPrefix == "/" {
			d.stripPrefix = ""
		}
	}
	if err := d.useKeys(from.Keys); err != nil {
		return nil, err
	}
	if err := d.useFormats(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Decoder) useKeys(keys *kind.KeyDecoding) error {
	used := slices.ContainsFunc(d.item, func(p piece) bool { return p.kind >= keyPiece })
	switch {
	case keys == nil && used:
		return schema.Faultf("item", "these messages have no key")
	case keys == nil:
		return nil
	case keys.KeyType != kind.TypeJSON && keys.KeyType != kind.TypeAvro && slices.ContainsFunc(d.item, func(p piece) bool { return len(p.member) > 0 }):
		return schema.Faultf("item", "a key has members only under the key_type json or avro")
	case keys.KeySchema != "" && keys.KeyType != kind.TypeAvro:
		return schema.Faultf("key_schema", "is only for the key_type avro")
	case keys.KeySchema != "":
		if _, err := d.schemas.add(keys.KeySchema); err != nil {
			return schema.Faultf("key_schema", "%w", err)
		}
	}
	if d.keyType = keys.KeyType; used {
		d.keyType = cmp.Or(d.keyType, kind.TypeString)
	}
	return nil
}

// chooseFormat lets a section imply its format, and refuses settings that would be ignored.
func chooseFormat(s kind.Decoding) (string, error) {
	chosen, by := s.Format, "format"
	switch s.ValueType {
	case kind.TypeAuto, kind.TypeJSON, kind.TypeAvro:
	case kind.TypeKuraProtobuf:
		chosen, by = kind.FormatKuraJSON, "value_type"
	default:
		chosen, by = s.ValueType, "value_type"
	}
	if by != "format" && s.Format != kind.FormatAuto {
		return "", schema.Faultf("format", "is for JSON and Avro, not for the value_type %s", s.ValueType)
	}
	for _, section := range []struct {
		name, format string
		set          bool
	}{
		{"members", kind.FormatMembers, s.Members != nil}, {"json", kind.FormatJSON, s.JSON != nil},
		{"avro", kind.FormatAvro, s.Avro != nil && (len(s.Avro.Mapping) > 0 || by == "value_type")}, {"kura", kind.FormatKuraJSON, s.Kura != nil},
	} {
		if section.set && chosen == kind.FormatAuto {
			chosen, by = section.format, section.name
		} else if section.set && chosen != section.format {
			return "", schema.Faultf(section.name, "does not go with what %s says", by)
		}
	}
	return chosen, nil
}

func (d *Decoder) useFormats() error {
	s := d.settings
	chosen, err := chooseFormat(s)
	if err != nil {
		return err
	}
	if d.members, err = newMembers(s.Members); err != nil {
		return err
	}
	if d.kura, err = newKura(s.Kura); err != nil {
		return err
	}
	if d.values, err = defaultLayout(s.JSON); err != nil {
		return err
	}
	d.isa95 = isa95Layout()
	if err := d.addPublished(kind.Payload{Format: kind.FormatJSON, JSON: s.JSON}, kind.Payload{Format: kind.FormatISA95}); err != nil {
		return err
	}
	if (s.ValueType == kind.TypeAuto || s.ValueType == kind.TypeJSON) && (chosen == kind.FormatAuto || chosen == kind.FormatJSON) {
		d.verbatim = newVerbatim(d.values)
	}
	var own *avroType
	if s.Avro != nil {
		if own, err = d.schemas.add(s.Avro.Schema); err != nil {
			return schema.Faultf("avro.schema", "%w", err)
		}
	}
	switch chosen {
	case kind.FormatAuto:
	case kind.FormatJSON:
		d.format = d.values
	case kind.FormatISA95:
		d.format = d.isa95
	case kind.FormatKuraJSON:
		d.format = d.kura
	case kind.FormatAvro:
		if err := payload.Check(kind.Payload{Format: kind.FormatAvro, Encoding: kind.EncodingJSON, Avro: s.Avro}, payload.Target{}); err != nil {
			return err
		}
		d.format, err = customLayout(s.Avro.Mapping, own)
	default:
		d.format = d.members
	}
	return err
}

// addPublished learns the schemas that publishers write, so that nobody has to copy them.
func (d *Decoder) addPublished(formats ...kind.Payload) error {
	for _, format := range formats {
		format.Encoding = kind.EncodingJSON
		encoder, err := payload.New(format, payload.Target{})
		if err != nil {
			return err
		}
		// Field names that Avro does not allow leave JSON as the only encoding.
		if text, _, unfit := encoder.Schema(); unfit == nil {
			if _, err := d.schemas.add(text); err != nil {
				return err
			}
		}
	}
	return nil
}
