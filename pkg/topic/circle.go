package topic

import (
	"fmt"
	"slices"
	"sync"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/sink/mqtt"
)

// senders lists the stores that name a Broker as their connection.
func senders(tree *model.Tree) []*model.Object {
	return slices.DeleteFunc(tree.Actors(), func(o *model.Object) bool {
		return o.Connection() == "" || tree.Get(o.Connection()).Kind != kind.BrokerKind
	})
}

// sampleItem stands for all that a topic feeds.
func sampleItem(o *model.Object) string {
	return decode.Root(*o.Spec.(*kind.Topic).Items, o.Path) + "/item"
}

// feeding lists the topics of a store's broker whose items go to that store.
func (g *graph) feeding(store *model.Object) (topics []*model.Object) {
	var tags []kind.Tag
	if publisher, ok := store.Spec.(*kind.Publisher); ok {
		tags = publisher.Tags
	}
	for _, o := range g.feeders[store.Connection()] {
		item := sampleItem(o)
		selected := len(tags) == 0 || slices.ContainsFunc(tags, func(tag kind.Tag) bool { return model.Within(item, tag.Path) })
		if selected && slices.Contains(g.tree.Stores(item), store.ID) {
			topics = append(topics, o)
		}
	}
	return topics
}

// findCircle finds a topic whose items a publisher would send back to it. The graph must have no loop.
func (g *graph) findCircle() *fault {
	for _, store := range senders(g.tree) {
		spec, ok := store.Spec.(*kind.Publisher)
		if !ok || spec.TopicPerTag {
			continue
		}
		template, err := mqtt.Topic(*spec.Sink.MQTT)
		if err != nil {
			continue
		}
		for _, o := range g.feeding(store) {
			item := sampleItem(o)
			if err := g.circle(store, template.Expand(item, g.tree.Owner(item).Path), o); err != nil {
				return &fault{[]culprit{{o, "items"}, {store, "sink.mqtt.topic"}}, err}
			}
		}
	}
	return nil
}

// circle refuses a topic from which a store's message would get to one that feeds the store.
func (g *graph) circle(store *model.Object, sent string, feeding ...*model.Object) error {
	g.cleared = map[stop]bool{}
	g.follow(stop{place: store.Connection(), topics: sent})
	for _, o := range feeding {
		matching := o.Spec.(*kind.Topic).MQTTTopic
		for at := range g.cleared {
			if at.place == store.Connection() && filter.Overlap(matching, at.topics) {
				return fmt.Errorf("points would go round in a loop: %.100s -> the items of %s -> %s -> %.100s; give the items another archive, or send to another topic",
					matching, o.Path, store.Path, sent)
			}
		}
	}
	return nil
}

// circles judges the topics that the model cannot foresee, such as those that a script chooses.
type circles struct {
	mu      sync.Mutex
	graph   *graph // nil until a store sends
	feeding map[uint64][]*model.Object
}

func (c *circles) check(tree *model.Tree, store *model.Object, sent string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.graph == nil {
		c.graph, c.feeding = newGraph(tree), map[uint64][]*model.Object{}
	}
	feeding, known := c.feeding[store.ID]
	if !known {
		feeding = c.graph.feeding(store)
		c.feeding[store.ID] = feeding
	}
	if len(feeding) == 0 {
		return nil
	}
	return c.graph.circle(store, sent, feeding...)
}
