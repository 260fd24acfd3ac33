package model

import (
	"cmp"
	"slices"
	"strings"

	"penstock/pkg/kind"
)

// Tags are the items that a Kafka input fills. What anything but an input writes to one is addressed to the input too, which produces it.
type Tags struct {
	Input *Object
	// Root is the input's item, or with Keyed the parent of the items that keys pick.
	Root  string
	Keyed bool
	// Members says that the items below those are tags too.
	Members bool
	// Refusal says why they take no writes, or is empty.
	Refusal string
}

// TagsOf gives an object's tags. It has none unless it is a Kafka input whose item sets them apart from a component's other items.
func (t *Tree) TagsOf(o *Object) (tags Tags, ok bool) {
	spec, ok := o.Spec.(*kind.KafkaInput)
	if !ok {
		return tags, false
	}
	fixed, placeholders := t.itemOf(o, spec)
	scalar := !slices.Contains([]string{kind.TypeAuto, kind.TypeJSON, kind.TypeAvro, kind.TypeKuraProtobuf}, spec.ValueType)
	tags = Tags{Input: o, Root: fixed, Keyed: placeholders == "{key}", Members: !scalar}
	switch {
	case spec.ReadOnly:
		tags.Refusal = "it has read_only set"
		tags.Members = tags.Members || placeholders != "" && !tags.Keyed
	case placeholders != "" && !tags.Keyed:
		return tags, false
	case spec.ValueType == kind.TypeAvro || spec.ValueType == kind.TypeKuraProtobuf:
		tags.Refusal = "one value makes no record of its value_type, " + spec.ValueType
	case !scalar && (spec.Members != nil || spec.Format != kind.FormatAuto && spec.Format != kind.FormatMembers):
		tags.Refusal = "one value makes no record of its format"
	case spec.KeyType == kind.TypeAvro || tags.Keyed && (spec.KeyType == kind.TypeBytes || spec.KeyType == kind.TypeJSON):
		tags.Refusal = "an item's name makes no key of its key_type, " + spec.KeyType
	}
	owner := t.Owner(fixed)
	return tags, owner != nil && owner.Path != fixed && t.CanFill(o, fixed)
}

// itemOf splits an input's item before the first name that differs from record to record. The path is empty if it is not valid.
func (t *Tree) itemOf(o *Object, spec *kind.KafkaInput) (path, placeholders string) {
	item := strings.ReplaceAll(cmp.Or(spec.Item, "{topic}"), "{topic}", Escape(spec.Topic))
	if first := strings.IndexByte(item, '{'); first >= 0 {
		cut := strings.LastIndexByte(item[:first], '/')
		if item, placeholders = item[:max(cut, 0)], item[cut+1:]; cut == 0 {
			return "/", placeholders
		}
	}
	if item == "" || item == "." {
		return o.Path, placeholders
	}
	path, _ = Resolve(o.Path, item)
	return path, placeholders
}

// CanFill reports whether an input may write to a path.
func (t *Tree) CanFill(input *Object, path string) bool {
	return Within(path, t.Owner(input.Path).Path) && Within(path, t.Reach(input.Path))
}

// AllTags lists the tags of the inputs that are not being removed, the deepest first.
func (t *Tree) AllTags() (all []Tags) {
	for o := range t.shared.within("/") {
		if tags, ok := t.TagsOf(o); ok && !o.Removing {
			all = append(all, tags)
		}
	}
	slices.SortStableFunc(all, func(a, b Tags) int { return len(b.Root) - len(a.Root) })
	return all
}

// Holds reports whether the item at a path is one of the tags.
func (g Tags) Holds(path string) bool {
	switch {
	case !Within(path, g.Root):
		return false
	case g.Keyed:
		return path != g.Root && (g.Members || Dir(path) == g.Root)
	}
	return g.Members || path == g.Root
}

// Producers gives the ids of the inputs that produce a write to a path, or why it is refused. The inputs
// with the deepest root count, and of those that name the same topic, as the members of a group do, only one.
func Producers(all []Tags, path string) (inputs []uint64, err error) {
	var root string
	var topics []string
	for _, tags := range all {
		if !tags.Holds(path) || root != "" && tags.Root != root {
			continue
		}
		root = tags.Root
		if topic := tags.Input.Spec.(*kind.KafkaInput).Topic; tags.Refusal != "" {
			err = Invalid("%s is read-only: %s fills it, and %s", path, tags.Input.Path, tags.Refusal)
		} else if !slices.Contains(topics, topic) {
			inputs, topics = append(inputs, tags.Input.ID), append(topics, topic)
		}
	}
	if len(inputs) > 0 {
		return inputs, nil
	}
	return nil, err
}

// hasTagsOn reports whether writes to some of a component's items are addressed to a store.
func (t *Tree) hasTagsOn(store, component *Object) bool {
	tags, ok := t.TagsOf(store)
	return ok && tags.Refusal == "" && t.Owner(tags.Root).ID == component.ID
}
