// Package decode turns messages into points, as docs/decoding.md describes.
package decode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// ErrUnavailable marks an error that is not the message's fault, such as a
// registry that is down. The caller holds the message and tries it again.
var ErrUnavailable = errors.New("the schema is unavailable")

// Message is what a broker delivered. A decoder keeps none of its memory.
type Message struct {
	Topic      string
	Key, Value []byte
	// Time, in nanoseconds since 1970, is for points that bring none.
	Time int64
}

// Registry gives schemas by id, as a *registry.Client does.
type Registry interface {
	// Schema gives the texts of the schemas that one refers to, and last its own.
	Schema(ctx context.Context, id uint32) ([]string, error)
}

// Source is what a decoder needs to know of the object that it serves.
type Source struct {
	// Path is the object's. A relative item lies below it.
	Path string
	// Keys is nil where messages have no keys.
	Keys *kind.KeyDecoding
	// Registry is nil where there is none.
	Registry Registry
}

// Decoder reads one kind of message. It serves one goroutine.
type Decoder struct {
	settings    kind.Decoding
	keyType     string // empty if keys are not read
	item        []piece
	stripPrefix string
	schemas     schemas

	// format is nil if each message shows its own.
	format        format
	members       *members
	values, isa95 *layout
	kura          *kura
	verbatim      *verbatim // nil where it could not apply

	// The message being read.
	key, value tree
	path, id   []byte
	now        int64
	into       *Points
	room       int // for points
}

// format gives the points of the decoder's tree.
type format interface{ emit(*Decoder) error }

// Decode appends a message's points. On an error it appends none, and the
// caller sets the message aside, unless the error is ErrUnavailable.
func (d *Decoder) Decode(ctx context.Context, m Message, into *Points) error {
	defer d.key.reset()
	defer d.value.reset()
	if d.keyType != "" && m.Key != nil {
		if err := d.read(ctx, &d.key, d.keyType, m.Key); err != nil {
			return fmt.Errorf("the key: %w", err)
		}
	}
	if err := d.startPath(m.Topic); err != nil {
		return err
	}
	d.now, d.into, d.room = m.Time, into, d.settings.MaxPoints
	before := into.mark()
	if d.verbatim != nil {
		if d.verbatim.read(d, borrow(m.Value)) {
			return nil
		}
		into.revert(before)
		d.room = d.settings.MaxPoints
	}
	err := d.read(ctx, &d.value, d.settings.ValueType, m.Value)
	if err == nil {
		err = d.formatOfMessage().emit(d)
	}
	if err != nil {
		into.revert(before)
	}
	return err
}

func (d *Decoder) read(ctx context.Context, t *tree, typ string, data []byte) error {
	if typ == kind.TypeAuto {
		if text := borrow(data); strings.HasPrefix(text, singleObjectMark) || strings.HasPrefix(text, registryMark) {
			typ = kind.TypeAvro
		} else if opensJSON(data) {
			typ = kind.TypeJSON
		}
	}
	switch typ {
	case kind.TypeJSON:
		return t.readJSON(data)
	case kind.TypeKuraProtobuf:
		return d.kura.readProtobuf(t, data)
	case kind.TypeAvro:
		schema, body, err := d.schemas.open(ctx, data)
		if err != nil {
			return err
		}
		return t.readAvro(schema, body)
	}
	v, err := scalar(typ, data)
	if err != nil {
		return err
	}
	return t.add("", leaf, v)
}

func (d *Decoder) formatOfMessage() format {
	switch t := &d.value; {
	case d.format != nil:
		return d.format
	case !t.is(0, object):
	case d.values.fits(t):
		return d.values
	case t.is(t.member(0, "equipmentHierarchy"), object) && t.given(t.member(0, "tagName")):
		return d.isa95
	case d.kura.fits(t):
		return d.kura
	}
	return d.members
}

// eachRecord reads the elements of a list, each from the message's item.
func (d *Decoder) eachRecord(records int, read func(*Decoder, int) error) error {
	base, n := len(d.path), 0
	for record := range d.value.children(records) {
		d.path, n = d.path[:base], n+1
		if err := read(d, record); err != nil {
			return fmt.Errorf("element %d: %w", n, err)
		}
	}
	return nil
}

// add gives a point to the item at the path.
func (d *Decoder) add(p vqt.Point) (err error) {
	if d.room--; d.room < 0 {
		return fmt.Errorf("the message has more points than max_points, which is %d", d.settings.MaxPoints)
	}
	if p.Item, err = d.into.item(d.path, d.settings.MaxItems); err != nil {
		return err
	}
	if p.Value.Data != "" {
		if err := vqt.CheckSize(len(p.Value.Data)); err != nil {
			return err
		}
		p.Value.Data = strings.Clone(p.Value.Data)
	}
	d.into.Batch.Append(p)
	return nil
}
