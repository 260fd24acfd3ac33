package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/cluster"
	"penstock/pkg/identity/access"
	"penstock/pkg/link"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// EpochHeader carries a child's journal's epoch, which tells its process from any other.
const EpochHeader = "penstock-epoch"

type links struct {
	nodev1.UnimplementedLinkServiceServer
	*Node
}

// Link serves a child for as long as the model has its node below this one. The master's other nodes are the leader's children.
func (s *links) Link(stream grpc.BidiStreamingServer[nodev1.Frame, nodev1.Frame]) error {
	ctx, stop := context.WithCancelCause(stream.Context())
	defer stop(nil)
	tree, router := s.Model.Tree(), s.Links
	child, err := s.child(ctx, tree)
	if err != nil {
		return err
	}
	if child.Member > 0 {
		var term context.Context
		if router, term = s.Member.Office(); router == nil {
			return cluster.ErrNotLeader
		}
		defer context.AfterFunc(term, func() { stop(cluster.ErrNotLeader) })()
	}
	name := tree.Label(child)
	header, _ := metadata.FromIncomingContext(ctx)
	protocol, err := link.Spoken().Agree(header, tree.Label(tree.ByID(s.Local.Self)), name)
	if err != nil {
		if s.Local.Refuse(child.ID, "its link is refused: "+err.Error()) {
			s.Log.Warn("refused a link", "child", name, "cause", err)
		}
		return grpcstatus.Error(codes.FailedPrecondition, err.Error())
	}
	if err := cmp.Or(s.refuseCopy(ctx, child), ctx.Err()); err != nil {
		return err
	}
	if err := stream.SendHeader(link.Spoken().Header()); err != nil {
		return err
	}
	claims := &childStream{Stream: stream, model: s.Model, child: child.ID}
	wire := link.NewWire(claims, link.PolicyOf(tree, child.ID))
	go func() {
		var err error
		for err == nil {
			if tree, err = s.Model.Await(ctx, tree.Version()+1); err == nil {
				wire.SetPolicy(link.PolicyOf(tree, child.ID))
				_, err = s.child(ctx, tree)
				err = cmp.Or(err, claims.recheck(tree))
			}
		}
		stop(err)
	}()
	s.Log.Info("linked", "child", name, "protocol", protocol)
	err = router.Serve(ctx, child.ID, wire)
	s.Log.Info("the link ended", "child", name, "cause", err)
	return err
}

// refuseCopy refuses a second process that runs from a copy of a child's folder, or the two would take turns
// to replace each other's link. If the first does not answer, it has died or is dialling again itself.
func (s *links) refuseCopy(ctx context.Context, child *model.Object) error {
	const patience = 3 * time.Second
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	first, _ := nodev1.NewPeerServiceClient(s.Conn(child.ID)).Identify(asking, &nodev1.IdentifyRequest{})
	if first == nil || slices.Contains(metadata.ValueFromIncomingContext(ctx, EpochHeader), fmt.Sprint(first.Epoch)) {
		return nil
	}
	if from, _ := peer.FromContext(ctx); s.Local.RefuseCopy(child.ID, from.Addr) {
		s.Log.Warn("refused a second node, which runs from a copy of a child's data folder", "child", child.Path, "from", from.Addr)
	}
	return model.Refuse(model.ErrExists, "another node is linked as %s, and one of the two runs from a copy of the other's data folder: "+
		"stop one. This one keeps its points, and delivers them once the other has stopped", child.Path)
}

func (s *links) child(ctx context.Context, tree *model.Tree) (*model.Object, error) {
	child, err := access.Component(ctx, tree)
	if err != nil {
		return nil, err
	}
	if parent := tree.Parent(child); parent == nil && s.Member == nil || parent != nil && parent.ID != s.Self {
		return nil, model.Refuse(model.ErrDenied, "%s is not the parent of %s", tree.ByID(s.Self).Path, child.Path)
	}
	return child, nil
}

// childStream lets a child claim only its own subtree, so that it cannot take and acknowledge others' points.
type childStream struct {
	link.Stream
	model *model.Live
	child uint64
	// unchecked has the claims of components that are too new for this node's model. Those have no points to take yet.
	unchecked sync.Map
}

func (c *childStream) Recv() (*nodev1.Frame, error) {
	frame, err := c.Stream.Recv()
	if routes := frame.GetRoutes(); routes != nil {
		for id := range routes.Stamps {
			c.unchecked.Store(id, nil) // before the model is read, or a recheck could miss it
		}
		tree := c.model.Tree()
		maps.DeleteFunc(routes.Stamps, func(id, stamp uint64) bool {
			known, allowed := c.check(tree, id)
			if known || !allowed || stamp == 0 {
				c.unchecked.Delete(id)
			}
			return !allowed && stamp != 0
		})
	}
	return frame, err
}

func (c *childStream) check(tree *model.Tree, id uint64) (known, allowed bool) {
	child, claimed := tree.ByID(c.child), tree.ByID(id)
	return claimed != nil, child != nil && (claimed == nil && child.Kind.IsCore() || claimed != nil && model.Within(claimed.Path, child.Path))
}

// recheck fails if a later model shows a claim to be false.
func (c *childStream) recheck(tree *model.Tree) error {
	for id := range c.unchecked.Range {
		if known, allowed := c.check(tree, id.(uint64)); known && !allowed {
			return model.Invalid("the child claims to lead to %s, which is not below it", tree.ByID(id.(uint64)).Path)
		}
	}
	return nil
}
