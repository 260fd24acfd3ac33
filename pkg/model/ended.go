package model

import (
	"encoding/json"
	"fmt"
	"reflect"

	"penstock/pkg/kind"
)

// Ended reports whether the object is a Topic that only passes on the backlog of what was taken off the one above it.
// It is being removed from the start, and nothing cancels that.
func (o *Object) Ended() bool {
	spec, ok := o.Spec.(*kind.Topic)
	return ok && spec.Ended
}

// endRoutes keeps the forwards and the feed that an update takes off a topic, as an ended one below it.
// So they drain, keep their connections in use, and can be forced, as any object that is being removed.
func (d *draft) endRoutes(old, o *Object) error {
	was, ok := old.Spec.(*kind.Topic)
	if !ok {
		return nil
	}
	now, home := o.Spec.(*kind.Topic), o.Path
	if was.Ended != now.Ended || was.Ended && (was.MQTTTopic != now.MQTTTopic || !reflect.DeepEqual(was.Items, now.Items)) {
		return Invalid("only the system ends a topic, and its mqtt_topic and items then stay as they are")
	}
	gone := was.Ending(now)
	if !gone.Active() {
		return nil
	} else if was.Ended {
		home = Dir(home)
	}
	var written struct{ Items json.RawMessage }
	if err := json.Unmarshal([]byte(old.Properties), &written); err != nil {
		return err
	}
	properties := map[string]any{"ended": true, "mqtt_topic": was.MQTTTopic, "max_set_aside": was.MaxSetAside}
	if len(gone.ForwardToTopics) > 0 {
		properties["forward_to_topics"] = gone.ForwardToTopics
	}
	if len(gone.ForwardToExternalBrokers) > 0 {
		properties["forward_to_external_brokers"] = gone.ForwardToExternalBrokers
	}
	if gone.Items != nil {
		properties["items"] = written.Items
	}
	text, _ := json.Marshal(properties) // all of it came from JSON
	stored, err := d.properties(kind.TopicKind, "{}", string(text), "{}")
	if err != nil {
		return err
	}
	path := home + "/Ended"
	for n := 2; d.Get(path) != nil; n++ {
		path = fmt.Sprint(home, "/Ended", n)
	}
	if _, err := Clean(path); err != nil {
		return err
	}
	_, err = d.create(0, path, kind.TopicKind, stored)
	return err
}
