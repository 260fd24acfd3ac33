package client

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	penstockv1 "penstock/proto/penstock/v1"
)

// homePatience is how long a stream waits for a node of the master to restart, at most.
const homePatience = 5 * time.Second

// open starts a call: while patient, only at a node where the session means what it did before.
//
// An item's owner keeps the sessions, and each node of the master keeps its own. On another, the stream
// repeats what was stored but not answered, and overtakes the points that wait in the first one's journal.
func (s *Stream) open(ctx context.Context, patient bool) (penstockv1.PointService_PushStreamClient, error) {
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
				// The call that is not used ends with ctx.
				if atHome, err := s.openAtHome(ctx, conn); err == nil || patient {
					return atHome, err
				}
				s.leaveHome()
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
		return nil, status.Errorf(status.Code(err), "the master's node at %s holds this push's session and cannot be reached", s.home)
	}
	return call, nil
}

// leaveHome counts the points that a lost node may have stored without answering.
func (s *Stream) leaveHome() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, req := range s.pending[:max(s.written, s.accepted)-s.accepted] {
		s.doubtful += req.points()
	}
	s.written = 0
}

// Doubtful is how many points may be stored twice: those that had no answer when a node of the
// master was lost, and went to another. It stays 0 unless the master itself owns some of the items.
func (s *Stream) Doubtful() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.doubtful
}
