package action

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/schema"
)

// plainSettings are those whose property has the same name in snake case, and the same value.
const plainSettings = `retentionPolicy retentionPeriod retentionUnit newSubscriberDeliveryMode newSubscriberMaxDeliveredMessages
	maxInflightMessages maxDeliveryRatePerSecond retrySeconds downgradeQoS outputPayloadField sourcePayloadFormat
	tableName databaseName ownerName threads metadata`

// spellings are the values that have an underscore in the model.
const spellings = "autoPurge neverPurge doNotPersist newMessages storedMessages siemensUDT"

// alike reports whether two names differ only in case and underscores.
func alike(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", ""), strings.ReplaceAll(b, "_", ""))
}

// eachPlain pairs the plain settings with their properties.
func eachPlain(visit func(name string, p schema.Property)) {
	for _, p := range schema.Explain(kind.TopicKind) {
		for name := range strings.FieldsSeq(plainSettings) {
			if alike(name, p.Name) {
				visit(name, p)
			}
		}
	}
}

// settings reads the params of configureTopic as a patch.
func (c *call) settings(topic string) properties {
	patch := properties{"mqtt_topic": topic}
	eachPlain(func(name string, p schema.Property) {
		if value, given := c.params.value(name); given {
			patch[p.Name] = c.plain(name, p, value)
		}
	})
	if _, given := c.params.value("forwardToTopics"); given {
		patch["forward_to_topics"] = c.localForwards(topic)
	}
	if value, given := c.params.value("forwardToExternalBrokers"); reflect.DeepEqual(value, map[string]any{}) { // which FairCom gives as its default
		patch["forward_to_external_brokers"] = nil
	} else if given {
		patch["forward_to_external_brokers"] = c.externalForwards()
	}
	if value, given := c.params.value("subscribeToExternalBroker"); given {
		c.subscription(value, patch)
	}
	if _, given := c.params.value("transformName"); given {
		if patch["transform"] = nil; c.params.text("transformName") != "" {
			patch["transform"] = transforms + "/" + model.Escape(c.params.text("transformName"))
		}
	}
	return patch
}

func (c *call) plain(name string, p schema.Property, value any) any {
	text, _ := value.(string)
	switch {
	case value == nil && name == "databaseName" && c.session.database != "":
		return c.session.database
	case value == nil, value == "" && name == "outputPayloadField":
		return nil
	case value == "":
		c.params.fail(name, "it may not be empty")
	case name == "newSubscriberMaxDeliveredMessages" && strings.EqualFold(text, "all"):
		return -1
	}
	for _, option := range p.Enum {
		if alike(option, text) {
			return option
		}
	}
	_, err := schema.Decode(kind.TopicKind, edit(0, "", "", properties{"mqtt_topic": "t", p.Name: value}).Properties)
	if _, number := value.(json.Number); err != nil && p.Max != "" && (number || name == "retentionPeriod") {
		c.warn("%s is not a whole number from %s to %s, so it takes the default, %s", name, p.Min, p.Max, p.Default)
		return nil
	}
	if fault, ok := errors.AsType[*schema.Error](err); ok {
		c.params.fail(name, "%v", fault.Err)
	}
	return value
}

func (c *call) localForwards(topic string) (targets []string) {
	for _, target := range c.params.texts("forwardToTopics") {
		if kind.Target(target, topic) == topic {
			c.warn("a topic is not forwarded to itself, so %.200s in forwardToTopics is ignored", target)
		} else {
			targets = append(targets, target)
		}
	}
	return targets
}

func (c *call) externalForwards() (forwards []properties) {
	for _, p := range c.params.objects("forwardToExternalBrokers") {
		name, forward := p.required("brokerConnectionName"), properties{}
		if topic := p.text("topic"); topic != "" {
			forward["topic"] = topic
		}
		if qos := p.integer("forwardQoS", 1); qos < 0 || qos > 2 {
			c.warn("forwardQoS is not 0, 1 or 2, so it takes the default, 1")
		} else {
			forward["qos"] = qos
		}
		if p.done() != nil {
			break
		} else if connection := c.connection(name); connection == nil {
			c.warn("cannot forward to the external broker because the connection name %.200s has not yet been defined by configureBrokerConnection", name)
		} else {
			forward[kind.ReferenceName] = connection.Path
			forwards = append(forwards, forward)
		}
	}
	return forwards
}

func (c *call) subscription(value any, patch properties) {
	const property = "subscribe_to_external_broker"
	if text, _ := value.(string); value == nil || value == false || value == "" || strings.EqualFold(text, "false") {
		patch[property] = nil
	} else if connection := c.connection(c.params.text("subscribeToExternalBroker")); connection != nil {
		patch[property] = properties{kind.ReferenceName: connection.Path}
	} else {
		c.warn("cannot subscribe to the external broker because the connection name %.200s has not yet been defined by configureBrokerConnection", text)
	}
}

// persistence gives a topic's settings as configureTopic takes them.
func (c *call) persistence(spec kind.Topic) map[string]any {
	spec.TableName = spec.Table()
	if spec.Metadata == nil {
		spec.Metadata = map[string]any{}
	}
	shown := map[string]any{"forwardToTopics": append([]string{}, spec.ForwardToTopics...), "subscribeToExternalBroker": nil, "transformName": nil}
	for name := range strings.FieldsSeq(plainSettings) {
		shown[name] = reflect.ValueOf(spec).FieldByNameFunc(func(field string) bool { return alike(field, name) }).Interface()
	}
	for _, name := range []string{"retentionPolicy", "newSubscriberDeliveryMode", "sourcePayloadFormat"} {
		for spelling := range strings.FieldsSeq(spellings) {
			if alike(spelling, shown[name].(string)) {
				shown[name] = spelling
			}
		}
	}
	for _, name := range []string{"databaseName", "ownerName"} {
		if shown[name] == "" {
			shown[name] = nil
		}
	}
	forwards := []map[string]any{}
	for _, f := range spec.ForwardToExternalBrokers {
		forward := map[string]any{"brokerConnectionName": c.connectionName(f.Connection), "topic": f.Topic, "forwardQoS": f.QoS}
		if !spec.IsFilter() {
			forward["topic"] = kind.Target(f.Topic, spec.MQTTTopic)
		}
		forwards = append(forwards, forward)
	}
	shown["forwardToExternalBrokers"] = forwards
	if source := spec.SubscribeToExternalBroker; source != nil {
		shown["subscribeToExternalBroker"] = c.connectionName(source.Connection)
	}
	if spec.Transform != "" {
		shown["transformName"] = model.Base("/" + spec.Transform)
	}
	return shown
}
