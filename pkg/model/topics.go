package model

import (
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"penstock/pkg/kind"
)

// BrokerOf gives the nearest broker above a path, or nil if there is none on the same component.
func (t *Tree) BrokerOf(path string) *Object {
	o := t.shared.nearest(Dir(path), func(o *Object) bool { return o.Kind == kind.BrokerKind || o.Kind.IsComponent() })
	if o == nil || o.Kind != kind.BrokerKind {
		return nil
	}
	return o
}

// serves reports whether an object can be what a reference names. A Broker can, for a store's MQTT sink.
func (o *Object) serves(r kind.Reference) bool {
	connection, ok := o.Spec.(*kind.Connection)
	return ok && connection.Protocol() == r.Protocol || o.Kind == kind.BrokerKind && r.Section == "sink.mqtt"
}

// offered gives the properties of a Connection, or those that stand for a Broker.
func (o *Object) offered() string {
	if o.Kind != kind.BrokerKind {
		return o.Properties
	}
	address, _ := json.Marshal(kind.OwnScheme + o.Path) // a string cannot fail
	return `{"mqtt":{"broker":` + string(address) + `}}`
}

// references yields those of the objects at and below a path, as they were when it began.
func (t *Tree) references(path string) iter.Seq2[*Object, kind.Reference] {
	users := slices.Collect(t.shared.within(path))
	return func(yield func(*Object, kind.Reference) bool) {
		for _, o := range users {
			for _, r := range kind.ReferencesOf(o.Spec) {
				if !yield(o, r) {
					return
				}
			}
		}
	}
}

// Performing gives an object as its actor is to run it, or nil if it has none or that is to rest. What is being removed runs only to drain.
func (t *Tree) Performing(o *Object) *Object {
	drains := o.Kind.IsStore() || o.Kind == kind.BrokerKind
	// A topic's broker does the work, and its actor shows the backlog.
	if o.Kind != kind.TopicKind && (!t.Enabled(o.Path) || o.Removing && !drains) {
		return nil
	}
	return o
}

// SameActors reports whether all components, stores, sources and connections, and what is above them, are known to be as in an earlier tree.
func (t *Tree) SameActors(earlier *Tree) bool {
	revisions := t.revisionsSince(earlier.version)
	return revisions != nil && !slices.ContainsFunc(revisions, func(r *revision) bool { return len(r.wide) > 0 })
}

// checkMovedTopics is checkTopicRights for a move, which could take a topic out of a broker of the admin's own.
func (d *draft) checkMovedTopics(to string) error {
	to, _ = Clean(to) // it was applied
	for o := range d.Walk(to) {
		if err := d.checkTopicRights(o, o); err != nil {
			return refusal{ErrDenied, err}
		}
	}
	return nil
}

// checkTopicRights keeps a limited admin from reading the messages of a broker above its subtree, and from using a connection outside it.
func (d *draft) checkTopicRights(old, o *Object) error {
	if o.Kind != kind.TopicKind && o.Kind != kind.TransformKind {
		return nil
	}
	if broker := d.BrokerOf(o.Path); broker != nil && !Within(broker.Path, d.under) {
		return fmt.Errorf("an admin limited to %s may not change the topics of a broker above it", d.under)
	}
	was, _ := old.Spec.(*kind.Topic)
	now, _ := o.Spec.(*kind.Topic)
	if was != nil && now != nil && was.MQTTTopic == now.MQTTTopic && reflect.DeepEqual(was.ForwardToExternalBrokers, now.ForwardToExternalBrokers) &&
		reflect.DeepEqual(was.SubscribeToExternalBroker, now.SubscribeToExternalBroker) {
		return nil
	}
	for _, r := range kind.ReferencesOf(o.Spec) {
		if !Within(r.Path, d.under) {
			return inProperty(r.Property(), fmt.Errorf("an admin limited to %s may not write or change a bridge that uses a connection outside it", d.under))
		}
	}
	return nil
}
