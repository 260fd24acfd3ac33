package kind

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// The values of Topic.RetentionPolicy.
const (
	AutoPurge    = "auto_purge"
	NeverPurge   = "never_purge"
	DoNotPersist = "do_not_persist"
)

// StoredMessages is the value of Topic.NewSubscriberDeliveryMode that replays.
const StoredMessages = "stored_messages"

// SourcePayload is the field that holds a message as it arrived.
const SourcePayload = "source_payload"

// SameTopic stands for the message's own topic, as the last level of a forward's.
const SameTopic = "{topic}"

// MaxTopicName is the longest name of an MQTT topic, in bytes.
const MaxTopicName = 65500

const maxForwards = 256

// maxTableName bounds the names of a topic's table, database and owner, and of a transform's fields.
const maxTableName = 64

// Topic holds the settings of one of a broker's MQTT topics, or of all that match a filter.
type Topic struct {
	Common
	Intake
	MQTTTopic string `json:"mqtt_topic" required:"true" doc:"Name of the MQTT topic, or a filter with + or # for all that match."`

	RetentionPolicy string `json:"retention_policy" default:"auto_purge" enum:"auto_purge,never_purge,do_not_persist" doc:"Keeps messages for the retention period, for ever, or only until they are delivered; do_not_persist erases those that are stored."`
	RetentionPeriod int    `json:"retention_period" default:"4" min:"1" max:"100" doc:"Number of retention units for which auto_purge keeps a message."`
	RetentionUnit   string `json:"retention_unit" default:"week" enum:"minute,hour,day,week,month,year,forever" doc:"Unit of the retention period; a month has 31 days and a year 366."`

	NewSubscriberDeliveryMode         string `json:"new_subscriber_delivery_mode" default:"new_messages" enum:"new_messages,stored_messages" doc:"Whether a new subscription starts with stored messages."`
	NewSubscriberMaxDeliveredMessages int    `json:"new_subscriber_max_delivered_messages" default:"0" min:"-1" max:"2147483647" doc:"How many of the latest stored messages that is; -1 means all."`
	MaxInflightMessages               int    `json:"max_inflight_messages" default:"0" min:"0" max:"2147483647" doc:"Most messages of the topic that a subscriber may have unacknowledged; 0 means no limit."`
	MaxDeliveryRatePerSecond          int    `json:"max_delivery_rate_per_second" default:"0" min:"0" max:"2147483647" doc:"Most messages of the topic that a subscriber gets in a second; 0 means no limit."`
	RetrySeconds                      int    `json:"retry_seconds" default:"5" min:"1" max:"65535" doc:"Wait for an MQTT 3.1.1 client's answer before a packet is sent again; MQTT 5 forbids that."`
	DowngradeQoS                      bool   `json:"downgrade_qos" doc:"Delivers at no more than the publisher's QoS; when false, at the QoS that the subscriber asked for."`

	ForwardToTopics           []string          `json:"forward_to_topics" doc:"Topics of this broker that get each message too; a last level {topic} stands for the message's own."`
	ForwardToExternalBrokers  []ExternalForward `json:"forward_to_external_brokers" doc:"Other brokers that get each message, in order, and after an outage too."`
	SubscribeToExternalBroker *ExternalSource   `json:"subscribe_to_external_broker" doc:"Another broker whose messages on this topic arrive here as if they were published here."`

	Items *Decoding `json:"items" doc:"Makes points of each message, as an input does."`

	Transform          string `json:"transform" doc:"Path of a Transform, from the broker down, that gives each message its fields."`
	OutputPayloadField string `json:"output_payload_field" default:"source_payload" doc:"Field that is delivered as the payload; a message that lacks it is delivered as it arrived."`

	SourcePayloadFormat string         `json:"source_payload_format" default:"binary" enum:"binary,json,utf8,siemens_udt,jpeg,xml" doc:"How to show the payloads. They are never checked against it."`
	TableName           string         `json:"table_name" doc:"A second name by which to read the stored messages; when empty, mqtt_msg_ and the topic's."`
	DatabaseName        string         `json:"database_name" doc:"A label for the table's database."`
	OwnerName           string         `json:"owner_name" doc:"A label for the table's owner. It grants nothing."`
	Threads             int            `json:"threads" default:"1" min:"1" max:"2147483647" doc:"Has no effect: all topics share one writer and its syncs."`
	Metadata            map[string]any `json:"metadata" doc:"Your own data about the topic."`

	Ended bool `json:"ended" system:"true" doc:"Set by the system on an object that passes on the backlog of what was taken off the topic above it, and then goes."`
}

// OwnScheme and the path of a Broker are the address that a sink has when it names that Broker as its connection.
const OwnScheme = "penstock:"

// OwnBroker gives the path of the Broker that a connected sink sends to, if it does.
func (s *Sink) OwnBroker() (path string, ok bool) {
	if s == nil || s.MQTT == nil {
		return "", false
	}
	return strings.CutPrefix(s.MQTT.Broker, OwnScheme)
}

// ExternalForward sends a topic's messages to another broker.
type ExternalForward struct {
	Connection string `json:"connection" required:"true" doc:"Path of a Connection with a section mqtt."`
	Topic      string `json:"topic" default:"{topic}" doc:"Topic on that broker; a last level {topic} stands for the message's own."`
	QoS        int    `json:"qos" default:"1" min:"0" max:"2" doc:"Quality of service; at 0 the broker confirms nothing, so messages can be lost."`
}

