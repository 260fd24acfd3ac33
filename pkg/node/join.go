package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/identity"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// join makes the node a component, and gives its slice of the model. It waits for a parent that is down.
func (n *Node) join(ctx context.Context) (*model.Tree, error) {
	token, err := identity.ParseJoinToken(n.Join)
	if err == nil {
		err = n.checkKind(token.Kind)
	}
	if err != nil {
		return nil, err
	}
	// The key is saved first, so that the token still serves if its answer is lost.
	publicKey, err := newKey(&n.folder.Self)
	if err == nil {
		err = n.folder.SaveSelf()
	}
	if err != nil {
		return nil, err
	}
	address := cmp.Or(n.Parent, token.Address)
	req := &nodev1.JoinRequest{Component: token.Component, Secret: token.Secret, PublicKey: publicKey, Address: n.address("")}
	var tree *model.Tree
	var refusal error
	n.persist(ctx, "cannot join through "+address+" yet", func() error {
		if tree, refusal = n.tryJoin(ctx, token, address, req); status.Code(refusal) == codes.Unavailable {
			return refusal
		}
		return nil
	})
	if refusal != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cannot join through %s: %s", address, status.Convert(refusal).Message()))
	}
	if err := n.cache.Save(tree); err != nil {
		return nil, err
	}
	n.folder.Self.Component = token.Component
	return tree, n.folder.SaveSelf()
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
