// Package payload turns points into the messages of docs/formats.md.
package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// Target is what the formats need to know of the sink.
type Target struct {
	// Registry says that the sink has a Schema Registry, and MQTT that it is not Kafka.
	Registry, MQTT bool
}

// Request is a list of points to encode.
type Request struct {
	Points *vqt.Batch
	// Items has each point's item, or nil to filter the point.
	Items []*Item
	// MaxSize bounds each payload, in bytes. 0 means no bound.
	MaxSize int
	// MaxTotal bounds the payloads together, or Encode fails with ErrTooMuch. 0 means no bound.
	MaxTotal int
	// Registry is that of the cluster which the messages go to, and Topic is
	// the one for items that name none. Only the registry encoding needs them.
	Registry Registry
	Topic    string
	// Into, if set, takes the result in place of the encoder's own Output, which an earlier result may still be using.
	Into *Output
}

// Encoder writes one format. It serves one goroutine.
type Encoder struct {
	settings kind.Payload
	packer   packer
	batched  bool
	unit     int64   // the nanoseconds that the format's timestamp resolves
	layout   *layout // nil for Kura, as is framer
	framer   *framer
	out      Output
	point    point
}

// packer gathers points into the messages of an Output.
type packer interface {
	// add takes the next point, or leaves no trace of it and says why.
	add(out *Output, p *point) error
	// flush completes the open message, if there is one.
	flush(out *Output)
}

// point is the point being encoded.
type point struct {
	index     int
	item      *Item
	value     vqt.Value
	quality   uint32
	time, now int64
}

// ErrTooMuch says that a Request's messages exceed its MaxTotal.
var ErrTooMuch = errors.New("the messages take too much memory")

// errFiltered is a packer's answer to a point that its settings leave out.
var errFiltered = errors.New("filtered")

// Check gives the error that New would: a *schema.Error, which names the property.
func Check(settings kind.Payload, to Target) error {
	_, err := New(settings, to)
	return err
}

// New makes an encoder from settings that have their defaults filled in.
func New(settings kind.Payload, to Target) (*Encoder, error) {
	isKura := strings.HasPrefix(settings.Format, "kura_")
	encoding := chooseEncoding(settings, to)
	switch {
	case settings.JSON != nil && settings.Format != kind.FormatJSON:
		return nil, schema.Faultf("json", "is for the format json, not %s", settings.Format)
	case settings.Avro != nil && settings.Format != kind.FormatAvro:
		return nil, schema.Faultf("avro", "is for the format avro, not %s", settings.Format)
	case settings.Kura != nil && !isKura:
		return nil, schema.Faultf("kura", "is for the Kura formats, not %s", settings.Format)
	case isKura && settings.Encoding != kind.EncodingAuto:
		return nil, schema.Faultf("encoding", "the format %s has an encoding of its own", settings.Format)
	case settings.Subject != "" && (isKura || encoding != kind.EncodingRegistry):
		return nil, schema.Faultf("subject", "is only for messages that go through a schema registry")
	case encoding == kind.EncodingRegistry && !to.Registry:
		return nil, schema.Faultf("encoding", "registry needs a Kafka sink with a schema_registry")
	}
	e := &Encoder{settings: settings}
	if isKura {
		return e, e.useKura(to)
	}
	return e, e.useRecords(encoding)
}

func chooseEncoding(settings kind.Payload, to Target) string {
	switch {
	case settings.Encoding != kind.EncodingAuto:
		return settings.Encoding
	case to.Registry:
		return kind.EncodingRegistry
	case settings.Format == kind.FormatAvro:
		return kind.EncodingSingleObject
	}
	return kind.EncodingJSON
}

// OrDefaults gives an optional section, or its defaults.
func OrDefaults[T any](section *T) T {
	if section != nil {
		return *section
	}
	defaults, _ := schema.DecodeSection[T](schema.None) // such sections require nothing
	return defaults
}

// Batched reports whether a message may carry more than one point.
func (e *Encoder) Batched() bool { return e.batched }

// UsesRegistry reports whether a message holds an id that only one cluster knows.
func (e *Encoder) UsesRegistry() bool { return e.framer != nil && e.framer.schema != "" }

// Schema gives the Avro schema of a message, as JSON, and what fills each of its fields.
func (e *Encoder) Schema() (string, []kind.FieldMapping, error) {
	if e.layout == nil {
		return "", nil, fmt.Errorf("the format %s has no Avro schema", e.settings.Format)
	}
	parsed, err := e.layout.schema()
	if err != nil {
		return "", nil, err
	}
	return parsed.String(), slices.Clone(e.layout.filled), nil
}

// Encode gives the messages for the points, in their order. The Output is valid
// until it is used again. A point that the format cannot hold is no error, but is
// in Output.Rejected: an error is the registry's, and the caller holds the points.
func (e *Encoder) Encode(ctx context.Context, r Request) (*Output, error) {
	points, out, p := r.Points, cmp.Or(r.Into, &e.out), &e.point
	if len(r.Items) != points.Len() {
		return nil, fmt.Errorf("%d points came with %d items", points.Len(), len(r.Items))
	}
	if e.framer != nil {
		if err := e.framer.register(ctx, r); err != nil {
			return nil, err
		}
	}
	if r.MaxSize <= 0 {
		r.MaxSize = math.MaxInt
	}
	out.reset(points.Len(), r.MaxSize)
	maxTotal := cmp.Or(r.MaxTotal, math.MaxInt)
	p.now = time.Now().UnixNano()
	for i, item := range r.Items {
		p.index, p.item, p.value, p.quality, p.time = i, item, points.Value(i), points.Qualities[i], points.Times[i]
		if e.settings.BooleanAsNumber && p.value.Type.Elem() == vqt.Bool {
			p.value.Type = p.value.Type&vqt.Array | vqt.Int32
		}
		var err error
		switch {
		case item == nil:
			err = errFiltered
		case e.settings.ExactTimes && e.unit > 1 && p.time%e.unit != 0:
			err = fmt.Errorf("the time is finer than the timestamp's %s, and exact_times is set", time.Duration(e.unit))
		default:
			err = e.packer.add(out, p)
		}
		if err != nil {
			out.leave(i, err)
		}
		if len(out.buffer) > maxTotal {
			return nil, ErrTooMuch
		} else if i == samplePoints-1 {
			out.foresee()
		}
	}
	e.packer.flush(out)
	slices.Sort(out.Filtered) // a Kura position is judged when its message is complete
	return out, nil
}
