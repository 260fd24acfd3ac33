package status

import (
	"context"
	"maps"
	"slices"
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
	lost func(component uint64) time.Time

	mu   sync.Mutex
	last map[uint64]*nodev1.InspectResponse // by component
}

// NewSurveyor reaches components through conn. Lost gives when the route to one went, or the zero time.
func NewSurveyor(conn func(component uint64) grpc.ClientConnInterface, lost func(component uint64) time.Time) *Surveyor {
	return &Surveyor{conn: conn, lost: lost, last: map[uint64]*nodev1.InspectResponse{}}
}

// everyone lists the nodes that have joined, and the master's leader.
func everyone(tree *model.Tree) (nodes []uint64) {
	for _, c := range append(tree.Nodes(), tree.ByID(model.MasterID)) {
		if c.Joined() {
			nodes = append(nodes, c.ID)
		}
	}
	return nodes
}

// ask calls nodes, and says of each whether it succeeded.
func (s *Surveyor) ask(ctx context.Context, nodes []uint64, call func(context.Context, uint64, nodev1.PeerServiceClient) error) map[uint64]bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	answered := map[uint64]bool{}
	for _, id := range nodes {
		asking.Go(func() {
			err := call(ctx, id, nodev1.NewPeerServiceClient(s.conn(id)))
			mu.Lock()
			defer mu.Unlock()
			answered[id] = err == nil
		})
	}
	asking.Wait()
	return answered
}

// AwaitModel gives the components that have joined, each with whether it has put tree into effect.
func (s *Surveyor) AwaitModel(ctx context.Context, tree *model.Tree) map[uint64]bool {
	return s.ask(ctx, everyone(tree), func(ctx context.Context, _ uint64, peer nodev1.PeerServiceClient) error {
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
	return s.extend(ctx, tree, map[uint64]bool{}, everyone(tree))
}

// SurveyFor asks only the nodes that bear on one object, so the survey serves for the status of no other.
// Their answers may point to more.
func (s *Surveyor) SurveyFor(ctx context.Context, tree *model.Tree, o *model.Object) *Survey {
	answered := map[uint64]bool{}
	for next := []uint64(nil); ; {
		survey := s.extend(ctx, tree, answered, next)
		needed := survey.bearingOn(o)
		next = slices.DeleteFunc(everyone(tree), func(id uint64) bool {
			_, asked := answered[id]
			return asked || !needed[id]
		})
		if len(next) == 0 {
			return survey
		}
	}
}

// extend asks further nodes, and adds them to answered.
func (s *Surveyor) extend(ctx context.Context, tree *model.Tree, answered map[uint64]bool, nodes []uint64) *Survey {
	var fresh sync.Map
	maps.Copy(answered, s.ask(ctx, nodes, func(ctx context.Context, id uint64, peer nodev1.PeerServiceClient) error {
		figures, err := peer.Inspect(ctx, &nodev1.InspectRequest{})
		if err == nil {
			fresh.Store(id, figures)
		}
		return err
	}))
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, figures := range fresh.Range {
		s.last[id.(uint64)] = figures.(*nodev1.InspectResponse)
	}
	maps.DeleteFunc(s.last, func(id uint64, _ *nodev1.InspectResponse) bool { return tree.ByID(id) == nil })
	return newSurvey(tree, answered, maps.Clone(s.last), s.lost)
}
