package topic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	"penstock/pkg/topic/transform"
	pb "penstock/proto/penstock/v1"
)

// fault is an error that any of some objects may be to blame for.
type fault struct {
	culprits []culprit
	err      error
}

// culprit has no property if the fault is in the object as a whole.
type culprit struct {
	object   *model.Object
	property string
}

// Check refuses edits that leave a topic out of place, twice in a broker, without its transform or its backlog, or in a loop.
// Topics may be configured one by one in their thousands, so it does only what the edits call for.
func Check(before, after *model.Tree, edits []*pb.Edit) error {
	var written []*model.Object // the topics
	var removed, readdressed bool
	rerouted := map[*model.Object]bool{}
	for _, edit := range edits {
		path, _ := model.Clean(cmp.Or(edit.NewPath, edit.Path)) // it was applied
		objects := []*model.Object{after.Get(path)}
		if edit.Operation == pb.Operation_OPERATION_MOVE {
			objects = slices.Collect(after.Walk(path))
		}
		old, _ := model.Clean(edit.Path)
		removed = removed || (edit.Operation == pb.Operation_OPERATION_REMOVE || edit.Operation == pb.Operation_OPERATION_MOVE) && before.BrokerOf(old) != nil
		for _, o := range objects {
			if o == nil {
				continue
			} else if err := cmp.Or(checkObject(after, o), checkMove(before, after, o)); err != nil {
				return model.Locate(edit, "", err)
			}
			switch spec := o.Spec.(type) {
			case *kind.Topic:
				if spec.Ended {
					continue
				} else if written = append(written, o); spec.Active() {
					rerouted[o] = true
				}
			case *kind.Broker, *kind.Connection:
				readdressed = true
			}
		}
	}
	f := findClash(after, written)
	if f == nil && removed {
		written = after.Actors() // among them all that use a transform
	}
	if f == nil {
		f = findMissingTransform(after, written)
	}
	if f == nil && (readdressed || len(rerouted) > 0 || len(senders(after)) > 0) { // with a sender, any set or archive may close a circle
		if readdressed {
			rerouted = nil
		}
		g := newGraph(after)
		if f = g.findLoop(rerouted); f == nil {
			f = g.findCircle()
		}
	}
	if f != nil {
		return f.locate(edits)
	}
	return nil
}

func (f *fault) locate(edits []*pb.Edit) error {
	for _, edit := range slices.Backward(edits) {
		for _, c := range f.culprits {
			if path, _ := model.Clean(edit.Path); path == c.object.Path {
				return model.Locate(edit, c.property, f.err)
			}
		}
	}
	return model.Invalid("%s: %v", f.culprits[0].object.Path, f.err)
}

func checkObject(tree *model.Tree, o *model.Object) error {
	if _, own := kind.SinkOf(o.Spec).OwnBroker(); own { // which would pass by the rights to that broker
		return errors.New("broker must be tcp://host:port or tls://host:port: name a Broker of this system as the sink's connection")
	} else if (o.Kind == kind.TopicKind || o.Kind == kind.TransformKind) && tree.BrokerOf(o.Path) == nil {
		return fmt.Errorf("a %s must stand below its Broker, and %s does not", o.Kind, o.Path)
	}
	switch spec := o.Spec.(type) {
	case *kind.Broker: // not even on another component, since the upper one would take the lower one's topics for its own
		for path := model.Dir(o.Path); path != "/"; path = model.Dir(path) {
			if tree.Get(path).Kind == kind.BrokerKind {
				return fmt.Errorf("a Broker cannot stand below another, %s", path)
			}
		}
	case *kind.Transform:
		_, err := transform.New(spec, nil)
		return err
	case *kind.Topic:
		if spec.Items == nil {
			return nil
		} else if err := decode.Check(*spec.Items, nil, false); err != nil {
			return &schema.Error{Property: "items", Err: err}
		} else if root := decode.Root(*spec.Items, o.Path); !tree.CanFill(o, root) {
			return &schema.Error{Property: "items.item", Err: fmt.Errorf("%s is outside the topic's component, or the subtree of the admin who wrote it", root)}
		}
	}
	return nil
}

