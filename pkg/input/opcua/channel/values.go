package channel

import (
	"iter"

	"github.com/gopcua/opcua/ua"
)

// Value is a DataValue with its variant still encoded. The codec would take several allocations for each, and lets far times wrap around.
type Value struct {
	// Variant has been vetted, and is empty if there is none.
	Variant        []byte
	Status         ua.StatusCode
	Source, Server Time
}

// Time counts 100 ns from 1601, and 10 ps beyond that.
type Time struct {
	Ticks       int64
	Picoseconds uint16
}

// Any gives the variant as the codec reads it, or nil.
func (v Value) Any() any {
	var variant ua.Variant
	if contained(func() error { _, err := variant.Decode(v.Variant); return err }) != nil {
		return nil
	}
	return variant.Value()
}

// IsArray reports whether the variant is an array or a matrix.
func (v Value) IsArray() bool { return len(v.Variant) > 0 && v.Variant[0]&ua.VariantArrayValues != 0 }

// Values stands in for a ReadResponse.
type Values struct {
	ua.ServiceFault // which is a bare header
	Results         []Value
}

// Decode takes a ReadResponse that has been vetted.
func (a *Values) Decode(body []byte) (int, error) {
	b, v := ua.NewBuffer(body), newVetter()
	b.ReadStruct(&a.ServiceFault)
	a.Results = make([]Value, max(0, b.ReadInt32()))
	for i := range a.Results {
		v.dataValue(b, &a.Results[i], 0)
	}
	return b.Pos(), b.Error()
}

// Message stands in for a PublishResponse.
type Message struct {
	ua.ServiceFault        // which is a bare header
	Subscription, Sequence uint32
	// KeepAlive says that it has no notification of any type.
	KeepAlive bool
	// Ended is nil while the subscription lasts.
	Ended *ua.StatusChangeNotification

	changes [][]byte // DataChangeNotifications
}

// Decode takes a PublishResponse that has been vetted.
func (m *Message) Decode(body []byte) (int, error) {
	b := ua.NewBuffer(body)
	b.ReadStruct(&m.ServiceFault)
	m.Subscription = b.ReadUint32()
	b.ReadN(4*int(max(0, b.ReadInt32())) + 1) // the numbers that could be asked for again, and whether more is waiting
	m.Sequence = b.ReadUint32()
	b.ReadTime()
	count := b.ReadInt32()
	m.KeepAlive = count <= 0
	for range count {
		switch notification, content := openExtension(b); notification := notification.(type) {
		case *ua.DataChangeNotification:
			m.changes = append(m.changes, content)
		case *ua.StatusChangeNotification:
			if _, err := ua.Decode(content, notification); err != nil {
				return 0, err
			}
			m.Ended = notification
		}
	}
	return b.Pos(), b.Error()
}

// Changes yields each value with its client's handle. The value is valid until the next.
func (m *Message) Changes() iter.Seq2[uint32, *Value] {
	return func(yield func(uint32, *Value) bool) {
		var value Value
		for _, content := range m.changes {
			b, v := ua.NewBuffer(content), newVetter()
			for range b.ReadInt32() {
				handle := b.ReadUint32()
				if v.dataValue(b, &value, 0); !yield(handle, &value) {
					return
				}
			}
		}
	}
}
