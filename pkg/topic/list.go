package topic

import (
	"cmp"
	"context"
	"iter"
	"maps"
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
	names := map[string]bool{}
	for _, info := range t.log.Topics(matching) {
		names[info.Name] = true
	}
	for _, o := range e.catalog().Objects {
		spec := o.Spec.(*kind.Topic)
		for _, target := range append([]string{kind.SameTopic}, spec.ForwardToTopics...) {
			name := kind.Target(target, spec.MQTTTopic)
			if (target == kind.SameTopic || filter.CheckName(name) == nil) && (matching == "" || filter.Overlap(matching, name)) {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// List yields the topics that match a filter, or all, by name.
func (t *Tenant) List(matching string) iter.Seq[*pb.TopicInfo] {
	e, own := t.current.Load(), map[string]*model.Object{}
	for _, o := range e.catalog().Objects {
		own[o.Spec.(*kind.Topic).MQTTTopic] = o
	}
	return func(yield func(*pb.TopicInfo) bool) {
		for _, name := range t.names(e, matching) {
			stored, _ := t.log.Topic(name)
			info := &pb.TopicInfo{Name: name, Messages: stored.Messages, Created: stamp(stored.Created), LastMessage: stamp(stored.Latest), Subscribers: t.broker.Subscribers(name)}
			if o := cmp.Or(own[name], e.catalog().Find(name)); o != nil {
				info.Object = o.Path
			}
			if o := own[name]; o != nil && o.Spec.(*kind.Topic).Active() {
				info.Routes = t.stage.Topic(o.ID).Status().Routes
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
	o := e.catalog().Find(topic)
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
	for _, before := range t.log.Topics(matching) {
		if err := t.log.Purge(ctx, before.Name); err != nil {
			return purged, err
		}
		after, _ := t.log.Topic(before.Name)
		purged += before.Messages - min(before.Messages, after.Messages)
	}
	return purged, nil
}
