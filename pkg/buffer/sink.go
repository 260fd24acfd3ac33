package buffer

import (
	"context"

	"penstock/pkg/sink"
	"penstock/pkg/store"
)

// Send implements script.Sink. A message that the broker can never take counts once it is on the shelf.
func (h *handler) Send(ctx context.Context, messages []sink.Message) (acked int, err error) {
	acked, err = h.keeper.Send(ctx, h.sink, store.Topic(h.spec.Sink), messages, func(i int) (int, bool) { return h.pointOf(i, len(messages)) })
	h.sent, h.sinkDown = h.instance.Reached(), h.sinkDown || err != nil
	return acked, err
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
