package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/cluster"
	"penstock/pkg/datafolder"
	"penstock/pkg/identity"
	"penstock/pkg/model"
	"penstock/pkg/model/modelcache"
	"penstock/pkg/node/founding"
	nodev1 "penstock/proto/penstock/node/v1"
)

// rejoins reports whether a node that has joined is given a new token for its own component.
// It then keeps its key and its journal, which is the way back to a restored master that does not know it.
func (n *Node) rejoins() bool {
	self := n.folder.Self
	token, err := identity.ParseJoinToken(n.Join)
	if err != nil || self.Component == model.MasterID || bytes.Equal(self.Joined, identity.Hash(token.Secret)) {
		return false
	} else if token.Component != self.Node {
		n.Log.Warn("ignoring --join, whose token is for another component than the one that this folder holds", "token", token.Component, "folder", self.Node)
	}
	return token.Component == self.Node
}

// join makes the node a component or a node of the master, and caches its slice of the model. It waits for a parent that is down.
func (n *Node) join(ctx context.Context) error {
	token, err := identity.ParseJoinToken(n.Join)
	if err == nil {
		err = n.checkKind(token.Kind)
	}
	if err != nil {
		return err
	}
	// The key is saved first, so that the token still serves if its answer is lost.
	publicKey, err := founding.Key(&n.folder.Self)
	if err == nil {
		err = n.folder.SaveSelf()
	}
	if err != nil {
		return err
	}
	addresses := n.parents()
	if len(addresses) == 0 {
		addresses = token.Addresses
	}
	req := &nodev1.JoinRequest{Component: token.Component, Secret: token.Secret, PublicKey: publicKey, Address: n.address("")}
	if req.Signature, err = identity.SignJoin(n.folder.Self.Key, req.Secret, req.Address); err != nil {
		return err
	}
	var tree *model.Tree
	var refusal error
	turn, through := -1, strings.Join(addresses, " or ")
	n.persist(ctx, "cannot join through "+through+" yet", func() error {
		turn++
		if tree, refusal = n.tryJoin(ctx, token, addresses[turn%len(addresses)], req); status.Code(refusal) == codes.Unavailable {
			return refusal
		}
		return nil
	})
	if refusal != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("cannot join through %s: %s", through, status.Convert(refusal).Message()))
	}
	self := tree.ByID(token.Component)
	cache, _, err := modelcache.Open(n.state)
	if err == nil {
		err = cache.Save(tree)
	}
	if err == nil && self.Member > 0 {
		err = cluster.Prepare(n.folder.Path(datafolder.RaftDir))
	}
	if err != nil {
		return err
	}
	n.folder.Self.Component, n.folder.Self.Node, n.folder.Self.Joined = self.ComponentID(), self.ID, identity.Hash(token.Secret)
	return n.folder.SaveSelf()
}

func (n *Node) tryJoin(ctx context.Context, token identity.JoinToken, address string, req *nodev1.JoinRequest) (*model.Tree, error) {
	// gRPC reports a failed handshake as it does a server that is down.
	var stranger atomic.Pointer[error]
	config := token.ClientTLS()
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		err := verify(state)
		stranger.Store(&err)
		return err
	}
	conn, err := dial(address, config)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	var chunks []*nodev1.Delta
	stream, err := nodev1.NewJoinServiceClient(conn).Join(ctx, req)
	for err == nil {
		var answer *nodev1.JoinResponse
		if answer, err = stream.Recv(); err == nil {
			n.folder.Self.Certificate, chunks = cmp.Or(answer.Certificate, n.folder.Self.Certificate), append(chunks, answer.Delta)
		}
	}
	if cause := stranger.Load(); cause != nil && *cause != nil {
		return nil, *cause
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return model.Patch(model.Empty(), chunks)
}
