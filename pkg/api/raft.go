package api

import (
	"bytes"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc/credentials"

	"penstock/pkg/identity"
	"penstock/pkg/model"
)

// RaftProtocol is the TLS application protocol by which raft shares a node's port with gRPC.
const RaftProtocol = "penstock-raft"

func (n *Node) credentials() credentials.TransportCredentials {
	config := n.Keyring.ServerTLS()
	if n.Member == nil {
		return credentials.NewTLS(config)
	}
	config.NextProtos = []string{RaftProtocol}
	return raftCredentials{credentials.NewTLS(config), n}
}

type raftCredentials struct {
	credentials.TransportCredentials
	node *Node
}

func (c raftCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	tls, _ := info.(credentials.TLSInfo)
	if err != nil || tls.State.NegotiatedProtocol != RaftProtocol {
		return conn, info, err
	}
	if len(tls.State.VerifiedChains) == 0 || !mayVote(c.node.Model.Tree(), tls.State.VerifiedChains[0][0]) {
		return nil, nil, errors.New("only the master's nodes may speak raft")
	}
	if err := conn.SetDeadline(time.Time{}); err != nil { // gRPC's, for the handshake
		return nil, nil, err
	}
	c.node.Member.Accept(conn)
	return nil, nil, credentials.ErrConnDispatched
}

// mayVote lets in a member that is too new for this node's model, which could otherwise never catch up.
func mayVote(tree *model.Tree, cert *x509.Certificate) bool {
	id := identity.Node(cert)
	member := tree.ByID(id)
	known := member != nil && member.Member > 0 && bytes.Equal(member.Node.JoinKey, cert.RawSubjectPublicKeyInfo)
	return identity.Component(cert) == model.MasterID && (known || tree.MayJoinLater(id))
}
