package input

import (
	"context"
	"errors"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/model"
)

// Desk implements aside.Store. A replay needs no connection.
func (in *Input) Desk(object *model.Object) (*aside.Desk, error) {
	object, err := actor.WithSecrets(object)
	if err != nil {
		return nil, err
	}
	in.replayed.Store(object)
	return &in.desk, nil
}

// retake decodes with the present settings. It gives up where a feed would wait.
func (in *Input) retake(ctx context.Context, all []aside.Inbound) (refusals []error, err error) {
	source, err := in.open(in.replayed.Load())
	if err != nil {
		return nil, err
	}
	defer release(source)
	decoder, _ := source.(Decoder)
	var p pile
	var points Points
	for _, one := range all {
		if one.Message == nil {
			one.Point.Item = points.Item(one.Item)
			p.addPoint(one.Point)
			continue
		}
		m := &Message{Topic: one.Message.Topic, Key: one.Message.Key, Payload: one.Message.Payload, Headers: one.Message.Headers, Time: one.Point.Time}
		refusal := errors.New("this input decodes no messages")
		if decoder != nil {
			refusal = points.decode(ctx, decoder, m)
		}
		if errors.Is(refusal, ErrLater) {
			return nil, refusal
		} else if errors.Is(refusal, ErrSkip) {
			refusal = nil
		}
		p.addMessage(m, &points.batch, refusal)
	}
	p.names = points.names

	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	w := newWriter(in.env.Router, in.id)
	defer w.close()
	w.waiting = giveUp
	if _, err := w.write(ctx, &p); err != nil {
		return nil, err
	}
	for _, part := range p.parts {
		refusals = append(refusals, part.refusal)
	}
	return refusals, nil
}
