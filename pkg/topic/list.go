package topic

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

// names gives the topics that have messages, an object or a forward to them, among those that match a filter or all.
func (t *Tenant) names(e *edition, matching string) []string {
	var names []string
	for _, info := range t.log.Topics(matching) {
		names = append(names, info.Name)
	}
	add := func(name string) {
		if matching == "" || filter.Overlap(matching, name) {
			names = append(names, name)
		}
	}
	objects := e.catalog.Within(e.broker.Path)
	if filter.CheckName(matching) == nil {
		if objects = e.catalog.Filters(e.broker.Path); e.catalog.Named(e.broker.Path, matching) != nil {
			add(matching)
		}
	}
	for o := range objects {
		add(o.Spec.(*kind.Topic).MQTTTopic)
	}
	for _, o := range e.active {
		spec := o.Spec.(*kind.Topic)
		for _, target := range spec.ForwardToTopics {
			if name := kind.Target(target, spec.MQTTTopic); filter.CheckName(name) == nil {
				add(name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// List yields the topics that match a filter, or all, by name.
func (t *Tenant) List(matching string) iter.Seq[*pb.TopicInfo] {
	e := t.current.Load()
	return func(yield func(*pb.TopicInfo) bool) {
		names := t.names(e, matching)
		subscribers := t.broker.Subscribers(names)
		for i, name := range names {
			stored, _ := t.log.Topic(name)
			info := &pb.TopicInfo{Name: name, Messages: stored.Messages, Created: stamp(stored.Created), LastMessage: stamp(stored.Latest), Subscribers: subscribers[i]}
			if o := e.catalog.Find(name); o != nil {
				info.Object = o.Path
				if spec := o.Spec.(*kind.Topic); spec.MQTTTopic == name && spec.Active() {
					info.Routes = t.stage.Topic(o.ID).Status().Routes
				}
			}
			if !yield(info) {
				return
			}
		}
	}
}

func stamp(t time.Time) *timestamppb.Timestamp {
	if t.UnixNano() <= 0 || t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// Resolve gives the topic of that name, or else that of the table, with the format of its payloads.
func (t *Tenant) Resolve(name string) (topic, format string, err error) {
	if err := filter.CheckName(name); err != nil {
		return "", "", model.Invalid("%v", err)
	}
	e := t.current.Load()
	if !slices.Contains(t.names(e, name), name) {
		names := t.names(e, "")
		i := slices.IndexFunc(names, func(topic string) bool { return strings.EqualFold(e.specOf(topic).Table(), name) })
		if i < 0 {
			return "", "", model.Refuse(model.ErrNotFound, "%s has no topic or table %.200q", e.broker.Path, name)
		}
		name = names[i]
	}
	return name, e.specOf(name).SourcePayloadFormat, nil
}

// specOf has only what Resolve needs, for a topic that has no object of its own.
func (e *edition) specOf(topic string) *kind.Topic {
	o := e.catalog.Find(topic)
	if o == nil {
		return &kind.Topic{MQTTTopic: topic, SourcePayloadFormat: "binary"}
	}
	spec := o.Spec.(*kind.Topic)
	if spec.MQTTTopic == topic {
		return spec
	}
	return &kind.Topic{MQTTTopic: topic, SourcePayloadFormat: spec.SourcePayloadFormat}
}

// Read yields a topic's stored messages after an id, or only the last so many of them. An error is the last of them.
func (t *Tenant) Read(ctx context.Context, topic string, after, last uint64) iter.Seq2[*pb.StoredMessage, error] {
	return func(yield func(*pb.StoredMessage, error) bool) {
		from := max(after, after+1)
		if last > 0 {
			starts, err := t.log.Last(ctx, map[string]uint64{topic: last})
			if from = max(from, starts[topic]); err != nil {
				yield(nil, err)
				return
			}
		}
		for m, err := range t.log.Read(ctx, topic, from) {
			stored := &pb.StoredMessage{}
			if err == nil && m.Result != nil {
				err = proto.Unmarshal(m.Result.Fields, stored)
				stored.Error = m.Result.Error
			}
			stored.Id, stored.Time, stored.Topic = m.ID, timestamppb.New(time.Unix(0, m.Time)), m.Topic
			stored.Qos, stored.Retain, stored.Payload = uint32(m.QoS), m.Retain, m.Payload
			if last--; !yield(stored, err) || last == 0 {
				return
			}
		}
	}
}

// Purge erases the stored messages of the topics that match a filter, but for those that a route still needs, and counts them.
func (t *Tenant) Purge(ctx context.Context, matching string) (purged uint64, err error) {
	if err := kind.CheckFilter(matching); err != nil {
		return 0, model.Invalid("%v", err)
	}
	return t.log.Purge(ctx, matching)
}
