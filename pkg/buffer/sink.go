package buffer

import (
	"context"
	"errors"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
	"penstock/pkg/store"
)

// Send implements script.Sink. A message that the broker can never take counts once it is on the shelf.
func (h *handler) Send(ctx context.Context, b sink.Batch) (acked int, err error) {
	if err := h.CheckTopics(b.Messages...); err != nil {
		return 0, err
	}
	acked, err = h.keeper.Send(ctx, h.sink, store.Topic(h.spec.Sink), b, func(i int) (int, bool) { return h.pointOf(i, len(b.Messages)) })
	h.sent = h.instance.Reached()
	return acked, h.fromSink(err)
}

// SendEncoded implements script.Sink. With a full shelf no ack stands, so each retry would repeat what was sent.
func (h *handler) SendEncoded(ctx context.Context, b sink.Batch) (result sink.Result) {
	if err := h.CheckTopics(b.Messages...); err != nil {
		return sink.Result{Err: err}
	}
	if result.Err = h.syncShelf(); result.Err == nil {
		result = h.sink.Send(ctx, b)
	}
	result.Err = h.fromSink(result.Err)
	return result
}

// Target implements script.Sink.
func (h *handler) Target(ctx context.Context, m sink.Message) (sink.Target, error) {
	if m.Topic == "" {
		return sink.Target{}, h.fromSink(errors.New("the messages need a topic: give one to the sink or to iter:encode"))
	}
	if err := h.CheckTopics(m); err != nil { // asking may create the topic
		return sink.Target{}, err
	}
	target, err := h.sink.Target(ctx, m)
	return target, h.fromSink(err)
}

// Settings implements script.Sink.
func (h *handler) Settings() *kind.Sink { return h.spec.Sink }

// Registry implements script.Sink.
func (h *handler) Registry(cluster sink.Cluster) payload.Registry {
	if registry := h.sink.Of(cluster); registry != nil {
		return watchedRegistry{registry, h}
	}
	return nil
}

type watchedRegistry struct {
	payload.Registry
	h *handler
}

func (r watchedRegistry) ID(ctx context.Context, subject, schema string) (uint32, error) {
	if topic, usual := strings.CutSuffix(subject, "-value"); r.h.onLoan() && (!usual || !r.h.ownTopic(topic)) {
		return 0, r.h.notLent("subject", subject)
	}
	id, err := r.Registry.ID(ctx, subject, schema)
	return id, r.h.fromSink(err)
}

// fromSink notes an error as one for which no point is to blame.
func (h *handler) fromSink(err error) error {
	h.sinkDown = h.sinkDown || err != nil
	return h.buffer.FromSink(err)
}

// pointOf gives the point that message i of a SEND counts as. It is known to stem from that
// point if the script has read only one since it last sent or acknowledged, or one for each message.
func (h *handler) pointOf(i, messages int) (index int, known bool) {
	reached, acked := h.instance.Reached(), h.outcome.Count
	first := max(h.sent, acked)
	read := reached - first
	if read <= 0 {
		return max(0, min(acked, reached-1)), false
	}
	return first + i*read/messages, read == 1 || read == messages
}
