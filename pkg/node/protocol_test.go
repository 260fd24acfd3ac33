package node_test

import (
	"crypto/x509"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"penstock/pkg/datafolder"
	"penstock/pkg/identity"
	"penstock/pkg/link"
	"penstock/pkg/release"
	nodev1 "penstock/proto/penstock/node/v1"
)

func TestALinkWithNoProtocolInCommonIsRefusedAndShowsInStatus(t *testing.T) {
	s := newSite(t, count)
	s.contains(s.ctl("status", line), release.Version()+", protocol 1")
	self := func(path string) datafolder.Self {
		s.stop(path)
		folder, err := datafolder.Open(s.nodes[path].Data)
		s.check(err)
		s.check(folder.Close())
		return folder.Self
	}
	child, parent := self(line), self(plant)
	s.start(plant)
	keyring, err := identity.NewKeyring(s.context.CA, child.Certificate, child.Key, func(*x509.Certificate) bool { return false })
	s.check(err)
	conn, err := grpc.NewClient("passthrough:///"+s.nodes[plant].Listen, grpc.WithTransportCredentials(credentials.NewTLS(keyring.ClientTLS(parent.Node))))
	s.check(err)
	defer conn.Close()

	later := link.Protocols{Oldest: 7, Newest: 8}
	await(s, "the status's naming the node to upgrade", true, func() bool {
		stream, err := nodev1.NewLinkServiceClient(conn).Link(metadata.NewOutgoingContext(t.Context(), later.Header()))
		s.check(err)
		_, err = stream.Recv()
		s.contains(err.Error(), line+" speaks protocol 7 to 8 and "+plant+" speaks 1: upgrade "+plant)
		return strings.Contains(s.ctl("status", line), "upgrade "+plant)
	})
}
