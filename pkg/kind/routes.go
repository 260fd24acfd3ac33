package kind

import "slices"

// LocalForwards gives those of ForwardToTopics that count: each target once, and not the topic itself.
func (t *Topic) LocalForwards() []string {
	seen := map[string]bool{t.MQTTTopic: true}
	return slices.DeleteFunc(slices.Clone(t.ForwardToTopics), func(f string) bool { return repeats(seen, Target(f, t.MQTTTopic)) })
}

// ExternalForwards gives those of ForwardToExternalBrokers that count: each target of a connection once.
func (t *Topic) ExternalForwards() []ExternalForward {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(t.ForwardToExternalBrokers), func(f ExternalForward) bool {
		return repeats(seen, f.Connection+"\x00"+Target(f.Topic, t.MQTTTopic))
	})
}

func repeats(seen map[string]bool, key string) bool {
	before := seen[key]
	seen[key] = true
	return before
}

// Ending gives the forwards and the feed whose backlog has no heir once next replaces t. With another mqtt_topic, that is all.
func (t *Topic) Ending(next *Topic) *Topic {
	gone := &Topic{ForwardToTopics: t.LocalForwards(), ForwardToExternalBrokers: t.ExternalForwards(), Items: t.Items}
	if next.MQTTTopic != t.MQTTTopic {
		return gone
	}
	gone.ForwardToTopics = heirless(gone.ForwardToTopics, next.LocalForwards(), func(a, b string) bool { return a == b })
	gone.ForwardToExternalBrokers = heirless(gone.ForwardToExternalBrokers, next.ExternalForwards(), func(a, b ExternalForward) bool {
		return a.Connection == b.Connection && a.Topic == b.Topic
	})
	if next.Items != nil {
		gone.Items = nil
	}
	return gone
}

// heirless pairs the forwards that go with those that come, in order, and gives those that are left over.
// So a forward keeps its backlog when its target is mended, as a store does when its sink is.
func heirless[F any](old, next []F, same func(a, b F) bool) []F {
	gone := slices.DeleteFunc(slices.Clone(old), func(a F) bool { return slices.ContainsFunc(next, func(b F) bool { return same(a, b) }) })
	added := len(next) - (len(old) - len(gone))
	return gone[min(added, len(gone)):]
}
