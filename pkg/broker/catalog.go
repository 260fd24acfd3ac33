package broker

import (
	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// Catalog is a broker's Topic objects.
type Catalog struct {
	// Objects are in the order of their paths.
	Objects []*model.Object
	index   filter.Index[int]
}

// TopicsOf finds the Topic objects below a broker, the disabled ones too.
func TopicsOf(tree *model.Tree, broker *model.Object) *Catalog {
	c := &Catalog{}
	for o := range tree.Walk(broker.Path) {
		if spec, ok := o.Spec.(*kind.Topic); ok {
			if _, taken := c.index.Get(spec.MQTTTopic); !taken {
				c.index.Put(spec.MQTTTopic, len(c.Objects))
			}
			c.Objects = append(c.Objects, o)
		}
	}
	return c
}

// Find gives the object that has a topic's settings: the one of its name, else the first whose filter covers it, else nil.
func (c *Catalog) Find(topic string) *model.Object {
	if len(c.Objects) == 0 {
		return nil
	}
	first, exact := c.index.Get(topic)
	if !exact {
		first = len(c.Objects)
		c.index.Match(topic, func(i int) { first = min(first, i) })
	}
	if first == len(c.Objects) {
		return nil
	}
	return c.Objects[first]
}
