package client

import (
	"context"
	"slices"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	penstockv1 "penstock/proto/penstock/v1"
)

// open starts a call, at a node where the session means what it did before.
//
// An item's owner keeps the sessions, and each node of the master keeps its own. On another, the stream
// would repeat what was not answered, and overtake the points that wait in the first one's journal.
func (s *Stream) open(ctx context.Context) (penstockv1.PointService_PushStreamClient, error) {
	call, err := penstockv1.NewPointServiceClient(s.conn).PushStream(ctx)
	conn, roams := s.conn.(*connection)
	if err != nil || !roams {
		return call, err
	}
	node, ok := peer.FromContext(call.Context())
	if !ok {
		return call, nil // it has ended, and Recv gives the cause
	}
	if here := node.Addr.String(); here != s.home {
		if s.home != "" && conn.several.Load() {
			if bound, err := s.bound(ctx); err != nil {
				return nil, err
			} else if bound {
				return s.openAtHome(ctx, conn) // the unused call ends with ctx
			}
		}
		s.home = here
	}
	return call, nil
}

// bound reports whether the master itself may own any of the items so far.
func (s *Stream) bound(ctx context.Context) (bool, error) {
	s.mu.Lock()
	untabled, names := s.untabled, slices.Clone(s.names)
	for _, req := range s.pending {
		names = append(names, req.message.GetColumns().GetNames()...)
	}
	s.mu.Unlock()
	if untabled {
		return true, nil
	}
	for _, part := range s.tableRequests(names) {
		answer, err := penstockv1.NewStatusServiceClient(s.conn).Locate(ctx, &penstockv1.LocateRequest{Under: part.Under, Names: part.Columns.Names})
		if err != nil || answer.AnyHere {
			return true, err
		}
	}
	return false, nil
}

func (s *Stream) openAtHome(ctx context.Context, conn *connection) (penstockv1.PointService_PushStreamClient, error) {
	home, err := conn.to(s.home)
	if err != nil {
		return nil, err
	}
	call, err := penstockv1.NewPointServiceClient(home).PushStream(ctx)
	if err != nil {
		return nil, status.Errorf(status.Code(err), "the master's node at %s holds this push's session and cannot be reached; "+
			"going on at another could repeat and reorder points of the master's own items", s.home)
	}
	return call, nil
}
