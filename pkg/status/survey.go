package status

import (
	"context"
	"maps"
	"sync"
	"time"

	"google.golang.org/grpc"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// patience is how long a component may take to answer before it counts as out of reach.
const patience = 5 * time.Second

// Surveyor asks all components at once.
type Surveyor struct {
	conn func(component uint64) grpc.ClientConnInterface

	mu   sync.Mutex
	last map[uint64]*nodev1.InspectResponse // by component
}

// NewSurveyor reaches components through conn.
func NewSurveyor(conn func(component uint64) grpc.ClientConnInterface) *Surveyor {
	return &Surveyor{conn: conn, last: map[uint64]*nodev1.InspectResponse{}}
}

// ask calls every node that has joined and the master's leader, and gives those that succeeded.
func (s *Surveyor) ask(ctx context.Context, tree *model.Tree, call func(context.Context, uint64, nodev1.PeerServiceClient) error) map[uint64]bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	answered := map[uint64]bool{}
	for _, c := range append(tree.Nodes(), tree.ByID(model.MasterID)) {
		if c.Joined() {
			asking.Go(func() {
				err := call(ctx, c.ID, nodev1.NewPeerServiceClient(s.conn(c.ID)))
				mu.Lock()
				defer mu.Unlock()
				answered[c.ID] = err == nil
			})
		}
	}
	asking.Wait()
	return answered
}

// AwaitModel gives the components that have joined, each with whether it has put tree into effect.
func (s *Surveyor) AwaitModel(ctx context.Context, tree *model.Tree) map[uint64]bool {
	return s.ask(ctx, tree, func(ctx context.Context, _ uint64, peer nodev1.PeerServiceClient) error {
		_, err := peer.AwaitModel(ctx, &nodev1.AwaitModelRequest{Version: tree.Version()})
		return err
	})
}

// Replica gives the state of a master node's copy of the model, or nil if the node is out of reach.
func (s *Surveyor) Replica(ctx context.Context, member uint64) *nodev1.Replica {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	figures, _ := nodev1.NewPeerServiceClient(s.conn(member)).Inspect(ctx, &nodev1.InspectRequest{})
	return figures.GetReplica()
}

// Survey takes the figures of all components.
func (s *Surveyor) Survey(ctx context.Context, tree *model.Tree) *Survey {
	var fresh sync.Map
	answered := s.ask(ctx, tree, func(ctx context.Context, id uint64, peer nodev1.PeerServiceClient) error {
		figures, err := peer.Inspect(ctx, &nodev1.InspectRequest{})
		if err == nil {
			fresh.Store(id, figures)
		}
		return err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, figures := range fresh.Range {
		s.last[id.(uint64)] = figures.(*nodev1.InspectResponse)
	}
	maps.DeleteFunc(s.last, func(id uint64, _ *nodev1.InspectResponse) bool { return tree.ByID(id) == nil })
	return &Survey{tree: tree, nodes: tree.Nodes(), answered: answered, figures: maps.Clone(s.last)}
}
