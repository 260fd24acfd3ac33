package decode

import (
	"errors"
	"fmt"
	"iter"

	"penstock/pkg/vqt"
)

// Limits on what one message may unfold into.
const (
	maxDepth = 64
	// A point of the default format takes five nodes.
	nodesPerPoint, spareNodes = 8, 4096
	// maxUnfolded bounds the bytes that a message stands for without holding them: gzip's, an enum's, a decimal's.
	maxUnfolded = 16 << 20
	// keptNodes is the most that a decoder keeps memory for between messages. It covers the megabyte that a publisher puts in one.
	keptNodes = 1 << 17
)

// absent is the index of a member that is not there.
const absent = -1

var errTooDeep = fmt.Errorf("the message is nested more than %d deep", maxDepth)

type shape uint8

const (
	leaf shape = iota
	object
	list
)

// node is a value of JSON, Avro or protobuf. Its strings may be the message's own memory.
type node struct {
	key string
	// value is a leaf's. That of a list has the type of its elements, where a schema tells.
	value vqt.Value
	end   int32 // the index after the node and all below it
	shape shape
}

// tree holds a message's nodes in the order of their text, the root first. So every syntax
// is read once, with no allocation, and every format is read from any syntax.
type tree struct {
	nodes    []node
	maxNodes int
	elements []byte // of the last array
	// untyped says that the syntax was JSON, which writes several types as strings.
	untyped bool
}

func (t *tree) reset() {
	if t.nodes, t.untyped = t.nodes[:0], false; cap(t.nodes) > keptNodes || cap(t.elements) > 8*keptNodes {
		t.nodes, t.elements = nil, nil
	}
}

// add appends a node. One that is no leaf is closed after its children.
func (t *tree) add(key string, s shape, v vqt.Value) error {
	if len(t.nodes) >= t.maxNodes {
		return fmt.Errorf("the message has more than %d values, which is all that max_points allows", t.maxNodes)
	}
	t.nodes = append(t.nodes, node{key, v, int32(len(t.nodes) + 1), s})
	return nil
}

func (t *tree) close(i int) { t.nodes[i].end = int32(len(t.nodes)) }

func (t *tree) children(i int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for child := i + 1; child < int(t.nodes[i].end); child = int(t.nodes[child].end) {
			if !yield(child) {
				return
			}
		}
	}
}

func (t *tree) is(i int, s shape) bool { return i != absent && t.nodes[i].shape == s }

// given reports whether a member is there and not null.
func (t *tree) given(i int) bool {
	return i != absent && (t.nodes[i].shape != leaf || t.nodes[i].value.Type != vqt.Null)
}

func (t *tree) member(i int, key string) int {
	if t.is(i, object) {
		for child := range t.children(i) {
			if t.nodes[child].key == key {
				return child
			}
		}
	}
	return absent
}

// field is the names that lead to a member. A list of one object stands for that object.
type field []string

func (t *tree) find(i int, f field) int {
	if f == nil {
		return absent
	}
	for _, key := range f {
		if t.is(i, list) && i+1 < int(t.nodes[i].end) && t.nodes[i+1].end == t.nodes[i].end {
			i++
		}
		i = t.member(i, key)
	}
	return i
}

var errNoValue = errors.New("it is not one value, nor an array of one type")

// value gives a leaf, or a list as an array of the widest type in it, which is valid until the next.
func (t *tree) value(i int) (vqt.Value, error) {
	n := &t.nodes[i]
	if n.shape == leaf {
		return n.value, nil
	}
	widest := n.value.Type
	for child := range t.children(i) {
		if !t.is(child, leaf) || !t.given(child) {
			return vqt.Value{}, errNoValue
		}
		widest = max(widest, t.nodes[child].value.Type)
	}
	if n.shape == object {
		return vqt.Value{}, errNoValue
	} else if widest == vqt.Null {
		widest = vqt.Float64
	}
	t.elements = t.elements[:0]
	for child := range t.children(i) {
		v := t.nodes[child].value
		element, err := v.Convert(widest)
		if err != nil || v.Type != widest && widest > vqt.Float64 { // Convert would make a number a datetime
			return vqt.Value{}, errNoValue
		}
		t.elements = vqt.AppendElement(t.elements, element)
	}
	return vqt.Value{Type: widest | vqt.Array, Data: borrow(t.elements)}, nil
}
