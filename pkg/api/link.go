package api

import (
	"context"
	"maps"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"penstock/pkg/access"
	"penstock/pkg/link"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// EpochHeader carries a child's journal's epoch, which tells its process from any other.
const EpochHeader = "penstock-epoch"

type links struct {
	nodev1.UnimplementedLinkServiceServer
	*Node
	seats sync.Map // of *seat, by child
}

// seat is the process that is linked as a child.
type seat struct{ epoch string }

// Link serves a child for as long as the model has its node below this one.
func (s *links) Link(stream grpc.BidiStreamingServer[nodev1.Frame, nodev1.Frame]) error {
	tree := s.Model.Tree()
	child, err := s.child(stream.Context(), tree)
	if err != nil {
		return err
	}
	taken, err := s.takeSeat(stream.Context(), child)
	if err != nil {
		return err
	}
	defer s.seats.CompareAndDelete(child.ID, taken)
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(stream.Context())
	defer stop(nil)
	go func() {
		var err error
		for err == nil {
			if tree, err = s.Model.Await(ctx, tree.Version()+1); err == nil {
				_, err = s.child(ctx, tree)
			}
		}
		stop(err)
	}()
	s.Log.Info("linked", "child", child.Path)
	err = s.Links.Serve(ctx, child.ID, childStream{stream, s.Model, child.ID})
	s.Log.Info("the link ended", "child", child.Path, "cause", err)
	return err
}

// takeSeat refuses a second process that runs from a copy of a child's folder, or the two would take turns to
// replace each other's link. The first may also have died silently, which shows when its link times out.
func (s *links) takeSeat(ctx context.Context, child *model.Object) (*seat, error) {
	mine := &seat{strings.Join(metadata.ValueFromIncomingContext(ctx, EpochHeader), ",")}
	for ctx.Err() == nil {
		other, taken := s.seats.LoadOrStore(child.ID, mine)
		if taken && other.(*seat).epoch != mine.epoch && s.answers(ctx, child.ID) {
			from, _ := peer.FromContext(ctx)
			if s.Local.RefuseCopy(child.ID, from.Addr) {
				s.Log.Warn("refused a second node, which runs from a copy of a child's data folder", "child", child.Path, "from", from.Addr)
			}
			return nil, model.Refuse(model.ErrExists, "another node is linked as %s, and one of the two runs from a copy of the other's data folder: "+
				"stop one. This one keeps its points, and delivers them once the other has stopped", child.Path)
		}
		if !taken || ctx.Err() == nil && s.seats.CompareAndSwap(child.ID, other, mine) {
			return mine, nil
		}
	}
	return nil, ctx.Err()
}

func (s *links) answers(ctx context.Context, child uint64) bool {
	_, err := grpc_health_v1.NewHealthClient(s.Conn(child)).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err == nil
}

func (s *links) child(ctx context.Context, tree *model.Tree) (*model.Object, error) {
	child, err := access.Component(ctx, tree)
	if err == nil && (child.ID == model.MasterID || tree.Parent(child).ID != s.Self) {
		err = model.Refuse(model.ErrDenied, "%s is not the parent of %s", tree.ByID(s.Self).Path, child.Path)
	}
	return child, err
}

// childStream lets a child claim only its own subtree, so that it cannot take and acknowledge others' points.
type childStream struct {
	link.Stream
	model *model.Live
	child uint64
}

func (c childStream) Recv() (*nodev1.Frame, error) {
	frame, err := c.Stream.Recv()
	if routes := frame.GetRoutes(); routes != nil {
		tree := c.model.Tree()
		child := tree.ByID(c.child)
		// A component that is too new for this node's model has no points to take.
		maps.DeleteFunc(routes.Stamps, func(id, _ uint64) bool {
			claimed := tree.ByID(id)
			return child == nil || claimed != nil && !model.Within(claimed.Path, child.Path)
		})
	}
	return frame, err
}
