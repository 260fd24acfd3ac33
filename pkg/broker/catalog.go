package broker

import (
	"sync"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// Catalog tells which of a broker's Topic objects has a topic's settings. Making one costs nothing.
type Catalog struct {
	*model.Topics
	broker  string
	filters func() *filter.Index[ranked]
}

// ranked is an object with its place in the order of paths.
type ranked struct {
	object *model.Object
	rank   int
}

// TopicsOf gives the catalog of a broker, which has its disabled topics too.
func TopicsOf(tree *model.Tree, broker *model.Object) *Catalog {
	c := &Catalog{Topics: tree.Topics(), broker: broker.Path}
	c.filters = sync.OnceValue(func() *filter.Index[ranked] {
		index, rank := &filter.Index[ranked]{}, 0
		for o := range c.Filters(c.broker) {
			index.Put(o.Spec.(*kind.Topic).MQTTTopic, ranked{o, rank})
			rank++
		}
		return index
	})
	return c
}

// Find gives the object of the topic's name, else the first whose filter covers it, else nil.
func (c *Catalog) Find(topic string) *model.Object {
	first := ranked{object: c.Named(c.broker, topic)}
	if first.object == nil {
		c.filters().Match(topic, func(r ranked) {
			if first.object == nil || r.rank < first.rank {
				first = r
			}
		})
	}
	return first.object
}
