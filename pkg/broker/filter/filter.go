// Package filter matches MQTT topics against filters.
package filter

import (
	"fmt"
	"strings"

	"penstock/pkg/kind"
)

// CheckName refuses a topic that nothing can be published to.
func CheckName(topic string) error {
	if strings.ContainsAny(topic, "+#") {
		return fmt.Errorf("%.64q has a wildcard, and nothing can be published to one", topic)
	}
	return kind.CheckFilter(topic)
}

// Match reports whether a filter covers a topic.
func Match(filter, topic string) bool { return Overlap(filter, topic) }

// Overlap reports whether some topic matches both filters.
func Overlap(a, b string) bool {
	if reserved(a) != reserved(b) {
		return false
	}
	for {
		x, restA, moreA := strings.Cut(a, "/")
		y, restB, moreB := strings.Cut(b, "/")
		switch {
		case x == "#" || y == "#":
			return true
		case x != y && x != "+" && y != "+":
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA == "#" || restB == "#"
		}
		a, b = restA, restB
	}
}

// reserved reports whether a topic is one of those that a leading wildcard leaves out.
func reserved(topic string) bool { return strings.HasPrefix(topic, "$") }

// Prefix gives what all of a filter's topics start with, and whether it has a wildcard.
func Prefix(filter string) (prefix string, wild bool) {
	if i := strings.IndexAny(filter, "+#"); i >= 0 {
		return strings.TrimSuffix(filter[:i], "/"), true
	}
	return filter, false
}

// Index holds a value for each of many filters, and finds those of a topic. The zero value is empty.
type Index[V any] struct {
	// A filter with no wildcard, which most are, takes one entry however many levels it has.
	exact map[string]V
	wild  node[V]
}

type node[V any] struct {
	below map[string]*node[V]
	value V
	set   bool
}

// Get gives the value of just that filter.
func (x *Index[V]) Get(filter string) (value V, found bool) {
	if _, wild := Prefix(filter); !wild {
		value, found = x.exact[filter]
		return value, found
	}
	n := &x.wild
	for level := range strings.SplitSeq(filter, "/") {
		if n = n.below[level]; n == nil {
			return value, false
		}
	}
	return n.value, n.set
}

// Put sets a filter's value.
func (x *Index[V]) Put(filter string, value V) {
	if _, wild := Prefix(filter); !wild {
		if x.exact == nil {
			x.exact = map[string]V{}
		}
		x.exact[filter] = value
		return
	}
	n := &x.wild
	for level := range strings.SplitSeq(filter, "/") {
		if n.below == nil {
			n.below = map[string]*node[V]{}
		}
		if n.below[level] == nil {
			n.below[level] = &node[V]{}
		}
		n = n.below[level]
	}
	n.value, n.set = value, true
}

// Delete removes a filter.
func (x *Index[V]) Delete(filter string) {
	delete(x.exact, filter)
	x.wild.remove(strings.Split(filter, "/"))
}

func (n *node[V]) remove(levels []string) (empty bool) {
	if len(levels) == 0 {
		*n = node[V]{below: n.below}
	} else if next := n.below[levels[0]]; next != nil && next.remove(levels[1:]) {
		delete(n.below, levels[0])
	}
	return !n.set && len(n.below) == 0
}

// Match shows visit the value of each filter that covers a topic, the exact one first.
func (x *Index[V]) Match(topic string, visit func(V)) {
	if value, found := x.exact[topic]; found {
		visit(value)
	}
	x.wild.match(topic, true, !reserved(topic), visit)
}

func (n *node[V]) match(rest string, more, wild bool, visit func(V)) {
	if n == nil {
		return
	}
	if all := n.below["#"]; all != nil && wild {
		visit(all.value)
	}
	if !more {
		if n.set {
			visit(n.value)
		}
		return
	}
	level, rest, more := strings.Cut(rest, "/")
	if n.below[level].match(rest, more, true, visit); wild {
		n.below["+"].match(rest, more, true, visit)
	}
}
