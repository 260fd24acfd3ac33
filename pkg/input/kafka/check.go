package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	"penstock/pkg/sink/certs"
	sinkkafka "penstock/pkg/sink/kafka"
)

// Check finds the faults that the model cannot see, if the object is a Kafka input. Checkable stands in for its spec.
func Check(tree *model.Tree, object *model.Object, checkable kind.Spec) error {
	spec, ok := checkable.(*kind.KafkaInput)
	if !ok {
		return nil
	}
	if err := sinkkafka.CheckInput(spec); err != nil {
		return &schema.Error{Err: err}
	}
	if err := decode.Check(spec.Decoding, &spec.KeyDecoding, spec.SchemaRegistry != nil); err != nil {
		return err
	}
	tags, hasTags := tree.TagsOf(object)
	switch {
	case !tree.CanFill(object, tags.Root) && !model.Within(object.Path, tags.Root):
		return &schema.Error{Property: "item", Err: fmt.Errorf("an input on %s cannot write to %.200q", tree.Owner(object.Path).Path, spec.Item)}
	case spec.WriteOnly && (!hasTags || tags.Refusal != ""):
		why := cmp.Or(tags.Refusal, "item must name an item or folder, or end in /{key} below one")
		return &schema.Error{Property: "write_only", Err: errors.New("the input could produce nothing: " + why)}
	}
	if spec.Collect != nil && spec.Collect.Condition != "" {
		if _, err := compileCondition(spec.Collect.Condition); err != nil {
			return &schema.Error{Property: "collect.condition", Err: err}
		}
	}
	if email := spec.TombstoneEmail; email != nil {
		_, _, serverErr := splitServer(email.Server)
		_, addressErr := newMessage(email)
		if err := cmp.Or(serverErr, addressErr, certs.Check(email.TLS)); err != nil {
			return &schema.Error{Property: "tombstone_email", Err: err}
		}
	}
	return nil
}

// CheckLoops refuses a model in which a publisher would send what an input reads back to that input's topic.
func CheckLoops(tree *model.Tree) error {
	for _, o := range tree.Actors() {
		if o.Kind != kind.KafkaInputKind || specOf(o).WriteOnly || o.Removing {
			continue
		}
		tags, _ := tree.TagsOf(o)
		for _, id := range tree.Stores(tags.Root) {
			if to := tree.ByID(id); selects(to, tags.Root) && topicOf(tree, to) == topicOf(tree, o) {
				return model.Invalid("%s reads the topic %s into %s, whose points %s publishes to that topic, so they would loop for ever: "+
					"give those items another archive, or change a topic", o.Path, specOf(o).Topic, tags.Root, to.Path)
			}
		}
	}
	return nil
}

// selects reports whether a store is a publisher that takes any item at or below a path.
func selects(store *model.Object, path string) bool {
	spec, ok := store.Spec.(*kind.Publisher)
	overlaps := func(tag kind.Tag) bool { return model.Within(tag.Path, path) || model.Within(path, tag.Path) }
	return ok && (len(spec.Tags) == 0 || slices.ContainsFunc(spec.Tags, overlaps))
}

// topicOf gives the servers and the topic of an object that uses Kafka.
func topicOf(tree *model.Tree, o *model.Object) (address [2]string) {
	if whole, err := tree.Connected(o); err == nil {
		if s := kind.SinkOf(whole.Spec); s.HasBroker() && s.Kafka != nil {
			return [2]string{s.Kafka.BootstrapServers, s.Kafka.Topic}
		}
	}
	return address
}
