package topic

import (
	"cmp"
	"fmt"
	"slices"

	"penstock/pkg/broker"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	"penstock/pkg/transform"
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

// Check refuses edits that leave a topic out of place, twice in a broker, without its transform, or in a loop.
func Check(before, after *model.Tree, edits []*pb.Edit) error {
	concerned := len(publishers(after)) > 0 // then any set or archive may close a circle
	for _, edit := range edits {
		path, _ := model.Clean(cmp.Or(edit.NewPath, edit.Path)) // it was applied
		objects := []*model.Object{after.Get(path)}
		if edit.Operation == pb.Operation_OPERATION_MOVE {
			objects = slices.Collect(after.Walk(path))
		}
		concerned = concerned || edit.Operation == pb.Operation_OPERATION_REMOVE && before.BrokerOf(path) != nil
		for _, o := range objects {
			if o == nil || !slices.Contains([]kind.Name{kind.BrokerKind, kind.TopicKind, kind.TransformKind, kind.ConnectionKind}, o.Kind) {
				continue
			}
			if concerned = true; o.Kind != kind.ConnectionKind {
				if err := checkObject(after, o); err != nil {
					return model.Locate(edit, "", err)
				}
			}
		}
	}
	if !concerned {
		return nil
	}
	if f := checkBrokers(after); f != nil {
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
	switch above := tree.BrokerOf(o.Path); {
	case o.Kind == kind.BrokerKind && above != nil:
		return fmt.Errorf("a Broker cannot stand below another, %s", above.Path)
	case o.Kind != kind.BrokerKind && above == nil:
		return fmt.Errorf("a %s must stand below its Broker, and %s does not", o.Kind, o.Path)
	}
	switch spec := o.Spec.(type) {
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

func checkBrokers(tree *model.Tree) *fault {
	g := newGraph(tree)
	for _, b := range g.brokers {
		names := map[string]*model.Object{}
		for _, o := range broker.TopicsOf(tree, b).Objects {
			spec := o.Spec.(*kind.Topic)
			for _, name := range [][2]string{{"mqtt_topic", spec.MQTTTopic}, {"table_name", spec.TableName}} {
				key := name[0] + name[1]
				if name[0] == "table_name" {
					key += "\x00" + spec.DatabaseName + "\x00" + spec.OwnerName
				}
				if other := names[key]; other != nil && name[1] != "" {
					return &fault{[]culprit{{o, name[0]}, {other, name[0]}}, fmt.Errorf("%s and %s have the same %s, %.64q", other.Path, o.Path, name[0], name[1])}
				}
				names[key] = o
			}
			if used := transformOf(tree, b, spec); spec.Transform != "" && (used == nil || tree.IsRemoving(used.Path) && !tree.IsRemoving(o.Path)) {
				return &fault{[]culprit{{o, "transform"}}, missingTransform(tree, b, spec)}
			}
			g.add(b, o)
		}
	}
	if f := g.findLoop(); f != nil {
		return f
	}
	return g.findCircle()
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
