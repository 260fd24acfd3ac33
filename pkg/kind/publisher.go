package kind

import (
	"errors"
	"fmt"
	"time"
)

// NewestFirst is the value of Publisher.Order that sends live points before a backlog.
const NewestFirst = "lifo"

// The values of Schedule.TriggerOn.
const (
	FalseToTrue = "false_to_true"
	TrueToFalse = "true_to_false"
)

// The values of BadQuality.Override.
const (
	NoOverride    = "none"
	DoNotSend     = "do_not_send"
	HoldLastValue = "hold_last_value"
	SetToValue    = "set_to_value"
	HoldThenSet   = "hold_then_set"
)

// Publisher is a store that sends points to a broker, with no script.
type Publisher struct {
	Common
	Store
	Payload
	Tags                    []Tag        `json:"tags" doc:"What to publish; when empty, all that the publisher's sets bring. Other points are filtered."`
	TopicPerTag             bool         `json:"topic_per_tag" doc:"Sends each tag to the topic that its id names, in place of the sink's."`
	Schedule                *Schedule    `json:"schedule" doc:"When to publish; without it, as points arrive."`
	BadQuality              BadQuality   `json:"bad_quality" doc:"What to publish for a point whose quality is bad."`
	Order                   string       `json:"order" default:"fifo" enum:"fifo,lifo" doc:"With lifo, live points go first and a backlog fills in behind them."`
	QoS                     int          `json:"qos" default:"1" min:"0" max:"1" doc:"At 0, a point is sent at most once, and lost if that fails."`
	ExactlyOnce             bool         `json:"exactly_once" doc:"Uses Kafka transactions, so that a read_committed consumer sees each point once."`
	Transactions            Transactions `json:"transactions" doc:"The names that exactly_once uses on the cluster."`
	EnableTag               string       `json:"enable_tag" doc:"Full path of an item that disables the publisher while it is false or 0."`
	Simulate                bool         `json:"simulate" doc:"Stops all communication as disabling does, but leaves the state good."`
	GoodQualityWhenDisabled bool         `json:"good_quality_when_disabled" doc:"Shows the state good in place of disabled."`
	Limits                  Limits       `json:"limits" doc:"When points are sent and how many wait for that, counted per source."`
	Processing              Retry        `json:"processing" doc:"What follows an error."`
	DisabledSafMode         string       `json:"disabled_saf_mode" default:"keep" enum:"keep,discard" doc:"What becomes of queued and new points while the publisher is disabled."`
	MaxSetAside             int          `json:"max_set_aside" default:"10000" min:"0" doc:"Entries that may be set aside before the publisher holds its data instead and turns bad."`
	Sink                    *Sink        `json:"sink" doc:"The broker to publish to."`
}

// AtMostOnce reports whether the publisher or its sink has QoS 0.
func (p *Publisher) AtMostOnce() bool {
	return p.QoS == 0 || p.Sink != nil && p.Sink.MQTT != nil && p.Sink.MQTT.QoS == 0
}

// LatestOnly reports whether a publish has one point for each tag.
func (p *Publisher) LatestOnly() bool { return p.Schedule != nil && p.Schedule.LatestValueOnly }

// TriggerTag is the schedule's, or empty.
func (p *Publisher) TriggerTag() string {
	if p.Schedule == nil {
		return ""
	}
	return p.Schedule.TriggerTag
}

// Tag selects items, and may name them.
type Tag struct {
	Path string `json:"path" required:"true" doc:"Full path of an item, folder or component; it selects all items at and below it."`
	ID   string `json:"id" doc:"Stands for that path in the tag ids of those items; when empty, an id is the item's full path."`
}

// Schedule says when a publisher publishes, and what.
type Schedule struct {
	Interval        time.Duration `json:"interval" min:"0s" doc:"Publishes this often."`
	OnStartup       bool          `json:"on_startup" default:"true" doc:"With an interval, also publishes when the publisher starts."`
	TriggerTag      string        `json:"trigger_tag" doc:"Full path of an item; publishes when it changes as trigger_on says, or if it is a number, to any but 0."`
	TriggerOn       string        `json:"trigger_on" default:"false_to_true" enum:"false_to_true,true_to_false,both" doc:"The change of a boolean trigger_tag that counts."`
	TimeOfDay       string        `json:"time_of_day" doc:"Publishes each day at this time, such as 06:00 or 18:30:15."`
	TimeZone        string        `json:"time_zone" default:"UTC" doc:"Zone of time_of_day, such as Europe/Berlin."`
	LatestValueOnly bool          `json:"latest_value_only" doc:"Publishes only each tag's last point, and filters the rest."`
	IncludeAllTags  bool          `json:"include_all_tags" doc:"Repeats the current value of each tag that has no new point."`
	IncludeFor      time.Duration `json:"include_for" min:"0s" doc:"The same, but only until that value is this old."`
}

// Repeats reports whether a publish also has tags that did not change.
func (s *Schedule) Repeats() bool { return s != nil && (s.IncludeAllTags || s.IncludeFor > 0) }

// Clock gives TimeOfDay as the time since midnight on a wall clock.
func (s Schedule) Clock() (time.Duration, error) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, s.TimeOfDay); err == nil {
			return t.Sub(t.Truncate(24 * time.Hour)), nil
		}
	}
	return 0, fmt.Errorf("time_of_day %.40q is not a time such as 06:00 or 18:30:15", s.TimeOfDay)
}

// Validate demands one kind of schedule.
func (s Schedule) Validate() (err error) {
	const shortest = 10 * time.Millisecond
	timed, triggered, daily := s.Interval > 0, s.TriggerTag != "", s.TimeOfDay != ""
	switch {
	case timed && triggered, daily == (timed || triggered):
		return errors.New("set one of interval, trigger_tag and time_of_day; with no schedule, points are published as they arrive")
	case timed && s.Interval < shortest:
		return fmt.Errorf("the shortest interval is %v", shortest)
	case s.IncludeAllTags && s.IncludeFor > 0:
		return errors.New("set include_all_tags or include_for, not both")
	case daily:
		_, err = s.Clock()
	}
	return err
}

// BadQuality replaces or leaves out points whose severity is bad.
type BadQuality struct {
	Override string        `json:"override" default:"none" enum:"none,do_not_send,hold_last_value,set_to_value,hold_then_set" doc:"Publishes the point as it is, not at all, with the tag's last value that was not bad, with value, or with the one and then the other."`
	HoldTime time.Duration `json:"hold_time" default:"60s" min:"0s" doc:"How long the last value is held, from the tag's first bad point."`
	Value    any           `json:"value" doc:"A number, boolean or text to publish in place of a bad point's value; 0 if unset."`
}

// Holds reports whether the override needs each tag's last value.
func (b BadQuality) Holds() bool { return b.Override == HoldLastValue || b.Override == HoldThenSet }

// Transactions names a publisher's state on a Kafka cluster.
type Transactions struct {
	ID             string `json:"id" doc:"Transactional id, which no other producer may use; when empty, penstock- followed by ids of the system and the publisher."`
	PositionsTopic string `json:"positions_topic" default:"penstock-positions" doc:"Compacted topic that holds how far each source is published; publishers may share it."`
}

// Retry says what a publisher does after an error.
type Retry struct {
	RetryLatency time.Duration `json:"retry_latency" default:"5s" min:"1ms" doc:"Wait after an error before the next try."`
}
