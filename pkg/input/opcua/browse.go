package opcua

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

// shownSize is the most bytes of a value that a listing shows.
const shownSize = 1 << 10

// Browse lists what a subtree at the request's node would hold, on a session of its own. The object must have its secrets.
func (in *Input) Browse(ctx context.Context, o *model.Object, req *api.BrowseRequest, send func(*api.BrowseResponse) error) error {
	start, depth := cmp.Or(req.Node, standard(id.ObjectsFolder).String()), cmp.Or(int(min(req.Depth, maxNodes)), -1)
	if err := kind.CheckNodeID(start); err != nil {
		return err
	}
	s, err := in.source(o).connect(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	root, err := s.root(ctx, start)
	if err != nil {
		return err
	}
	if root.failure == nil {
		err = s.walk(ctx, []*node{root}, depth, func(nodes []*node) error {
			if nodes[0] == root && !root.variable {
				return nil
			}
			listed, err := s.describe(ctx, nodes)
			if err != nil {
				return err
			}
			return send(&api.BrowseResponse{Nodes: listed})
		})
	}
	if root.failure != nil {
		return fmt.Errorf("%s: %w", start, root.failure)
	}
	return err
}

func (s *session) describe(ctx context.Context, nodes []*node) (listed []*api.BrowsedNode, err error) {
	variables := idsOf(slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.variable }))
	values, err := s.read(ctx, ua.AttributeIDValue, variables)
	if err != nil {
		return nil, err
	}
	types, err := s.read(ctx, ua.AttributeIDDataType, variables)
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		one := &api.BrowsedNode{Node: printable(n.id.String()), NodeByUri: printable(s.byURI(n.id)), Path: n.path, Variable: n.variable, Units: n.units}
		if listed = append(listed, one); n.failure != nil {
			one.Error = n.failure.Error()
		}
		if !n.variable {
			continue
		}
		if t := valueAs[*ua.NodeID](types[0]); t != nil && isStandard(t, t.IntID()) {
			one.DataType = id.Name(t.IntID())
		} else {
			one.DataType = printable(t.String())
		}
		if values[0].IsArray() {
			one.DataType += "[]"
		}
		if p, _ := pointOf(&values[0], time.Now().UnixNano()); len(p.Value.Data) <= shownSize { // its quality tells of a failure
			one.Value = wire.ToPoint(n.path, p)
		}
		values, types = values[1:], types[1:]
	}
	return listed, nil
}
