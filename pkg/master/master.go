// Package master serves the calls that change the model, which only the master's leader takes.
package master

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/archive/mirror"
	"penstock/pkg/cluster"
	"penstock/pkg/identity"
	"penstock/pkg/identity/access"
	"penstock/pkg/master/attachment"
	"penstock/pkg/model"
	"penstock/pkg/status"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// joinPeriod is how long an unused join token is valid, unless its maker says.
const joinPeriod = 7 * 24 * time.Hour

// Master serves one term of the leader: ModelService but for List, and ClusterService, JoinService and MasterService.
type Master struct {
	api.UnimplementedClusterServiceServer
	api.UnimplementedModelServiceServer
	nodev1.UnimplementedJoinServiceServer
	nodev1.UnimplementedMasterServiceServer

	Cluster     *cluster.Cluster
	Attachments *attachment.Replica
	Copies      *mirror.Copies
	Surveyor    *status.Surveyor
	// HandOverTo stops the master's objects and makes a member the leader, without waiting.
	HandOverTo func(member uint64)
	Now        func() time.Time
	Log        *slog.Logger

	slicing sync.Mutex
}

// CreateJoinToken implements ModelService. A node receives secrets and sees its neighbours, so a limited admin may not make one.
func (m *Master) CreateJoinToken(ctx context.Context, req *api.CreateJoinTokenRequest) (*api.TokenResponse, error) {
	tree := m.Cluster.Tree()
	path, err := model.Clean(req.Path)
	if err != nil {
		return nil, err
	}
	caller, err := access.Check(ctx, tree, access.Edit, path)
	err = cmp.Or(err, m.checkExpiry(req.Expires))
	c := tree.Get(path)
	switch {
	case err != nil:
		return nil, err
	case !model.Unlimited(caller.User.Under):
		return nil, model.Refuse(model.ErrDenied, "user %s is limited to %s, and a node sees more than that: ask an admin with no --under", caller.User.Name, caller.User.Under)
	case c == nil:
		return nil, tree.Missing(path)
	case !c.Kind.IsComponent():
		return nil, model.Invalid("the kind of %s is %s: only a LocalCore or a Connector runs as a node", path, c.Kind)
	case c.ID == model.MasterID && req.Replace:
		return nil, model.Invalid("to replace a node of the master, add one with `ctl token`, and take the old one out with `ctl cluster remove`")
	}
	parent := cmp.Or(tree.Parent(c), c)
	token := identity.JoinToken{
		Kind: string(c.Kind), Parent: parent.ID,
		CA: identity.Fingerprint(authority(tree).Cert), Secret: rand.Text(), Revoked: tree.RevokedKeys(parent),
	}
	expires := cmp.Or(req.Expires, timestamppb.New(m.Now().Add(joinPeriod)))
	issue := &nodev1.IssueJoin{Component: c.ID, TokenHash: identity.Hash(token.Secret), Expires: expires, Revoke: req.Replace}
	var notes []string
	if req.Replace && c.Joined() {
		issue.Vanished, notes = m.Surveyor.Survey(ctx, tree).WriteOff(c)
	}
	result, err := m.propose(ctx, &nodev1.Command{Time: timestamppb.New(m.Now()), Body: &nodev1.Command_IssueJoin{IssueJoin: issue}})
	if err != nil {
		return nil, err
	}
	// The parent may have joined only while the change waited its turn.
	token.Addresses = m.Cluster.Tree().Addresses(cmp.Or(m.Cluster.Tree().ByID(parent.ID), parent))
	if token.Component = result.Node; req.Replace {
		m.Log.Warn("revoked a node, for another to replace it", "component", c.Path, "backlog", notes)
		m.Surveyor.AwaitModel(ctx, m.Cluster.Tree())
	}
	return &api.TokenResponse{Token: token.Encode(), Notes: notes}, nil
}

// propose makes a change in the name of ctx's caller, unless the command names its author.
func (m *Master) propose(ctx context.Context, command *nodev1.Command) (model.Result, error) {
	if caller, err := access.Identify(ctx, m.Cluster.Tree()); err == nil && command.Author == nil {
		command.Author = caller.Author()
	}
	return m.Cluster.Propose(ctx, command)
}

func authority(tree *model.Tree) identity.Authority {
	return identity.Authority{Cert: string(tree.Authority().Certificate), Key: string(tree.Authority().Key)}
}
