package payload

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"

	"github.com/twmb/avro"

	"penstock/pkg/kind"
)

// Registry issues the ids of schemas, as a *registry.Client does. An encoder
// remembers ids for as long as it is given the same one.
type Registry interface {
	ID(ctx context.Context, subject, schema string) (uint32, error)
}

// Unasked stands in for a registry where nothing is sent. Every schema has the id 0.
type Unasked struct{}

// ID implements Registry.
func (Unasked) ID(context.Context, string, string) (uint32, error) { return 0, nil }

// framer gives the bytes that name a message's schema.
type framer struct {
	fixed []byte // unless there is a registry

	schema, subject string // schema is empty unless there is a registry
	registry        Registry
	defaultTopic    string
	headers         map[string][]byte // by route
}

func newFramer(encoding, subject string, l *layout) (*framer, error) {
	if encoding == kind.EncodingJSON {
		return &framer{}, nil
	}
	parsed, err := l.schema()
	if err != nil {
		return nil, err
	}
	if encoding == kind.EncodingRegistry {
		return &framer{schema: parsed.String(), subject: subject}, nil
	}
	fingerprint := binary.BigEndian.Uint64(parsed.Fingerprint(avro.NewRabin()))
	return &framer{fixed: binary.LittleEndian.AppendUint64([]byte{0xC3, 0x01}, fingerprint)}, nil
}

// route is what decides the subject of a topic's messages.
func (f *framer) route(topic string) string { return cmp.Or(f.subject, topic, f.defaultTopic) }

// register gets the id for each topic of a request, so that header cannot fail.
func (f *framer) register(ctx context.Context, r Request) error {
	switch {
	case f.schema == "":
		return nil
	case r.Registry == nil:
		return errors.New("the messages need a schema registry, and this cluster has none")
	case r.Registry != f.registry:
		f.registry, f.headers = r.Registry, map[string][]byte{}
	}
	f.defaultTopic = r.Topic
	var last *Item
	for _, item := range r.Items {
		if item == nil || last != nil && item.Topic == last.Topic {
			continue
		}
		last = item
		route := f.route(item.Topic)
		if route == "" {
			return errors.New("the schema has no subject: set subject, or a topic")
		}
		if f.headers[route] == nil {
			id, err := f.registry.ID(ctx, cmp.Or(f.subject, route+"-value"), f.schema)
			if err != nil {
				return err
			}
			f.headers[route] = binary.BigEndian.AppendUint32([]byte{0}, id)
		}
	}
	return nil
}

func (f *framer) header(topic string) []byte {
	if f.schema == "" {
		return f.fixed
	}
	return f.headers[f.route(topic)]
}