// Validate refuses a topic that nothing can be published to.
func (f ExternalForward) Validate() error { return named("topic", checkTarget(f.Topic)) }

// ExternalSource takes a topic's messages from another broker.
type ExternalSource struct {
	Connection string `json:"connection" required:"true" doc:"Path of a Connection with a section mqtt."`
	QoS        int    `json:"qos" default:"1" min:"0" max:"2" doc:"Quality of service; at 0 the other broker keeps nothing during an outage."`
}

// Retention gives how long a message is kept, or 0 if its age does not matter.
func (t *Topic) Retention() time.Duration {
	const day = 24 * time.Hour
	if t.RetentionPolicy != AutoPurge {
		return 0
	}
	var unit time.Duration
	switch t.RetentionUnit {
	case "minute":
		unit = time.Minute
	case "hour":
		unit = time.Hour
	case "day":
		unit = day
	case "week":
		unit = 7 * day
	case "month":
		unit = 31 * day
	case "year":
		unit = 366 * day
	}
	return time.Duration(t.RetentionPeriod) * unit
}

// Replay gives how many stored messages a new subscription starts with, at most.
func (t *Topic) Replay() int {
	switch {
	case t.NewSubscriberDeliveryMode != StoredMessages:
		return 0
	case t.NewSubscriberMaxDeliveredMessages < 0:
		return math.MaxInt
	}
	return t.NewSubscriberMaxDeliveredMessages
}

// IsFilter reports whether the object stands for many topics.
func (t *Topic) IsFilter() bool { return strings.ContainsAny(t.MQTTTopic, "+#") }

// Active reports whether anything runs for the topic, beside storing and delivering.
func (t *Topic) Active() bool {
	return len(t.ForwardToTopics)+len(t.ForwardToExternalBrokers) > 0 || t.SubscribeToExternalBroker != nil || t.Items != nil || t.Transform != ""
}

// ReferencesOf gives all of a spec's references to Connections. Only a topic has more than ReferenceOf gives.
func ReferencesOf(spec Spec) (all []Reference) {
	if r := ReferenceOf(spec); r.Path != "" {
		all = append(all, r)
	}
	if t, ok := spec.(*Topic); ok {
		for i, f := range t.ForwardToExternalBrokers {
			all = append(all, Reference{fmt.Sprint("forward_to_external_brokers.", i), f.Connection, "mqtt"})
		}
		if source := t.SubscribeToExternalBroker; source != nil {
			all = append(all, Reference{"subscribe_to_external_broker", source.Connection, "mqtt"})
		}
	}
	return all
}

// Table gives TableName, or its default.
func (t *Topic) Table() string {
	name := "mqtt_msg_" + strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, t.MQTTTopic)
	return cmp.Or(t.TableName, name[:min(len(name), maxTableName)])
}

// Target gives the topic to which a forward sends a message of the topic from. For a filter it gives a filter.
func Target(forward, from string) string {
	if prefix, same := strings.CutSuffix(forward, SameTopic); same {
		return prefix + from
	}
	return forward
}

// Validate checks the names, and refuses what needs stored messages on a topic that stores none.
func (t Topic) Validate() error {
	err := named("mqtt_topic", CheckFilter(t.MQTTTopic))
	for _, target := range t.ForwardToTopics {
		err = cmp.Or(err, named("forward_to_topics", checkTarget(target)))
	}
	switch {
	case err != nil:
		return err
	case max(len(t.TableName), len(t.DatabaseName), len(t.OwnerName), len(t.OutputPayloadField)) > maxTableName:
		return fmt.Errorf("table_name, database_name, owner_name and output_payload_field may have %d bytes at most", maxTableName)
	case strings.ContainsFunc(t.TableName, func(r rune) bool { return r < ' ' || r > '~' }), strings.IndexAny(t.TableName, "0123456789") == 0:
		return errors.New("table_name must be printable ASCII, and may not start with a digit")
	case t.RetentionPolicy == DoNotPersist && (t.Transform != "" || t.Items != nil):
		return errors.New("transform and items need stored messages, and retention_policy is do_not_persist")
	case max(len(t.ForwardToTopics), len(t.ForwardToExternalBrokers)) > maxForwards:
		return fmt.Errorf("a topic may have %d forwards of each kind at most", maxForwards)
	}
	return nil
}

func named(property string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", property, err)
	}
	return nil
}

// CheckFilter refuses what is neither the name of an MQTT topic nor a filter.
func CheckFilter(filter string) error {
	switch {
	case filter == "" || len(filter) > MaxTopicName:
		return fmt.Errorf("a topic's name has 1 to %d bytes, not %d", MaxTopicName, len(filter))
	case !utf8.ValidString(filter) || strings.ContainsRune(filter, 0):
		return fmt.Errorf("%.64q is not UTF-8 without a zero byte, as MQTT demands", filter)
	case !strings.ContainsAny(filter, "+#"): // as with each message
		return nil
	}
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return fmt.Errorf("in %.64q, + must be a whole level, and # the whole last level", filter)
		}
	}
	return nil
}

func checkTarget(target string) error {
	switch prefix := strings.TrimSuffix("/"+target, "/"+SameTopic); {
	case strings.ContainsAny(target, "+#"):
		return fmt.Errorf("%.64q has a wildcard, and nothing can be published to one; %s stands for the message's own topic", target, SameTopic)
	case strings.Contains(prefix, SameTopic):
		return fmt.Errorf("in %.64q, %s must be the whole last level", target, SameTopic)
	}
	return CheckFilter(target)
}
