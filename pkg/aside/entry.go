package aside

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/flow"
	"penstock/pkg/pointfile"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Brief makes a string that may hold any number of any bytes fit to show.
func Brief(s string) string {
	const longest = 4 << 10
	if len(s) > longest {
		s = s[:longest] + "…"
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

func shelveMessage(m sink.Message) *pb.ShelvedMessage {
	shelved := &pb.ShelvedMessage{Payload: m.Payload, Topic: []byte(m.Topic), Key: m.Key}
	for _, h := range m.Headers {
		shelved.Headers = append(shelved.Headers, &pb.ShelvedMessage_Header{Key: []byte(h.Key), Value: h.Value})
	}
	return shelved
}

// messageOf keeps empty bytes from being nil, which Kafka would take for null.
func messageOf(shelved *pb.ShelvedMessage) sink.Message {
	m := sink.Message{Payload: append([]byte{}, shelved.Payload...), Topic: string(shelved.Topic), Key: shelved.Key}
	for _, h := range shelved.Headers {
		m.Headers = append(m.Headers, sink.Header{Key: string(h.Key), Value: append([]byte{}, h.Value...)})
	}
	return m
}

// deliveryOf gives a point as it first came, but alone and with no memo.
func deliveryOf(entry *pb.ShelfEntry) (*flow.Delivery, error) {
	p := entry.GetPoint()
	d := &flow.Delivery{
		Source: entry.Source, Epoch: entry.Aside.Epoch, Points: &vqt.Batch{}, Runs: []flow.Run{{FirstID: entry.Aside.SafId, Count: 1}},
		Items: map[uint64]*pb.Item{p.GetItem().GetPrpId(): p.GetItem()}, Via: p.GetVia(),
	}
	if err := new(vqt.Codec).Decode(p.GetBlock(), d.Points); err != nil {
		return nil, fmt.Errorf("entry %d: %w", entry.Aside.Id, err)
	}
	return d, nil
}

// Show gives an entry as users see it.
func Show(entry *pb.ShelfEntry) (*api.Aside, error) {
	shown := proto.CloneOf(entry.Aside)
	if m := entry.GetMessage(); m != nil {
		shown.Key, shown.Payload = m.Key, m.Payload
		for _, h := range m.Headers {
			shown.Headers = append(shown.Headers, &api.Header{Key: Brief(string(h.Key)), Value: h.Value})
		}
	} else {
		d, err := deliveryOf(entry)
		if err != nil {
			return nil, err
		}
		shown.Payload = pointfile.AppendJSON(nil, shown.Item, d.Points.At(0))
	}
	shown.PayloadSize = uint64(len(shown.Payload))
	return shown, nil
}

// Outline gives an entry as a list shows it, which is small enough for a slow link.
func Outline(entry *pb.ShelfEntry) (*pb.ShelfEntry, error) {
	shown, err := Show(entry)
	if err != nil {
		return nil, err
	}
	shown.Payload = nil
	return &pb.ShelfEntry{Aside: shown, Source: entry.Source}, nil
}
