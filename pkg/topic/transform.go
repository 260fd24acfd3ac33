package topic

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/aside"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/topic/transform"
	pb "penstock/proto/penstock/v1"
)

// transformer is a topic's use of a Transform.
type transformer struct {
	*compiled
	topic   *Topic
	output  string
	enabled bool
}

// compiled is shared by all topics of a Transform, and by all versions of the model in which that is the same.
type compiled struct {
	object   *model.Object
	pipeline *transform.Pipeline
	err      error
}

// compile sets an edition's transformers. The former may be nil.
func (t *Tenant) compile(e, former *edition) {
	shared := map[uint64]*compiled{}
	if former != nil {
		for _, old := range former.transformers {
			shared[old.object.ID] = old.compiled
		}
	}
	e.transformers = map[uint64]*transformer{}
	for _, topic := range e.active {
		spec := topic.Spec.(*kind.Topic)
		if spec.Transform == "" {
			continue
		}
		o := transformOf(e.tree, e.broker, spec)
		if o == nil {
			continue
		}
		c := shared[o.ID]
		if c == nil || c.object.Version != o.Version {
			c = &compiled{object: o}
			c.pipeline, c.err = transform.New(o.Spec.(*kind.Transform), func(name string) (string, bool) { return t.current.Load().tree.Library(o.Path, name) })
			shared[o.ID] = c
		}
		e.transformers[topic.ID] = &transformer{c, t.stage.Topic(topic.ID), spec.OutputPayloadField, e.tree.Enabled(o.Path)}
	}
}

// transform gives nil for a message whose topic has no transform.
func (e *edition) transform(m *topiclog.Message) *topiclog.Result {
	o := e.catalog.Find(m.Topic)
	if o == nil || e.transformers[o.ID] == nil || clears(m) {
		return nil
	}
	t, result := e.transformers[o.ID], &topiclog.Result{}
	fields, err := t.run(m)
	result.Fields, _ = proto.Marshal(&pb.StoredMessage{Fields: fields}) // its strings are UTF-8
	if output, found := transform.Payload(fields, t.output); err == nil && found {
		result.Output = append([]byte{}, output...)
	} else if err == nil && t.output != kind.SourcePayload {
		err = errors.New("the transform gave no field " + t.output + ", which is the output_payload_field")
	}
	if err != nil {
		result.Error = aside.Brief(err.Error())
		t.topic.failed(result.Error)
	}
	return result
}

func (t *transformer) run(m *topiclog.Message) ([]*pb.MessageField, error) {
	if t.err != nil {
		return nil, t.err
	} else if !t.enabled {
		return nil, errors.New(t.object.Path + " is disabled")
	}
	return t.pipeline.Run(m.Topic, m.Payload)
}
