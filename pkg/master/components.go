package master

import (
	"context"
	"encoding/json"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/identity"
	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Join implements JoinService. The same key may join again, in case the answer was lost.
func (m *Master) Join(req *nodev1.JoinRequest, stream grpc.ServerStreamingServer[nodev1.JoinResponse]) error {
	if !identity.VerifyJoin(req.PublicKey, req.Secret, req.Address, req.Signature) {
		return model.Refuse(model.ErrDenied, "the request to join is not signed by the key that it names")
	}
	// Issued first, so that an unusable key does not spend the token.
	tree, component, author := m.Cluster.Tree(), req.Component, &nodev1.Author{}
	if node := tree.ByID(req.Component); node != nil {
		component, author.Node = node.ComponentID(), node.Path
	}
	certificate, err := authority(tree).Issue(req.Component, component, req.PublicKey, req.Address, m.Now())
	if err != nil {
		return model.Invalid("%w", err)
	}
	join := &nodev1.Join{Component: req.Component, TokenHash: identity.Hash(req.Secret), Key: req.PublicKey, Address: req.Address}
	if _, err := m.propose(stream.Context(), &nodev1.Command{Time: timestamppb.New(m.Now()), Author: author, Body: &nodev1.Command_Join{Join: join}}); err != nil {
		return err
	}
	for _, chunk := range m.delta(m.Cluster.Tree(), req.Component, 0) {
		if err := stream.Send(&nodev1.JoinResponse{Certificate: certificate, Delta: chunk}); err != nil {
			return err
		}
		certificate = ""
	}
	return nil
}

// Announce implements MasterService.
func (m *Master) Announce(ctx context.Context, req *nodev1.AnnounceRequest) (*nodev1.AnnounceResponse, error) {
	tree := m.Cluster.Tree()
	c, err := access.Component(ctx, tree)
	if err != nil {
		return nil, err
	}
	if req.Address == c.Node.Address && !identity.RenewalDue(time.Unix(req.Expires, 0), m.Now()) {
		return &nodev1.AnnounceResponse{Version: tree.Version()}, nil
	}
	certificate, err := authority(tree).Issue(c.ID, c.ComponentID(), c.Node.JoinKey, req.Address, m.Now())
	if err != nil {
		return nil, err
	}
	result, err := m.propose(ctx, &nodev1.Command{Body: &nodev1.Command_Announce{Announce: &nodev1.Announce{Component: c.ID, Address: req.Address}}})
	return &nodev1.AnnounceResponse{Certificate: certificate, Version: result.Version}, err
}

// Register implements MasterService.
func (m *Master) Register(ctx context.Context, req *nodev1.RegisterRequest) (*nodev1.RegisterResponse, error) {
	c, err := access.Component(ctx, m.Cluster.Tree())
	if err != nil {
		return nil, err
	}
	if req.Listed > c.Node.NextItem { // taking these would pass over the items that it has lost
		return nil, status.Error(codes.Unavailable, "the master was restored, and this node has yet to follow it")
	}
	register := &nodev1.RegisterItems{Component: c.ID, Items: req.Items, Units: req.Units}
	result, err := m.propose(ctx, &nodev1.Command{Body: &nodev1.Command_RegisterItems{RegisterItems: register}})
	if len(result.Skipped) > 0 {
		m.Log.Warn("new items stay out of the model, since other objects have their paths or ids; their points are still delivered",
			"component", c.Path, "count", len(result.Skipped), "first", result.Skipped[0].Path)
	}
	return &nodev1.RegisterResponse{Version: result.Version}, err
}

// WatchModel implements MasterService.
func (m *Master) WatchModel(req *nodev1.WatchModelRequest, stream grpc.ServerStreamingServer[nodev1.Delta]) error {
	ctx := stream.Context()
	since, err := m.common(ctx, req)
	if err != nil {
		return err
	}
	for {
		changed, tree := m.Cluster.Changed(), m.Cluster.Tree()
		c, err := access.Component(ctx, tree)
		if err != nil {
			return err
		}
		for _, chunk := range m.delta(tree, c.ID, since) {
			if err := stream.Send(chunk); err != nil {
				return err
			}
			since = chunk.Version
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}

// common gives the version of a component's model, or 0 if the master has lost that one.
// A component takes only later versions than its own, so the master then goes past it.
func (m *Master) common(ctx context.Context, req *nodev1.WatchModelRequest) (since uint64, err error) {
	tree := m.Cluster.Tree()
	if _, err := access.Component(ctx, tree); err != nil {
		return 0, err
	} else if req.Era == tree.Era() && req.Since <= tree.Version() {
		return req.Since, nil
	}
	_, err = m.propose(ctx, &nodev1.Command{Body: &nodev1.Command_Advance{Advance: &nodev1.Advance{Past: req.Since}}})
	return 0, err
}

// delta works for one node at a time. A change wakes them all, and raft's heartbeats
// would queue behind so many busy goroutines for long enough to cause an election.
func (m *Master) delta(tree *model.Tree, component, since uint64) []*nodev1.Delta {
	m.slicing.Lock()
	defer m.slicing.Unlock()
	return tree.Delta(component, since)
}

// SetCustom implements MasterService.
func (m *Master) SetCustom(ctx context.Context, req *nodev1.SetCustomRequest) (*nodev1.SetCustomResponse, error) {
	c, err := access.Component(ctx, m.Cluster.Tree())
	if err != nil {
		return nil, err
	} else if !model.Within(req.Path, c.Path) && c.Member == 0 { // the model refuses a path with ".."
		return nil, model.Refuse(model.ErrDenied, "a script on %s may change only objects at or below it, and not %s", c.Path, req.Path)
	}
	var patch map[string]json.RawMessage
	if err := json.Unmarshal([]byte(req.Patch), &patch); err != nil || len(patch) != 1 || patch["custom"] == nil {
		return nil, model.Refuse(model.ErrDenied, "a script may change only custom properties")
	}
	change := &nodev1.Change{Edits: []*api.Edit{{Operation: api.Operation_OPERATION_SET, Path: req.Path, Properties: req.Patch}}}
	result, err := m.propose(ctx, &nodev1.Command{Body: &nodev1.Command_Change{Change: change}})
	return &nodev1.SetCustomResponse{Version: result.Version}, err
}
