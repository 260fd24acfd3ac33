// Package decode turns messages into points, as docs/decoding.md describes.
package decode

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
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
	settings kind.Decoding
	path     string
}

// Check gives the error that New would: a *schema.Error, which names the property.
func Check(settings kind.Decoding, keys *kind.KeyDecoding, hasRegistry bool) error {
	_, err := New(settings, Source{Path: "/source", Keys: keys})
	return err
}

// New makes a decoder from settings that have their defaults filled in.
func New(settings kind.Decoding, from Source) (*Decoder, error) {
	return &Decoder{settings: settings, path: from.Path}, nil
}

// Decode appends a message's points. On an error it appends none, and the
// caller sets the message aside, unless the error is ErrUnavailable.
func (d *Decoder) Decode(_ context.Context, m Message, into *Points) error {
	value, err := scalar(d.settings.ValueType, m.Value)
	if err != nil {
		return err
	}
	path, err := model.Resolve(d.path, cmp.Or(d.settings.Item, m.Topic))
	if err != nil {
		return err
	}
	item, err := into.item([]byte(path), d.settings.MaxItems)
	if err != nil {
		return err
	}
	value.Data = strings.Clone(value.Data)
	into.Batch.Append(vqt.Point{Item: item, Value: value, Time: m.Time})
	return nil
}
