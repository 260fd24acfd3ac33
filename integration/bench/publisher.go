package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/avro"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

// format is the default one of a publisher, in one of its variants.
type format struct {
	Batched  bool   `json:"batched"`
	Encoding string `json:"encoding"`
}

// publisherWorkloads takes the two sides of NATS in workload 1.
func publisherWorkloads(standard load, nats ...side) (all []workload) {
	flood := method{measure: throughput}
	times := func(ratio float64) []target { return []target{{Figure: rate, Ratio: true, AtLeast: ratio}} }
	for _, variant := range []struct {
		id, title string
		plant     plant
		encoding  string
	}{
		{"", "a publisher sends JSON", plant{}, kind.EncodingJSON},
		{"-avro", "a publisher sends Avro", plant{}, kind.EncodingSingleObject},
		{"-once", "a publisher sends JSON exactly once", plant{exactlyOnce: true}, kind.EncodingJSON},
		{"-script", "a script sends JSON from iter:encode", plant{script: "encode"}, kind.EncodingJSON},
	} {
		single, batched := variant.plant, variant.plant
		single.kafka, single.format = true, &format{false, variant.encoding}
		batched.kafka, batched.format = true, &format{true, variant.encoding}
		all = append(all,
			workload{"4" + variant.id, variant.title + " to Kafka, one record a point", standard, flood,
				append([]side{{name: "Penstock", pushes: 1200, start: single.start}}, single.format.producers()...), times(0.6)},
			workload{"6" + variant.id, variant.title + " to Kafka, batched", standard, flood,
				append([]side{{name: "Penstock", pushes: 4000, start: batched.start}}, nats...), times(3)})
	}
	slices.SortStableFunc(all, func(a, b workload) int { return int(a.id[0]) - int(b.id[0]) })
	mqtt := plant{mqtt: true, format: &format{false, kind.EncodingJSON}}
	return append(all, workload{"7", "a publisher sends JSON to Mosquitto at QoS 1, one message a point", standard, flood,
		[]side{{name: "Penstock", pushes: 100, start: mqtt.start}, {name: "bare paho", peer: true, pushes: 100, start: mqtt.format.startPaho}}, times(0.9)})
}

func (f *format) encoder() (*payload.Encoder, error) {
	text, _ := json.Marshal(f) // it has only plain fields
	settings, err := schema.DecodeSection[kind.Payload](string(text))
	if err != nil {
		return nil, err
	}
	return payload.New(settings, payload.Target{})
}

// messages prepares, for a bare client, the very payloads and keys that a publisher makes of each push.
func (f *format) messages(j *job) (pushes [][]sink.Message, err error) {
	encoder, err := f.encoder()
	if err != nil {
		return nil, err
	}
	var items []*payload.Item
	for _, name := range j.names() {
		path := connectorPath + "/" + name
		items = append(items, &payload.Item{Path: path, Key: []byte(path)})
	}
	for points := range j.pushes(j.total) {
		request := payload.Request{Points: &vqt.Batch{}, Into: &payload.Output{}}
		for _, p := range points {
			request.Points.Append(vqt.Point{Value: vqt.FloatValue(p.number), Time: p.ms * 1e6})
			request.Items = append(request.Items, items[p.item])
		}
		out, err := encoder.Encode(context.Background(), request)
		if err != nil {
			return nil, err
		}
		pushes = append(pushes, out.Messages)
	}
	return pushes, nil
}

// tally decodes messages with other code than wrote them. With no format, they are those of the scripts.
func (f *format) tally(messages [][]byte) (sum tally, err error) {
	add := addScripted
	if f != nil {
		if add, err = f.adder(); err != nil {
			return sum, err
		}
	}
	for _, message := range messages {
		if err := add(message, &sum); err != nil {
			return sum, fmt.Errorf("the message %.200q: %w", message, err)
		}
	}
	return sum, nil
}

func addScripted(message []byte, sum *tally) error {
	var p jsonPoint[float64]
	err := json.Unmarshal(message, &p)
	sum.add(p.Value, p.Time)
	return err
}

func (f *format) adder() (func([]byte, *tally) error, error) {
	decode := json.Unmarshal
	if f.Encoding == kind.EncodingSingleObject {
		encoder, err := f.encoder()
		if err != nil {
			return nil, err
		}
		text, _, _ := encoder.Schema() // the format has one
		parsed, err := avro.Parse(text)
		if err != nil {
			return nil, err
		}
		decode = func(message []byte, into any) error {
			_, err := parsed.DecodeSingleObject(message, into)
			return err
		}
	}
	return func(message []byte, sum *tally) error {
		var batch struct {
			Values []struct {
				ID        string  `avro:"id"`
				Value     float64 `avro:"value"`
				Quality   bool    `avro:"quality"`
				Timestamp string  `avro:"timestamp"`
			} `avro:"values"`
		}
		if err := decode(message, &batch); err != nil {
			return err
		}
		for _, p := range batch.Values {
			at, err := time.Parse(time.RFC3339, p.Timestamp)
			if err != nil {
				return err
			}
			sum.add(p.Value, at.UnixMilli())
		}
		return nil
	}, nil
}
