package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"penstock/pkg/api"
	"penstock/pkg/client"
	"penstock/pkg/link"
	"penstock/pkg/model"
	"penstock/pkg/program"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
)

// leaderPatience is how long a child stays with a node of the master that has no leader, or does not answer.
const leaderPatience = 5 * time.Second

func dialOptions(config *tls.Config) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithStaticStreamWindowSize(client.Window), grpc.WithStaticConnWindowSize(client.Window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(client.MaxRequestSize)),
	}
}

// dial serves one try, so gRPC's own backoff never delays the next.
func dial(address string, config *tls.Config) (*grpc.ClientConn, error) {
	pings := grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: api.PingDelay, Timeout: api.PingDelay})
	return grpc.NewClient("passthrough:///"+address, append(dialOptions(config), pings)...)
}

// persist repeats work until it succeeds or ctx ends. It logs a failure unless it is one of the last few,
// since work may try several addresses in turn.
func (n *Node) persist(ctx context.Context, complaint string, work func() error) {
	const steady = 10 * time.Second // after which a failure is a new one
	const remembered = 8
	delays := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.5, MaxInterval: time.Second}
	for logged := []string(nil); ; {
		start := time.Now()
		err := work()
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(start) > steady {
			delays.Reset()
			logged = logged[:min(len(logged), 1)]
		}
		if cause := status.Convert(err).Message(); !slices.Contains(logged, cause) {
			n.Log.Warn(complaint, "cause", cause)
			logged = slices.Insert(logged[:min(len(logged), remembered-1)], 0, cause)
		}
		if !wake.After(ctx, delays.NextBackOff()) {
			return
		}
	}
}

// parents gives the addresses of --parent.
func (o Options) parents() []string {
	return strings.FieldsFunc(o.Parent, func(r rune) bool { return r == ',' || r == ' ' })
}

// electionTime is how long the master may be away for an election.
func (n *Node) electionTime() time.Duration {
	if len(n.model.Tree().Members()) < 3 {
		return 0
	}
	return 8 * time.Second
}

// newWire keeps a link's policy current until ctx ends.
func (n *Node) newWire(ctx context.Context, stream link.Stream) *link.Wire {
	tree := n.model.Tree()
	wire := link.NewWire(stream, link.PolicyOf(tree, n.id))
	go func() {
		for err := error(nil); err == nil; tree, err = n.model.Await(ctx, tree.Version()+1) {
			wire.SetPolicy(link.PolicyOf(tree, n.id))
		}
	}()
	return wire
}

// linkToParent keeps the link to the parent. Any node of the master will do, so it tries them in turn.
func (n *Node) linkToParent(ctx context.Context) error {
	n.calls.Expect(link.Expected{Component: model.MasterID, Grace: n.electionTime, Absence: model.MasterPath +
		" cannot be reached from this node, which goes on with its copy of the model; that cannot be edited until the master is back"})
	turn := rand.Uint()
	n.persist(ctx, "no link to the parent; points wait in the journal", func() error {
		tree := n.model.Tree()
		parent, addresses := tree.Parent(tree.ByID(n.id)), n.parents()
		if len(addresses) == 0 {
			addresses = tree.Addresses(parent)
		}
		turn++
		err := n.linkTo(ctx, parent, addresses[turn%uint(len(addresses))], parent.ID == model.MasterID && len(addresses) > 1)
		if err != nil {
			n.local.SetUnlinked(program.Describe(err))
		}
		return err
	})
	return nil
}

// linkTo runs one link upward. If there are others to try, it gives up on one that does not lead to the master's leader.
func (n *Node) linkTo(ctx context.Context, parent *model.Object, address string, others bool) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if others {
		go func() { stop(n.links.AwaitAbsence(ctx, model.MasterID, leaderPatience)) }()
	}
	conn, err := dial(address, n.keyring.ClientTLS(parent.ID))
	if err != nil {
		return err
	}
	defer conn.Close()
	greeting := metadata.Join(link.Spoken().Header(), metadata.Pairs(api.EpochHeader, fmt.Sprint(n.ingest.Journal.Epoch())))
	stream, err := nodev1.NewLinkServiceClient(conn).Link(metadata.NewOutgoingContext(ctx, greeting))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if header, _ := stream.Header(); header == nil {
		_, err = stream.Recv()
	} else if protocol, refusal := link.Spoken().Agree(header, n.name(n.id), n.name(parent.ID)); refusal != nil {
		err = status.Error(codes.FailedPrecondition, refusal.Error())
	} else {
		n.Log.Info("linked", "parent", parent.Path, "address", address, "protocol", protocol)
		n.local.SetRefusal("")
		n.local.SetUnlinked("")
		err = n.links.ServeParent(ctx, n.newWire(ctx, stream))
	}
	if code := status.Code(err); code == codes.AlreadyExists || code == codes.Unauthenticated || code == codes.PermissionDenied || code == codes.FailedPrecondition {
		n.local.SetRefusal(parent.Path + " refuses the link: " + status.Convert(err).Message())
	}
	return err
}
