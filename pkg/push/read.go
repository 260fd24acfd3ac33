package push

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

// Alone reports whether this node has all the current values of its component.
func (r *Router) Alone(tree *model.Tree) bool {
	return r.Self != model.MasterID || len(tree.Members()) == 1
}

// Read gives the current value of any component's item, if it has one.
func (r *Router) Read(ctx context.Context, owner uint64, path string) (p vqt.Point, ok bool, err error) {
	if owner != r.Self {
		return r.ask(ctx, owner, path)
	}
	p, ok, _ = r.Latest(ctx, path)
	return p, ok, ctx.Err()
}

// Latest gives the current value of an item of this component, and names the nodes that did not answer.
// Each of the master's nodes accepts points itself, so of their values the one with the latest time counts.
func (r *Router) Latest(ctx context.Context, path string) (p vqt.Point, ok bool, absent []string) {
	const patience = 2 * time.Second
	p, ok = r.Ingest.Read(path)
	tree := r.Model.Tree()
	for _, node := range tree.NodesOf(tree.ByID(r.Self)) {
		if node.ID == r.Node {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		if other, has, err := r.ask(ctx, node.ID, path); err != nil {
			absent = append(absent, tree.Label(node))
		} else if has && (!ok || other.Time > p.Time) {
			p, ok = other, true
		}
		cancel()
	}
	return p, ok, absent
}

func (r *Router) ask(ctx context.Context, node uint64, path string) (p vqt.Point, ok bool, err error) {
	answer, err := api.NewPointServiceClient(r.Conn(node)).Read(ctx, &api.ReadRequest{Path: path})
	if err == nil {
		p, err = wire.FromPoint(answer.Point)
		return p, err == nil, err
	} else if status.Code(err) == codes.NotFound {
		err = nil
	}
	return p, false, err
}
