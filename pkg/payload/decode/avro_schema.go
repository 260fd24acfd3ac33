package decode

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"penstock/pkg/payload/registry"
	"penstock/pkg/vqt"
)

// The two headers that name a message's schema.
const (
	singleObjectMark, singleObjectHeader = "\xc3\x01", 10
	registryMark, registryHeader         = "\x00", 5
)

// maxSchemas bounds the ids that a decoder remembers.
const maxSchemas = 1000

// avroType is a schema with its references resolved, so it may hold cycles.
type avroType struct {
	*avro.SchemaNode
	// members are a record's fields, a union's branches, or the one type in an array or map.
	members []*avroType
	// gives is the type of its values, if they are leaves.
	gives vqt.Type
	// unit is the nanoseconds that a date or timestamp counts, and otherwise 0.
	unit int64
}

// compileAvro takes the schemas that one refers to, and last itself.
func compileAvro(texts ...string) (t *avroType, fingerprint uint64, _ error) {
	var cache avro.SchemaCache
	named := map[string]*avroType{}
	for _, text := range texts {
		parsed, err := cache.Parse(text)
		if err != nil {
			return nil, 0, err
		}
		if t, err = resolve(parsed.Root(), "", named); err != nil {
			return nil, 0, err
		}
		fingerprint = binary.BigEndian.Uint64(parsed.Fingerprint(avro.NewRabin()))
	}
	return t, fingerprint, nil
}

func resolve(n *avro.SchemaNode, namespace string, named map[string]*avroType) (*avroType, error) {
	t := &avroType{SchemaNode: n}
	var members []*avro.SchemaNode
	switch n.Type {
	case "null", "boolean", "int", "long", "float", "double", "string", "bytes":
	case "array":
		members = append(members, n.Items)
	case "map":
		members = append(members, n.Values)
	case "union":
		for i := range n.Branches {
			members = append(members, &n.Branches[i])
		}
	case "record", "error", "enum", "fixed":
		name := qualified(n.Namespace, n.Name)
		named[name], namespace = t, name[:max(0, strings.LastIndexByte(name, '.'))]
		for i := range n.Fields {
			members = append(members, &n.Fields[i].Type)
		}
	default:
		for _, name := range []string{qualified(namespace, n.Type), n.Type} {
			if known := named[name]; known != nil {
				return known, nil
			}
		}
		return nil, fmt.Errorf("the type %.64q is used before it is defined", n.Type)
	}
	t.classify()
	for _, member := range members {
		resolved, err := resolve(member, namespace, named)
		if err != nil {
			return nil, err
		}
		t.members = append(t.members, resolved)
	}
	return t, nil
}

func qualified(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

// classify ignores a logical type on a type that it is not meant for, as Avro does.
func (t *avroType) classify() {
	t.gives = map[string]vqt.Type{
		"boolean": vqt.Bool, "int": vqt.Int32, "long": vqt.Int64, "float": vqt.Float32, "double": vqt.Float64,
		"string": vqt.String, "enum": vqt.String, "bytes": vqt.Bytes, "fixed": vqt.Bytes,
	}[t.Type]
	t.unit = map[string]int64{
		"int date": 86400e9, "long timestamp-millis": 1e6, "long timestamp-micros": 1e3, "long timestamp-nanos": 1,
	}[t.Type+" "+strings.TrimPrefix(t.LogicalType, "local-")]
	switch {
	case t.unit != 0, t.Type == "record" && t.Namespace == "penstock" && t.Name == "DateTime" && len(t.Fields) == 1 && t.Fields[0].Type.Type == "long":
		t.gives = vqt.DateTime
	case t.gives == vqt.Bytes && t.LogicalType == "decimal":
		t.gives = vqt.Null // its size decides
	case t.Type == "fixed" && t.LogicalType == "uuid" && t.Size == 16:
		t.gives = vqt.String
	}
}

// sole sees through a union of null and one other type.
func (t *avroType) sole() *avroType {
	if t.Type == "union" {
		if others := slices.DeleteFunc(slices.Clone(t.members), func(m *avroType) bool { return m.Type == "null" }); len(others) == 1 {
			return others[0]
		}
	}
	return t
}

// field gives the type that a mapping's name leads to, or nil.
func (t *avroType) field(f field) *avroType {
	if len(f) == 0 {
		return t.sole()
	}
	if t.Type == "union" || t.Type == "array" {
		for _, member := range t.members {
			if found := member.field(f); found != nil {
				return found
			}
		}
	} else if i := slices.IndexFunc(t.Fields, func(other avro.SchemaField) bool { return other.Name == f[0] }); i >= 0 && i < len(t.members) {
		return t.members[i].field(f[1:])
	}
	return nil
}

// schemas finds the schema that a message's header names.
type schemas struct {
	byFingerprint map[uint64]*avroType
	registry      Registry
	byID          map[uint32]*avroType
}

func (s *schemas) add(text string) (*avroType, error) {
	t, fingerprint, err := compileAvro(text)
	if err == nil {
		s.byFingerprint[fingerprint] = t
	}
	return t, err
}

// open gives a message's schema and what follows its header.
func (s *schemas) open(ctx context.Context, data []byte) (t *avroType, body []byte, err error) {
	switch text := borrow(data); {
	case strings.HasPrefix(text, singleObjectMark) && len(data) >= singleObjectHeader:
		fingerprint := data[len(singleObjectMark):singleObjectHeader]
		if t = s.byFingerprint[binary.LittleEndian.Uint64(fingerprint)]; t == nil {
			return nil, nil, fmt.Errorf("no Avro schema has the fingerprint %x: give the one that the message was written with", fingerprint)
		}
		return t, data[singleObjectHeader:], nil
	case strings.HasPrefix(text, registryMark) && len(data) >= registryHeader:
		t, err = s.fetch(ctx, binary.BigEndian.Uint32(data[len(registryMark):]))
		return t, data[registryHeader:], err
	}
	return nil, nil, errors.New("not Avro: it starts with neither C3 01 and a fingerprint, nor 00 and a schema's id")
}

func (s *schemas) fetch(ctx context.Context, id uint32) (*avroType, error) {
	if t := s.byID[id]; t != nil {
		return t, nil
	}
	if s.registry == nil {
		return nil, fmt.Errorf("the message names the Avro schema %d, and there is no schema_registry to ask", id)
	}
	texts, err := s.registry.Schema(ctx, id)
	if errors.Is(err, registry.ErrNoSchema) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	t, _, err := compileAvro(texts...)
	if err != nil {
		return nil, fmt.Errorf("the Avro schema %d: %w", id, err)
	}
	if len(s.byID) >= maxSchemas {
		clear(s.byID)
	}
	s.byID[id] = t
	return t, nil
}