// checkMove refuses to part a topic from the journal that holds its backlog.
func checkMove(before, after *model.Tree, o *model.Object) error {
	old := before.ByID(o.ID)
	if old == nil {
		return nil
	}
	const cause = "because what it has yet to pass on is in its broker's journal"
	switch spec := old.Spec.(type) {
	case *kind.Topic:
		was, now := before.BrokerOf(old.Path), after.BrokerOf(o.Path)
		if spec.Active() && now != nil && (was.ID != now.ID || before.Owner(old.Path).ID != after.Owner(o.Path).ID) {
			return fmt.Errorf("%s cannot move to another broker or component, %s: remove it, and create it there", old.Path, cause)
		}
	case *kind.Broker:
		// A node that has left has taken the journal with it.
		if was := before.Host(old); spec.Node != o.Spec.(*kind.Broker).Node && was.Joined() && was.ID != after.Host(o).ID {
			if topics := activeBelow(before, old); len(topics) > 0 {
				return &schema.Error{Property: "node", Err: fmt.Errorf("%s cannot move to another node, %s: remove it and let it drain, and create it again afterwards", topics[0].Path, cause)}
			}
		}
	}
	return nil
}

// activeBelow lists a broker's topics that have work to do, or a backlog to show.
func activeBelow(tree *model.Tree, broker *model.Object) []*model.Object {
	return slices.DeleteFunc(tree.Actors(), func(o *model.Object) bool { return o.Kind != kind.TopicKind || !model.Within(o.Path, broker.Path) })
}

// findClash finds a topic that has the name or the table of one that was written.
func findClash(tree *model.Tree, written []*model.Object) *fault {
	for _, o := range slices.Backward(written) {
		if other, property, value := tree.Topics().Rival(tree.BrokerOf(o.Path).Path, o); other != nil {
			return &fault{[]culprit{{o, property}, {other, property}}, fmt.Errorf("%s and %s have the same %s, %.64q", other.Path, o.Path, property, value)}
		}
	}
	return nil
}

func findMissingTransform(tree *model.Tree, topics []*model.Object) *fault {
	for _, o := range topics {
		spec, ok := o.Spec.(*kind.Topic)
		if !ok || spec.Transform == "" {
			continue
		}
		b := tree.BrokerOf(o.Path)
		if used := transformOf(tree, b, spec); used == nil || tree.IsRemoving(used.Path) && !tree.IsRemoving(o.Path) {
			return &fault{[]culprit{{o, "transform"}}, missingTransform(tree, b, spec)}
		}
	}
	return nil
}

// transformOf gives nil if the topic names none, or one that its broker lacks.
func transformOf(tree *model.Tree, broker *model.Object, spec *kind.Topic) *model.Object {
	path, _ := model.Resolve(broker.Path, spec.Transform)
	if o := tree.Get(path); o != nil && o.Kind == kind.TransformKind && model.Within(o.Path, broker.Path) {
		return o
	}
	return nil
}

func missingTransform(tree *model.Tree, broker *model.Object, spec *kind.Topic) error {
	var names []string
	for o := range tree.Walk(broker.Path) {
		if o.Kind == kind.TransformKind && !tree.IsRemoving(o.Path) {
			names = append(names, o.Path[len(broker.Path)+1:])
		}
	}
	hint := "create it first, and keep it while a topic uses it"
	if len(names) > 0 {
		hint = "the nearest is " + schema.Nearest(spec.Transform, names)
	}
	return fmt.Errorf("the topic %.64q uses the transform %.200s, which %s would not have: %s", spec.MQTTTopic, spec.Transform, broker.Path, hint)
}
