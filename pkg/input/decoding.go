package input

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/payload/decode"
)

// Decoding is the Decoder that a kind.Decoding describes. It serves one feed.
type Decoding struct {
	decoder *decode.Decoder
	under   string
	empty   bool
	decoded decode.Points
	// items has the feed's item for each of the decoded names.
	items []uint64
}

// NewDecoding makes it from settings that have their defaults filled in.
func NewDecoding(settings kind.Decoding, from decode.Source) (*Decoding, error) {
	decoder, err := decode.New(settings, from)
	if err != nil {
		return nil, err
	}
	return &Decoding{decoder: decoder, under: from.Path + "/", empty: settings.ValueType == kind.TypeString || settings.ValueType == kind.TypeBytes}, nil
}

// TakesEmpty reports whether a payload of no bytes is a value.
func (d *Decoding) TakesEmpty() bool { return d.empty }

// Decode implements Decoder.
func (d *Decoding) Decode(ctx context.Context, m *Message, into *Points) error {
	points := &d.decoded.Batch
	points.Reset()
	err := d.decoder.Decode(ctx, decode.Message{Topic: m.Topic, Key: m.Key, Value: m.Payload, Time: m.Time}, &d.decoded)
	if errors.Is(err, decode.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrLater, err)
	}
	for _, path := range d.decoded.Names[len(d.items):] {
		// A relative name follows the input when that moves.
		d.items = append(d.items, into.Item(strings.TrimPrefix(path, d.under)))
	}
	for i := range points.Len() {
		p := points.At(i)
		p.Item = d.items[p.Item]
		into.Append(p)
	}
	return err
}
