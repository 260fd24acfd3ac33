package topic

import (
	"context"
	"errors"
	"fmt"

	"penstock/pkg/actor"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/sink"
)

// untransformed is the header of a message that was set aside because its transform failed.
const untransformed = "penstock-untransformed"

// decoder is the input.Source of a topic's items. Its messages come from the log, so it never connects.
type decoder struct {
	*input.Decoding
	topic *Topic
}

func (t *Topic) openDecoder(o *model.Object) (input.Source, error) {
	settings := o.Spec.(*kind.Topic).Items
	if settings == nil {
		return nil, errors.New("the topic feeds no items")
	}
	decoding, err := input.NewDecoding(*settings, decode.Source{Path: o.Path})
	return decoder{decoding, t}, err
}

// Connect implements input.Source.
func (decoder) Connect(context.Context, *input.Feed) error { return nil }

// Decode implements input.Decoder. In a replay, it tries a failed transform again.
func (d decoder) Decode(ctx context.Context, m *input.Message, into *input.Points) error {
	if len(m.Headers) > 0 && m.Headers[0].Key == untransformed {
		again := topiclog.Message{Topic: m.Topic, Payload: m.Payload}
		if again.Result = d.topic.shown().tenant.current.Load().transform(&again); again.Result != nil && again.Result.Error != "" {
			return errors.New(again.Result.Error)
		}
		m = &input.Message{Topic: m.Topic, Payload: again.Output(), Time: m.Time}
	}
	return d.Decoding.Decode(ctx, m, into)
}

// feed makes points of the messages, and acknowledges those whose points their owners have synced.
func (r *route) feed(ctx context.Context) error {
	object := *r.object
	object.Path = r.head.Path // below which relative items lie
	source, err := r.topic.openDecoder(&object)
	if err != nil {
		return err
	}
	r.topic.feeding.Lock()
	defer r.topic.feeding.Unlock()
	feed := r.topic.input.Open(ctx, &object, source.(decoder))
	defer feed.Close()
	feed.Connected()
	r.watch(func() error {
		if status := r.topic.input.Status(); status.State == actor.Bad {
			return errors.New(status.LastError)
		}
		return nil
	})
	for {
		messages, err := r.consumer.Next(ctx)
		taken := 0
		for ; taken < len(messages); taken++ {
			if err = take(feed, &messages[taken]); err != nil {
				break
			}
		}
		if taken > 0 {
			id := messages[taken-1].ID
			feed.Then(func() { r.consumer.Ack(id) })
		}
		if err != nil {
			return err
		}
	}
}

// clears reports whether a message only takes back its topic's retained one.
func clears(m *topiclog.Message) bool { return m.Retain && len(m.Payload) == 0 }

func take(feed *input.Feed, m *topiclog.Message) error {
	in := &input.Message{Topic: m.Topic, Payload: m.Output(), Time: m.Time}
	switch {
	case clears(m):
		feed.Skip(1)
		return nil
	case m.Result != nil && m.Result.Error != "": // what arrived may decode to wrong numbers
		in.Headers = []sink.Header{{Key: untransformed}}
		return feed.SetAside(in, fmt.Errorf("the transform failed: %s", m.Result.Error))
	}
	return feed.Take(in)
}
