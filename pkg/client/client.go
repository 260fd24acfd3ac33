// Package client pushes points to Penstock and reads them back.
//
// [Client.Push] suits a few points at a time. For a steady or a large flow, use a
// [Pusher], which batches, retries and rides out restarts by itself. It is a
// [Writer] on a [Stream], which a program can use directly to choose its batches.
package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	penstockv1 "penstock/proto/penstock/v1"
)

const (
	// ServerName is the name in every node's certificate. Nodes are trusted for
	// the CA that signed them, whatever address they are reached at.
	ServerName = "penstock"
	// MaxRequestSize is the most bytes that a node takes in one message.
	MaxRequestSize = 16 << 20
	// MaxValueSize is the most bytes that a string, a []byte or a slice may take.
	// Each element of a slice counts 8 bytes plus its text.
	MaxValueSize = 8 << 20
	// Window is how many bytes gRPC may have in flight on a call, which fills 300 Mbit/s at a round
	// trip of 100 ms. Left to tune it, gRPC follows each small message with a ping.
	Window = 4 << 20
	// MaxAttachmentSize is the most bytes that an attachment may take.
	MaxAttachmentSize = 8 << 20
)

// Client is a connection to one node at a time. It is safe for concurrent use. Errors
// from the node carry a gRPC status.
type Client struct {
	conn   *connection
	points penstockv1.PointServiceClient
}

// Dial makes a client, which connects on first use and reconnects by itself. If the
// server is a node of the master, the client learns of the others, and turns to them when it is down.
func Dial(c Context) (*Client, error) {
	if c.Server == "" {
		return nil, errors.New("the context names no server")
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(c.CA)) {
		return nil, errors.New("the context's ca is not a PEM certificate")
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, 2*time.Second
	conn, err := newConnection(c,
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
			RootCAs: roots, ServerName: ServerName, MinVersion: tls.VersionTLS12,
			// A site that is cut off cannot renew its certificate, and must still take points.
			Time: func() time.Time { return time.Unix(1, 0) },
		})),
		grpc.WithPerRPCCredentials(bearer("Bearer "+c.Token)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(Window), grpc.WithStaticConnWindowSize(Window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxRequestSize)),
	)
	if err != nil {
		return nil, fmt.Errorf("server %s: %w", c.Server, err)
	}
	return &Client{conn: conn, points: penstockv1.NewPointServiceClient(conn)}, nil
}

// bearer is the value of the authorization header.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// Close ends the connection and every call on it.
func (c *Client) Close() error { return c.conn.close() }

// Conn is the connection, for [NewStream] and the generated service clients.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Push sends points as one request, and returns once they are synced to disk.
// It does not retry.
func (c *Client) Push(ctx context.Context, points ...Point) error {
	var b builder
	now := time.Now() // one time keeps a scan together
	for _, p := range points {
		if p.Time.IsZero() {
			p.Time = now
		}
		if err := b.add(p); err != nil {
			return err
		}
	}
	_, err := c.points.Push(ctx, &penstockv1.PushRequest{Columns: b.take()})
	return err
}

// Read gives an item's current value.
func (c *Client) Read(ctx context.Context, path string) (Point, error) {
	resp, err := c.points.Read(ctx, &penstockv1.ReadRequest{Path: path})
	if err != nil {
		return Point{}, err
	}
	return fromRow(resp.GetPoint())
}

// SkippedError says that a tail left out points because it was read too slowly.
// The tail goes on after it.
type SkippedError struct{ Points uint64 }

func (e *SkippedError) Error() string {
	return fmt.Sprintf("skipped %d points that were read too slowly", e.Points)
}

// AbsentError says that a tail leaves out a node's points for as long as that is out of reach. The tail goes on after it.
type AbsentError struct{ Node string }

func (e *AbsentError) Error() string { return e.Node + " is out of reach, so its points are left out" }

// Tail follows an item, or all items below a path. It returns once the tail is
// in place, so the sequence has every point accepted from then on, or a
// [SkippedError] or [AbsentError] in their place.
// Any other error is the sequence's last entry.
// The tail lasts until the loop over it ends or ctx does.
func (c *Client) Tail(ctx context.Context, path string) (iter.Seq2[Point, error], error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := c.points.Tail(ctx, &penstockv1.TailRequest{Path: path})
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return func(yield func(Point, error) bool) {
		defer cancel()
		for {
			resp, err := stream.Recv()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(Point{}, err)
				}
				return
			}
			if resp.Skipped > 0 && !yield(Point{}, &SkippedError{resp.Skipped}) {
				return
			}
			if resp.Lost != "" && !yield(Point{}, &AbsentError{resp.Lost}) {
				return
			}
			for _, row := range resp.Points {
				if p, err := fromRow(row); !yield(p, err) || err != nil {
					return
				}
			}
		}
	}, nil
}
