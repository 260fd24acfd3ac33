package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/sink"
	"penstock/pkg/store"
	"penstock/pkg/vqt"
)

// echoHeader marks a record whose point its item has already, so that no input for that item takes it a second time.
const echoHeader = "penstock-written-to"

func echoOf(tree *model.Tree, tags model.Tags) string { return tree.SystemID() + ":" + tags.Root }

// produce sends the writes that are addressed to an input until ctx ends. The sink connects at the first.
func produce(ctx context.Context, post *store.Post, object *model.Object) {
	spec, log := specOf(object), post.Log.With("source", object.Path)
	post.Adopt(object, false, func(err error) { log.Warn("a write cannot be produced", "error", err) })
	var to sink.Sink
	open := func() (_ store.Connection, err error) {
		to, err = store.OpenSink(spec.Sink(), log)
		return to, err
	}
	post.Serve(ctx, retryDelay, open, func() {
		post.Consume(ctx, store.Work{
			Config: consume.Config{RetryLatency: retryDelay}, MaxSetAside: spec.MaxSetAside, Sink: to,
			Limits: kind.Limits{Latency: time.Minute, MaxItems: 65536, MaxSize: 4 << 20, CallItems: 16384},
			NewHandler: func(keeper *aside.Keeper) consume.Handler {
				return &writer{object: object, model: post.Router.Model, sink: to, keeper: keeper}
			},
		})
	})
}

// writer is the consume.Handler that makes a record of each write.
type writer struct {
	object *model.Object
	model  *model.Live
	sink   sink.Sink
	keeper *aside.Keeper
}

func (w *writer) Close() {}

func (w *writer) Handle(ctx context.Context, d *flow.Delivery) (o flow.Outcome, err error) {
	if d.Points.Len() == 0 {
		return o, nil
	}
	tree := w.model.Tree()
	tags, _ := tree.TagsOf(w.object)
	echo := []sink.Header{{Key: echoHeader, Value: []byte(echoOf(tree, tags))}}
	var batch sink.Batch
	var origins []int // of each message
	w.keeper.Begin(d, tree)
	for i := range d.Points.Len() {
		if p := d.Points.At(i); !isBad(p.Quality) {
			if m, err := encode(tags, d.Items[p.Item].GetPath(), p.Value, echo); err != nil {
				w.keeper.Point(i, err.Error())
			} else {
				batch.Messages, origins = append(batch.Messages, m), append(origins, i)
			}
		}
	}
	if err := w.keeper.Sync(); err != nil {
		return o, err
	}
	sent := 0
	if len(origins) > 0 {
		sent, err = w.keeper.Send(ctx, w.sink, specOf(w.object).Topic, batch, func(m int) (int, bool) { return origins[m], true })
	}
	o.Count = append(origins, d.Points.Len())[sent]
	for _, quality := range d.Points.Qualities[:o.Count] {
		if isBad(quality) {
			o.Filtered++
		}
	}
	o.SetAside = w.keeper.Settle(o.Count)
	return o, err
}

// isBad tells the writes that are left out: a record has no quality, so it would pass for good.
func isBad(quality uint32) bool { return quality&vqt.Bad != 0 }

// encode makes the record from which the input would read a value back into the item at a path.
func encode(tags model.Tags, path string, v vqt.Value, echo []sink.Header) (m sink.Message, err error) {
	if tags.Input == nil || !tags.Holds(path) {
		return m, errors.New("the item is no longer one of the input's")
	}
	spec, names := specOf(tags.Input), model.Split(path[len(tags.Root):])
	key := tags.Root // one key keeps the writes in order
	if tags.Keyed {
		key, names = names[0], names[1:]
	}
	if m.Key, err = encodeKey(spec.KeyType, key, tags.Keyed); err != nil {
		return m, fmt.Errorf("the key: %w", err)
	}
	if m.Headers = echo; len(names) > 0 {
		m.Payload = vqt.AppendJSON(nil, v)
		for _, name := range slices.Backward(names) {
			m.Payload = fmt.Appendf(nil, "{%s:%s}", vqt.AppendJSON(nil, vqt.StringValue(name)), m.Payload)
		}
	} else if m.Payload, err = decode.Encode(spec.ValueType, v); tags.Members && isObject(m.Payload) {
		m.Headers = nil // its members have no points yet, so the record is read like any other
	}
	return m, err
}

// encodeKey gives a name as a key. As a number, a name that no key has picked is 0.
func encodeKey(keyType, name string, picked bool) ([]byte, error) {
	switch keyType {
	case "", kind.TypeString, kind.TypeBytes, kind.TypeJSON:
		return decode.Encode(cmp.Or(keyType, kind.TypeString), vqt.StringValue(name))
	}
	if n, err := strconv.ParseInt(name, 10, 64); err == nil || !picked {
		return decode.Encode(keyType, vqt.IntValue(n))
	}
	bits := 64
	if keyType == kind.TypeFloat {
		bits = 32
	}
	if f, err := strconv.ParseFloat(name, bits); err == nil {
		return decode.Encode(keyType, vqt.FloatValue(f))
	}
	return nil, fmt.Errorf("the item's name %.200q is no %s", name, keyType)
}

func isObject(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }
