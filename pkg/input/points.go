package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"penstock/pkg/aside"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

// ErrSkip is a Decoder's answer for a message that is left out on purpose.
var ErrSkip = errors.New("the message is skipped")

// ErrLater is wrapped in a Decoder's answer when the fault is not the message's, as with a registry that is away.
var ErrLater = errors.New("cannot decode for now")

// Message is what came from upstream. Its bytes must not change once it is taken.
type Message struct {
	Topic        string
	Key, Payload []byte
	Headers      []sink.Header
	// Time is for points that bring none, in nanoseconds since 1970. A replay has the same.
	Time int64
	// Offset and Partition count if Placed is set. A replay has none.
	Offset    int64
	Partition int32
	Placed    bool
	// Track, if set, is the name under which the journal notes Offset+1 with the points, where one commit holds them all. See ingest.Ingest.Reached.
	Track string
}

func (m *Message) inbound() aside.Inbound {
	in := aside.Inbound{Message: &sink.Message{Topic: m.Topic, Key: m.Key, Payload: m.Payload, Headers: m.Headers}, Point: vqt.Point{Time: m.Time}}
	if m.Placed {
		in.Origin = fmt.Sprintf("partition %d, offset %d", m.Partition, m.Offset)
	}
	return in
}

// Decoder turns a message into points. With an error other than ErrSkip and ErrLater, the message is set aside, and none of its points count.
type Decoder interface {
	Decode(ctx context.Context, m *Message, into *Points) error
}

// Points collects the points of one message. A Decoder is always given the same one, so it may keep what Item gives.
type Points struct {
	batch   vqt.Batch
	names   []string
	indexes map[string]uint64
	err     error
}

// Item gives the Point.Item for a path, which is absolute or relative to the input. It keeps no reference to name.
func (p *Points) Item(name string) uint64 {
	index, known := p.indexes[name]
	if !known {
		if p.indexes == nil {
			p.indexes = map[string]uint64{}
		}
		own := strings.Clone(name)
		index, p.names = uint64(len(p.names)), append(p.names, own)
		p.indexes[own] = index
	}
	return index
}

// Append adds a point whose Item came from Item.
func (p *Points) Append(point vqt.Point) {
	if point.Value.Type.HasData() {
		p.err = cmp.Or(p.err, checkValue(point.Value))
	}
	p.batch.Append(point)
}

func (p *Points) decode(ctx context.Context, decoder Decoder, m *Message) error {
	p.batch.Reset()
	p.err = nil
	err := decoder.Decode(ctx, m, p)
	if err = cmp.Or(err, p.err); err != nil {
		p.batch.Reset()
	}
	return err
}

// checkValue refuses what a push would.
func checkValue(v vqt.Value) error {
	if v.Type == vqt.String && !utf8.ValidString(v.Data) {
		return errors.New("a string is not valid UTF-8")
	}
	if v.Type.IsArray() && v.Type.Elem() == vqt.String {
		for element := range v.Elements() {
			if err := checkValue(element); err != nil {
				return err
			}
		}
	}
	return vqt.CheckSize(len(v.Data))
}
