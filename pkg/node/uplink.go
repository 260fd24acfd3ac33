package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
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
	"penstock/pkg/model"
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

// persist repeats work until it succeeds or ctx ends. It logs a failure unless it is the same as the last.
func (n *Node) persist(ctx context.Context, complaint string, work func() error) {
	const steady = 10 * time.Second // after which a failure is a new one
	delays := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.5, MaxInterval: time.Second}
	for last := ""; ; {
		start := time.Now()
		err := work()
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(start) > steady {
			delays.Reset()
		}
		if cause := status.Convert(err).Message(); cause != last {
			n.Log.Warn(complaint, "cause", cause)
			last = cause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delays.NextBackOff()):
		}
	}
}

// parents gives the addresses of --parent.
func (o Options) parents() []string {
	return strings.FieldsFunc(o.Parent, func(r rune) bool { return r == ',' || r == ' ' })
}

// linkToParent keeps the link to the parent. Any node of the master will do, so it tries them in turn.
func (n *Node) linkToParent(ctx context.Context) error {
	turn := rand.Uint()
	n.persist(ctx, "no link to the parent; points wait in the journal", func() error {
		tree := n.model.Tree()
		parent, addresses := tree.Parent(tree.ByID(n.id)), n.parents()
		if len(addresses) == 0 {
			addresses = tree.Addresses(parent)
		}
		turn++
		return n.linkTo(ctx, parent, addresses[turn%uint(len(addresses))], parent.ID == model.MasterID && len(addresses) > 1)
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
	stream, err := nodev1.NewLinkServiceClient(conn).Link(metadata.AppendToOutgoingContext(ctx, api.EpochHeader, fmt.Sprint(n.ingest.Journal.Epoch())))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if header, _ := stream.Header(); header == nil {
		_, err = stream.Recv()
	} else {
		n.Log.Info("linked", "parent", parent.Path, "address", address)
		n.local.SetRefusal("")
		err = n.links.ServeParent(ctx, stream)
	}
	if code := status.Code(err); code == codes.AlreadyExists || code == codes.Unauthenticated || code == codes.PermissionDenied {
		n.local.SetRefusal(parent.Path + " refuses the link: " + status.Convert(err).Message())
	}
	return err
}
