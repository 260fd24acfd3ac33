// Package api is a node's gRPC server: the public API, and what nodes ask of each other.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/reflection"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/archive/mirror"
	"penstock/pkg/aside"
	"penstock/pkg/client"
	"penstock/pkg/cluster"
	"penstock/pkg/identity"
	"penstock/pkg/identity/access"
	"penstock/pkg/ingest"
	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/link"
	"penstock/pkg/master"
	"penstock/pkg/master/attachment"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/status"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

// PingDelay is the silence after which either end of a link pings the other, and then how long it waits for the answer.
const PingDelay = 10 * time.Second

// Node is what the server works on.
type Node struct {
	*push.Router
	// Applied has a version once all of the node has it in effect, even one that changed nothing here.
	Applied  *model.Live
	Links    *link.Router
	Shelf    aside.Shelf
	Local    *status.Local
	Surveyor *status.Surveyor
	// Master is set on the server that the master's leader runs for its term. All others pass its calls on.
	Master *master.Master
	// Member, Attachments and Copies are set on a node of the master.
	Member      Member
	Attachments *attachment.Replica
	Copies      *mirror.Copies
	Keyring     *identity.Keyring
	// Now is the time of a point that has none, and that by which tokens expire.
	Now func() time.Time
	Log *slog.Logger
}

// Member is what a node of the master does for the others.
type Member interface {
	// Office gives the router that they link to, and the context of its term; or nil if this node does not lead.
	Office() (*link.Router, context.Context)
	// Accept takes over a connection for raft.
	Accept(net.Conn)
}

// NewServer makes the server for a node's port and its tunnels alike. It admits only known callers, and each handler checks their rights.
func NewServer(n *Node) *grpc.Server {
	window := int32(client.Window)
	if n.Model.Tree().ByID(n.Self).Kind == kind.ConnectorKind { // whose callers are near, and whose memory is small
		window /= 2
	}
	server := grpc.NewServer(
		grpc.Creds(n.credentials()),
		grpc.MaxRecvMsgSize(client.MaxRequestSize), grpc.ForceServerCodecV2(wire.NewCodec()),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window), experimental.BufferPool(mem.DefaultBufferPool()),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: PingDelay, Timeout: PingDelay}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: PingDelay / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(n.guardCall), grpc.StreamInterceptor(n.guardStream),
	)
	pb.RegisterPointServiceServer(server, &points{Node: n})
	pb.RegisterSessionServiceServer(server, &sessions{Node: n})
	pb.RegisterStatusServiceServer(server, &statuses{Node: n})
	pb.RegisterCheckServiceServer(server, &checks{Node: n})
	pb.RegisterOpcUaServiceServer(server, &opcUaInputs{Node: n})
	pb.RegisterPublisherServiceServer(server, &publishers{Node: n})
	pb.RegisterConsoleServiceServer(server, &consoles{Node: n})
	pb.RegisterTopicServiceServer(server, &topics{Node: n})
	nodev1.RegisterPublishServiceServer(server, &topics{Node: n})
	nodev1.RegisterSourceServiceServer(server, &sources{Node: n})
	nodev1.RegisterPeerServiceServer(server, &peers{Node: n})
	n.registerHistory(server)
	if n.Master != nil {
		pb.RegisterModelServiceServer(server, &models{Node: n, ModelServiceServer: n.Master})
		pb.RegisterClusterServiceServer(server, n.Master)
		pb.RegisterAttachmentServiceServer(server, &attachment.Service{Cluster: n.Master.Cluster, Replica: n.Master.Attachments})
		nodev1.RegisterJoinServiceServer(server, n.Master)
		nodev1.RegisterMasterServiceServer(server, n.Master)
	} else {
		server.RegisterService(n.relayed(pb.ModelService_ServiceDesc, "List"), &models{Node: n})
		server.RegisterService(n.relayed(pb.ClusterService_ServiceDesc), nil)
		server.RegisterService(n.relayed(pb.AttachmentService_ServiceDesc), nil)
		nodev1.RegisterJoinServiceServer(server, &joins{Node: n})
		nodev1.RegisterLinkServiceServer(server, &links{Node: n})
	}
	if n.Attachments != nil {
		nodev1.RegisterContentServiceServer(server, n.Attachments)
	}
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	return server
}

// addRoutes lists what programs call over HTTP.
func (n *Node) addRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /readyz", n.serveReadiness)
	mux.Handle("GET /metrics", n.withLogin(n.serveMetrics))
	mux.Handle("POST /api", n.actions())
	mux.Handle("GET /api/status", n.withLogin(n.serveStatus))
	mux.Handle("POST /api/push", n.pushHandler())
}

// translate gives an error its gRPC code. Unavailable means that a later try may succeed.
func translate(err error) error {
	if _, coded := grpcstatus.FromError(err); coded {
		return err
	}
	for _, class := range []struct {
		code   codes.Code
		causes []error
	}{
		{codes.Unavailable, []error{
			journal.ErrFull, journal.ErrBroken, syscall.ENOSPC, ingest.ErrStopped, ingest.ErrNotOwner, cluster.ErrClosed, cluster.ErrNotLeader, cluster.ErrUncertain,
			attachment.ErrOutOfReach,
		}},
		{codes.Unauthenticated, []error{access.ErrUnknown}},
		{codes.PermissionDenied, []error{model.ErrDenied}},
		{codes.InvalidArgument, []error{model.ErrInvalid}},
		{codes.Aborted, []error{model.ErrConflict}},
		{codes.NotFound, []error{model.ErrNotFound}},
		{codes.AlreadyExists, []error{model.ErrExists}},
	} {
		for _, cause := range class.causes {
			if errors.Is(err, cause) {
				return grpcstatus.Error(class.code, err.Error())
			}
		}
	}
	return grpcstatus.FromContextError(err).Err()
}
