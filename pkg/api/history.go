package api

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/archive"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

// registerHistory adds the services of archives.
func (n *Node) registerHistory(server *grpc.Server) {
	pb.RegisterHistoryServiceServer(server, &histories{Node: n})
	nodev1.RegisterCatalogServiceServer(server, &catalogs{Node: n})
	if n.Copies != nil {
		nodev1.RegisterMirrorServiceServer(server, &mirrors{Node: n})
	}
}

type histories struct {
	pb.UnimplementedHistoryServiceServer
	*Node
}

func (s *histories) Raw(ctx context.Context, req *pb.RawRequest) (resp *pb.RawResponse, err error) {
	named, err := archive.Named(s.Model.Tree(), req)
	if err != nil {
		return nil, err
	}
	asRows := !req.Columns
	req.Columns = true // between nodes
	err = s.route(ctx, req.Span, named,
		func(a *archive.Archive) (err error) { resp, err = a.Raw(ctx, req); return err },
		func(host pb.HistoryServiceClient) (err error) {
			resp, err = host.Raw(access.OnBehalf(ctx), req)
			return err
		})
	if err != nil || !asRows {
		return resp, err
	}
	points, err := wire.FromPage(resp.Columns)
	resp.Columns, resp.Points = nil, make([]*pb.Point, 0, points.Len())
	for p := range points.All() {
		resp.Points = append(resp.Points, wire.ToPoint("", p))
	}
	return resp, err
}

func (s *histories) Aggregate(ctx context.Context, req *pb.AggregateRequest) (resp *pb.AggregateResponse, err error) {
	err = s.route(ctx, req.Span, req.Span.GetArchive(),
		func(a *archive.Archive) (err error) { resp, err = a.Aggregate(ctx, req); return err },
		func(host pb.HistoryServiceClient) (err error) {
			resp, err = host.Aggregate(access.OnBehalf(ctx), req)
			return err
		})
	return resp, err
}

// route completes a span that the caller may view, and has it answered here or by the archive's host.
func (s *histories) route(ctx context.Context, span *pb.Span, named string, here func(*archive.Archive) error, there func(pb.HistoryServiceClient) error) error {
	tree := s.Model.Tree()
	if span.GetPath() == "" {
		return model.Invalid("the span names no item")
	}
	path, err := model.Resolve(tree.ByID(s.Self).Path, span.Path)
	if err != nil {
		return err
	}
	path, caller, err := viewed(ctx, tree, path)
	if err != nil {
		return err
	} else if caller.Relayed && named == "" {
		return model.Invalid("a node must name the archive")
	}
	return archive.Route(access.OnBehalf(ctx), s.Router, path, named, func(host uint64, store string) error {
		if span.Path, span.Archive = path, store; host != s.Local.Self {
			return there(pb.NewHistoryServiceClient(s.Conn(host)))
		}
		err := model.Refuse(archive.ErrClosed, "the archive %s is not running yet: `ctl status` says why", store)
		if o, _ := archive.Find(tree, store); o != nil {
			if a, ok := s.Local.Troupe.All()[o.ID].(*archive.Archive); ok {
				err = here(a)
			}
		}
		if errors.Is(err, archive.ErrClosed) {
			return grpcstatus.Error(codes.Unavailable, err.Error())
		}
		return err
	})
}

type catalogs struct {
	nodev1.UnimplementedCatalogServiceServer
	*Node
}

// Locate also answers the host of any archive, which may be sent the points of any item.
func (s *catalogs) Locate(ctx context.Context, req *nodev1.LocateRequest) (*nodev1.LocateResponse, error) {
	tree := s.Model.Tree()
	_, caller, err := viewed(ctx, tree, req.Path)
	hostsArchive := caller.Component != nil && slices.ContainsFunc(tree.Actors(), func(o *model.Object) bool {
		return o.Kind == kind.ArchiveKind && tree.Owner(o.Path).ID == caller.Component.ComponentID()
	})
	if err != nil && !hostsArchive {
		return nil, err
	}
	return archive.Describe(tree, req), nil
}

// mirrors lets the master's other nodes at this one's copies.
type mirrors struct {
	nodev1.UnimplementedMirrorServiceServer
	*Node
}

func forMember[Request, Response any](ctx context.Context, n *Node, method func(context.Context, *Request, ...grpc.CallOption) (*Response, error), req *Request) (*Response, error) {
	if _, err := access.Member(ctx, n.Model.Tree()); err != nil {
		return nil, err
	}
	return method(ctx, req)
}

func (s *mirrors) Promise(ctx context.Context, req *nodev1.Ballot) (*nodev1.PromiseResponse, error) {
	return forMember(ctx, s.Node, s.Copies.Promise, req)
}

func (s *mirrors) Stock(ctx context.Context, req *nodev1.StockRequest) (*nodev1.StockResponse, error) {
	return forMember(ctx, s.Node, s.Copies.Stock, req)
}

func (s *mirrors) ReadPiece(ctx context.Context, req *nodev1.FilePiece) (*nodev1.FilePiece, error) {
	return forMember(ctx, s.Node, s.Copies.ReadPiece, req)
}

func (s *mirrors) WritePiece(ctx context.Context, req *nodev1.FilePiece) (*nodev1.WritePieceResponse, error) {
	return forMember(ctx, s.Node, s.Copies.WritePiece, req)
}

func (s *mirrors) Adopt(ctx context.Context, req *nodev1.AdoptRequest) (*nodev1.AdoptResponse, error) {
	return forMember(ctx, s.Node, s.Copies.Adopt, req)
}
