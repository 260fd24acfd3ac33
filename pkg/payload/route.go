package payload

import (
	"cmp"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	names "penstock/pkg/sink/template"
)

// Route says where the messages of each item go.
type Route struct {
	Target
	// Syntax is that of the sink's topics.
	Syntax     names.Syntax
	topic, key names.Template
	keyed      bool
}

// NewRoute takes a sink's settings, which may be nil. Unless they are empty, topic and key stand in for the sink's.
func NewRoute(s *kind.Sink, topic, key string) (r Route, err error) {
	switch r.Syntax, r.keyed = names.KafkaTopic, key != ""; {
	case s == nil:
	case s.Kafka != nil:
		r.Registry, r.keyed = s.Kafka.SchemaRegistry != nil, true
		topic, key = cmp.Or(topic, s.Kafka.Topic), cmp.Or(key, s.Kafka.Key)
	case s.MQTT != nil:
		r.MQTT, r.keyed, r.Syntax, topic = true, false, names.MQTTTopic, cmp.Or(topic, s.MQTT.Topic)
	}
	if r.topic, err = names.Parse(topic, r.Syntax); err != nil {
		return r, schema.Faultf("topic", "%w", err)
	}
	if r.key, err = names.Parse(key, names.Key); err != nil {
		return r, schema.Faultf("key", "%w", err)
	}
	return r, nil
}

// Address sets the topic and key of an item from a source. The default key keeps whatever can share a message on one partition.
func (r Route) Address(item *Item, source string, batched bool) {
	if item.Topic = r.topic.Expand(item.Path, source); !r.keyed {
		return
	}
	key := item.Path
	if batched {
		key = source
	}
	item.Key = []byte(cmp.Or(r.key.Expand(item.Path, source), key))
}
