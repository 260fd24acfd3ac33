package publisher

import (
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/pointfile"
	"penstock/pkg/schema"
	"penstock/pkg/sink/kafka"
	"penstock/pkg/store"
)

// Check finds the faults that the model cannot see, as a *schema.Error, if the object is a publisher. Before and after are
// the trees around the edit, and checkable stands in for the object's spec. Its sink has passed store.CheckSink.
func Check(before, after *model.Tree, object *model.Object, checkable kind.Spec) error {
	spec, ok := checkable.(*kind.Publisher)
	if !ok {
		return nil
	}
	f, err := newFormat(spec)
	if err != nil {
		return err
	}
	if _, err := substituteOf(spec.BadQuality); err != nil {
		return &schema.Error{Property: "bad_quality.value", Err: err}
	}
	if spec.Schedule != nil {
		if _, err := pointfile.ParseZone(spec.Schedule.TimeZone); err != nil {
			return &schema.Error{Property: "schedule.time_zone", Err: err}
		}
	}
	if err := checkCombination(spec); err != nil {
		return err
	}
	if spec.ExactlyOnce {
		if err := kafka.CheckTransactional(*spec.Sink.Kafka, transactions(spec, after, object.ID)); err != nil {
			return &schema.Error{Property: "exactly_once", Err: err}
		} else if err := checkTransactionalID(after, object.ID, spec.Transactions.ID); err != nil {
			return err
		}
	}
	for _, watched := range [][2]string{{"enable_tag", spec.EnableTag}, {"schedule.trigger_tag", spec.TriggerTag()}} {
		if err := checkWatched(after, watched[1]); err != nil {
			return &schema.Error{Property: watched[0], Err: err}
		}
	}
	return checkTags(before, after, object, f)
}

func checkCombination(spec *kind.Publisher) error {
	lifo, topic := spec.Order == kind.NewestFirst, "sink.kafka.topic"
	if spec.Sink.HasBroker() && spec.Sink.MQTT != nil {
		topic = "sink.mqtt.topic"
	}
	switch {
	case spec.ExactlyOnce && (!spec.Sink.HasBroker() || spec.Sink.Kafka == nil):
		return schema.Faultf("exactly_once", "it needs a Kafka sink, since MQTT has no transactions")
	case spec.ExactlyOnce && lifo:
		return schema.Faultf("exactly_once", "it cannot be combined with order lifo")
	case spec.ExactlyOnce && spec.AtMostOnce():
		return schema.Faultf("exactly_once", "it cannot be combined with qos 0")
	case lifo && spec.LatestOnly():
		return schema.Faultf("order", "lifo has no backlog to fill in, since latest_value_only filters it")
	case lifo && spec.BadQuality.Holds():
		return schema.Faultf("order", "under lifo a tag's last value is not known, which %s needs", spec.BadQuality.Override)
	case !spec.Sink.HasBroker():
	case spec.TopicPerTag && store.Topic(spec.Sink) != "":
		return schema.Faultf(topic, "topic_per_tag takes each topic from a tag id: leave this out, or use placeholders here in place of topic_per_tag")
	case !spec.TopicPerTag && store.Topic(spec.Sink) == "":
		return schema.Faultf(topic, "a publisher needs a topic, or topic_per_tag")
	}
	return nil
}

func checkTransactionalID(tree *model.Tree, publisher uint64, id string) error {
	for _, o := range tree.Actors() {
		if other, ok := o.Spec.(*kind.Publisher); ok && id != "" && o.ID != publisher && other.ExactlyOnce && other.Transactions.ID == id {
			return schema.Faultf("transactions.id", "%s has this id too, and each would fence the other: choose another, or leave it out", o.Path)
		}
	}
	return nil
}

func checkPath(tree *model.Tree, path string) error {
	if clean, err := model.Clean(path); err != nil {
		return err
	} else if clean != path || tree.Owner(path) == nil {
		return fmt.Errorf("%.200q is not a full path at or below %s", path, model.MasterPath)
	}
	return nil
}

// checkWatched lets an item be missing, since a push may yet create it.
func checkWatched(tree *model.Tree, path string) error {
	if path == "" {
		return nil
	} else if err := checkPath(tree, path); err != nil {
		return err
	}
	if o := tree.Get(path); o != nil && o.Kind != kind.ItemKind {
		return fmt.Errorf("the kind of %s is %s, and only an item has a value", path, o.Kind)
	}
	return nil
}

func checkTags(before, after *model.Tree, object *model.Object, f *format) error {
	var had Selection
	if old := before.ByID(object.ID); old != nil {
		had = Select(old.Spec.(*kind.Publisher))
	}
	listed := map[string]bool{}
	for i, tag := range f.spec.Tags {
		at := fmt.Sprintf("tags.%d.", i)
		if err := checkPath(after, tag.Path); err != nil {
			return &schema.Error{Property: at + "path", Err: err}
		} else if listed[tag.Path] {
			return schema.Faultf(at+"path", "%s is listed twice", tag.Path)
		}
		listed[tag.Path] = true
		// A tag that was there before passes, or a publisher that was taken out of its set could not be mended while it drains.
		if _, old := had[tag.Path]; !old && !reaches(after, tag.Path, object.ID) {
			return schema.Faultf(at+"path", "the points of %s go to the data store set %q, which does not hold %s: add the publisher to that set, or change the tag's archive",
				tag.Path, after.Archive(tag.Path), object.Path)
		}
		if tag.ID != "" && f.spec.TopicPerTag {
			if _, err := f.topicOf(tag, true); err != nil {
				return &schema.Error{Property: at + "id", Err: err}
			}
		}
	}
	return nil
}

// reaches reports whether the points of any item at or below a path would go to a store.
func reaches(tree *model.Tree, path string, store uint64) bool {
	if slices.Contains(tree.Stores(path), store) {
		return true
	}
	for o := range tree.Walk(path) {
		if (o.Spec.Base().Archive != "" || o.Kind.IsCore()) && slices.Contains(tree.Stores(o.Path), store) {
			return true
		}
	}
	return false
}

// CheckMove refuses to move what a publisher names by its path, since its points would be filtered unnoticed.
func CheckMove(after *model.Tree, from, to string) error {
	for _, o := range after.Actors() {
		spec, ok := o.Spec.(*kind.Publisher)
		if !ok || from == to {
			continue
		}
		named := []string{spec.EnableTag, spec.TriggerTag()}
		if spec.Kura != nil {
			named = append(named, payload.KuraPaths(*spec.Kura)...)
		}
		for _, path := range named {
			if path != "" && model.Within(path, from) {
				return fmt.Errorf("the publisher %s names %s: give it the new path first", o.Path, path)
			}
		}
		tags := Select(spec)
		paths := []string{from}
		for _, tag := range spec.Tags {
			if model.Within(tag.Path, from) {
				paths = append(paths, tag.Path)
			}
		}
		for _, path := range paths {
			moved := to + path[len(from):]
			_, was := tags.Find(path)
			if _, is := tags.Find(moved); was && !is && hasItems(after, moved, o.ID) {
				return fmt.Errorf("the publisher %s selects %s: add %s to its tags first", o.Path, path, moved)
			}
		}
	}
	return nil
}

// hasItems reports whether a path has points for a store, or may get some.
func hasItems(tree *model.Tree, path string, store uint64) bool {
	o := tree.Get(path)
	return reaches(tree, path, store) && (o == nil || !o.Kind.IsStore() || len(tree.Children(path)) > 0)
}
