package node

import (
	"net"

	"google.golang.org/grpc"
)

// Servers gives the server of the node's port, and that of its office if it leads.
func (n *Node) Servers() (port, office *grpc.Server) {
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.office != nil {
		office = n.office.server
	}
	return n.server, office
}

// FeignPublicHTTP makes the HTTP listener, which is on loopback, seem to be on every interface.
func (n *Node) FeignPublicHTTP() { n.http = publicListener{n.http} }

type publicListener struct{ net.Listener }

func (l publicListener) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4zero, Port: l.Listener.Addr().(*net.TCPAddr).Port}
}
