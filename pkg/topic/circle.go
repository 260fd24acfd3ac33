package topic

import (
	"fmt"
	"slices"

	"penstock/pkg/broker"
	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/sink/mqtt"
)

// publishers lists those that name a Broker as their connection.
func publishers(tree *model.Tree) []*model.Object {
	return slices.DeleteFunc(tree.Actors(), func(o *model.Object) bool {
		if o.Kind != kind.PublisherKind || o.Connection() == "" {
			return true
		}
		return tree.Get(o.Connection()).Kind != kind.BrokerKind
	})
}

// findCircle finds a topic whose items a publisher would send back to it. It tries the way of one made-up item, so the graph must have no loop.
func (g *graph) findCircle() *fault {
	for _, publisher := range publishers(g.tree) {
		spec, to := publisher.Spec.(*kind.Publisher), g.tree.Get(publisher.Connection())
		template, err := mqtt.Topic(*spec.Sink.MQTT)
		if err != nil || spec.TopicPerTag {
			continue
		}
		for _, o := range broker.TopicsOf(g.tree, to).Objects {
			topic := o.Spec.(*kind.Topic)
			if topic.Items == nil {
				continue
			}
			item := decode.Root(*topic.Items, o.Path) + "/item"
			selected := len(spec.Tags) == 0 || slices.ContainsFunc(spec.Tags, func(tag kind.Tag) bool { return model.Within(item, tag.Path) })
			if !selected || !slices.Contains(g.tree.Stores(item), publisher.ID) {
				continue
			}
			if sent := template.Expand(item, g.tree.Owner(item).Path); g.reaches(stop{place: to.Path, topics: sent}, topic.MQTTTopic) {
				return &fault{[]culprit{{o, "items"}, {publisher, "sink.mqtt.topic"}}, fmt.Errorf(
					"points would go round in a loop: %.100s -> the items of %s -> %s -> %.100s; give the items another archive, or the publisher tags or another topic",
					topic.MQTTTopic, o.Path, publisher.Path, sent)}
			}
		}
	}
	return nil
}

// reaches reports whether a message gets to a topic of the same broker that a filter covers.
func (g *graph) reaches(from stop, matching string) bool {
	g.cleared = map[stop]bool{}
	g.follow(from)
	for at := range g.cleared {
		if at.place == from.place && filter.Overlap(matching, at.topics) {
			return true
		}
	}
	return false
}
