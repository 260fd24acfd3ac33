// Package wiretest is a fake node for testing clients. It keeps pushed points
// in memory, and fails on demand.
package wiretest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// Stored is a point that a Node took. Its Item is 0.
type Stored struct {
	Path string
	vqt.Point
}

// Node serves PointService. Set its fields before Start.
type Node struct {
	penstockv1.UnimplementedPointServiceServer
	// Before and After are called around storing each request that has points,
	// with the number of such requests so far. An error ends the call: a
	// refusal from Before, and a lost answer from After.
	Before, After func(n int) error
	// Tailed is what a tail gives once it is in place.
	Tailed []*penstockv1.TailResponse

	mu       sync.Mutex
	requests int
	stored   []Stored
	sessions map[string]uint64
}

// Start serves on loopback until the test ends. The functions add other services.
func (n *Node) Start(t testing.TB, register ...func(*grpc.Server)) client.Context {
	t.Helper()
	const token = "secret"
	authenticate := func(ctx context.Context) error {
		if !slices.Contains(metadata.ValueFromIncomingContext(ctx, "authorization"), "Bearer "+token) {
			return status.Error(codes.Unauthenticated, "the token is not valid")
		}
		return nil
	}
	certificate := selfSigned(t)
	server := grpc.NewServer(
		grpc.Creds(credentials.NewServerTLSFromCert(&certificate)),
		grpc.MaxRecvMsgSize(client.MaxRequestSize),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := authenticate(ctx); err != nil {
				return nil, err
			}
			return handle(ctx, req)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := authenticate(stream.Context()); err != nil {
				return err
			}
			return handle(service, stream)
		}),
	)
	n.sessions = map[string]uint64{}
	penstockv1.RegisterPointServiceServer(server, n)
	for _, f := range register {
		f(server)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
	return client.Context{Server: listener.Addr().String(), CA: string(ca), Token: token}
}

func selfSigned(t testing.TB) tls.Certificate {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{client.ServerName}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

// Stored gives the points so far, in order.
func (n *Node) Stored() []Stored {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.stored)
}

func (n *Node) take(req *penstockv1.PushRequest, names *wire.Names) (points uint64, err error) {
	var batch vqt.Batch
	if err := wire.Decode(req, time.Now().UnixNano(), &batch, names); err != nil {
		return 0, status.Error(codes.InvalidArgument, err.Error())
	}
	if batch.Len() == 0 {
		return 0, nil
	}
	n.mu.Lock()
	n.requests++
	number := n.requests
	n.mu.Unlock()
	if n.Before != nil {
		if err := n.Before(number); err != nil {
			return 0, err
		}
	}
	n.store(req, &batch, names)
	if n.After != nil {
		err = n.After(number)
	}
	return uint64(batch.Len()), err
}

func (n *Node) store(req *penstockv1.PushRequest, batch *vqt.Batch, names *wire.Names) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if req.Session != "" && req.Batch <= n.sessions[req.Session] {
		return
	}
	n.sessions[req.Session] = req.Batch
	for i := range batch.Len() {
		p := batch.At(i)
		name := names.List[p.Item]
		p.Item = 0
		n.stored = append(n.stored, Stored{path.Join(req.Under, name), p})
	}
}

// Push implements PointService.
func (n *Node) Push(_ context.Context, req *penstockv1.PushRequest) (*penstockv1.PushResponse, error) {
	points, err := n.take(req, &wire.Names{})
	return &penstockv1.PushResponse{Requests: 1, Points: points}, err
}

// PushStream implements PointService.
func (n *Node) PushStream(stream penstockv1.PointService_PushStreamServer) error {
	var names wire.Names
	for requests, total := uint64(1), uint64(0); ; requests++ {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		points, err := n.take(req, &names)
		if err != nil {
			return err
		}
		total += points
		if err := stream.Send(&penstockv1.PushResponse{Requests: requests, Points: total}); err != nil {
			return err
		}
	}
}

// Read implements PointService.
func (n *Node) Read(_ context.Context, req *penstockv1.ReadRequest) (*penstockv1.ReadResponse, error) {
	for _, s := range slices.Backward(n.Stored()) {
		if s.Path == req.Path {
			return &penstockv1.ReadResponse{Point: wire.ToPoint(s.Path, s.Point)}, nil
		}
	}
	return nil, status.Errorf(codes.NotFound, "%s has no value", req.Path)
}

// Tail implements PointService.
func (n *Node) Tail(_ *penstockv1.TailRequest, stream penstockv1.PointService_TailServer) error {
	for _, resp := range append([]*penstockv1.TailResponse{{}}, n.Tailed...) {
		if err := stream.Send(resp); err != nil {
			return err
		}
	}
	<-stream.Context().Done()
	return nil
}
