package mqtt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	client "penstock/pkg/sink/mqtt"
)

// route is a subscription with all that it takes from its input.
type route struct {
	client.Filter
	decoding kind.Decoding
	// at is what precedes the names of its properties, and decodingAt those of its decoding.
	at, decodingAt string
	ownItem        bool
}

func routesOf(spec *kind.MQTTInput) (routes []route) {
	if spec.Topic != "" {
		routes = append(routes, route{Filter: client.Filter{Topic: spec.Topic, QoS: spec.QoS}, decoding: spec.Decoding})
	}
	for i, s := range spec.Subscriptions {
		r := route{Filter: client.Filter{Topic: s.Topic, QoS: spec.QoS}, decoding: spec.Decoding, at: fmt.Sprintf("subscriptions.%d.", i), ownItem: s.Item != ""}
		if s.Decoding != nil {
			r.decoding, r.decodingAt = *s.Decoding, r.at+"decoding."
		}
		r.decoding.Item = cmp.Or(s.Item, r.decoding.Item)
		routes = append(routes, r)
	}
	return routes
}

// Check finds the faults in an MQTT input's settings, as a *schema.Error, and passes other objects. The spec stands in for the object's own.
func Check(tree *model.Tree, o *model.Object, checkable kind.Spec) error {
	spec, ok := checkable.(*kind.MQTTInput)
	if !ok {
		return nil
	}
	if err := client.Check(*spec.Sink().MQTT); err != nil {
		return &schema.Error{Err: err}
	}
	routes := routesOf(spec)
	for i, r := range routes {
		if err := checkFilter(r.Filter, routes[:i]); err != nil {
			return &schema.Error{Property: r.at + "topic", Err: err}
		}
		err := decode.Check(r.decoding, nil, spec.SchemaRegistry != nil)
		if err == nil {
			err = checkItem(tree, o, r)
		}
		if fault, ok := errors.AsType[*schema.Error](err); ok && fault.Property == "item" && r.ownItem {
			return &schema.Error{Property: r.at + "item", Err: fault.Err}
		} else if ok {
			return &schema.Error{Property: r.decodingAt + fault.Property, Err: fault.Err}
		} else if err != nil {
			return err
		}
	}
	return nil
}

func checkFilter(f client.Filter, earlier []route) error {
	if err := cmp.Or(kind.CheckFilter(f.Topic), kind.CheckFilter(f.Unshared())); err != nil {
		return err
	}
	if i := slices.IndexFunc(earlier, func(r route) bool { return filter.Overlap(r.Unshared(), f.Unshared()) }); i >= 0 {
		return fmt.Errorf("%.64q overlaps %.64q, and a broker may send a message once for each", f.Topic, earlier[i].Topic)
	}
	return nil
}

// checkItem refuses an item that no topic or tag id could bring within the input's reach.
func checkItem(tree *model.Tree, o *model.Object, r route) error {
	root := decode.Root(r.decoding, o.Path)
	if !tree.CanFill(o, root) && !model.Within(o.Path, root) {
		return &schema.Error{Property: "item", Err: fmt.Errorf("%s is outside %s, which this input may write to", root, tree.Owner(o.Path).Path)}
	}
	return nil
}
