package model

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"penstock/pkg/kind"
)

// Topics finds a tree's Topic objects without a walk, since they may be configured one by one in their thousands. It leaves out ended ones.
// Trees whose topics are the same share it, and it keeps nothing else of them.
type Topics struct {
	all, filters pathIndex
	// named has the objects of all brokers by mqtt_topic, and by tableKey.
	named *btree.Map[string, []*Object]
}

func newTopics() *Topics {
	return &Topics{newPathIndex(), newPathIndex(), new(btree.Map[string, []*Object])}
}

// Topics gives the index of the tree's.
func (t *Tree) Topics() *Topics { return t.topics }

// tableKey has zero bytes, as no mqtt_topic does.
func tableKey(spec *kind.Topic) string {
	return spec.TableName + "\x00" + spec.DatabaseName + "\x00" + spec.OwnerName
}

// indexTopic adds an object to the index or takes it out, if it is a topic.
func (d *draft) indexTopic(o *Object, add bool) {
	spec, ok := o.Spec.(*kind.Topic)
	if !ok || spec.Ended {
		return
	}
	if x := d.topics; x == d.before.topics {
		d.topics = &Topics{x.all.fork(), x.filters.fork(), fork(*x.named)}
	}
	x, keys := d.topics, []string{spec.MQTTTopic}
	if spec.TableName != "" {
		keys = append(keys, tableKey(spec))
	}
	for _, key := range keys {
		objects, _ := x.named.Get(key)
		if objects = slices.DeleteFunc(slices.Clone(objects), func(other *Object) bool { return other == o }); add {
			objects = append(objects, o)
		}
		if x.named.Set(key, objects); len(objects) == 0 {
			x.named.Delete(key)
		}
	}
	if !add {
		x.all.delete(o.Path)
		x.filters.delete(o.Path)
	} else if x.all.put(o); spec.IsFilter() {
		x.filters.put(o)
	}
}

// Within yields those at and below a path, depth first.
func (x *Topics) Within(path string) iter.Seq[*Object] { return x.all.within(path) }

// Filters yields those of a broker whose mqtt_topic has a wildcard, depth first.
func (x *Topics) Filters(broker string) iter.Seq[*Object] { return x.filters.within(broker) }

// Named gives the one of a broker that has just that mqtt_topic, or nil.
func (x *Topics) Named(broker, name string) *Object { return x.find(broker, name, nil) }

// Rival gives another of a broker's topics that has the mqtt_topic or the table_name of this one, and which, or nil.
func (x *Topics) Rival(broker string, o *Object) (rival *Object, property, value string) {
	spec := o.Spec.(*kind.Topic)
	if rival = x.find(broker, spec.MQTTTopic, o); rival != nil {
		return rival, "mqtt_topic", spec.MQTTTopic
	}
	return x.find(broker, tableKey(spec), o), "table_name", spec.TableName
}

func (x *Topics) find(broker, key string, except *Object) *Object {
	objects, _ := x.named.Get(key)
	for _, o := range objects {
		if o != except && Within(o.Path, broker) {
			return o
		}
	}
	return nil
}
