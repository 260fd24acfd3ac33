package client_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"penstock/pkg/client"
	"penstock/pkg/wire/wiretest"
	penstockv1 "penstock/proto/penstock/v1"
)

func failAt(code codes.Code, requests ...int) func(int) error {
	return func(n int) error {
		if slices.Contains(requests, n) {
			return status.Error(code, "on purpose")
		}
		return nil
	}
}

func onePoint() *penstockv1.PushRequest {
	return &penstockv1.PushRequest{Points: []*penstockv1.Point{{Item: "a"}}}
}

func TestRetriesStoreEachPointOnceAndInOrder(t *testing.T) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "15")
	rapid.Check(t, func(rt *rapid.T) {
		faults := rapid.SliceOfN(rapid.IntRange(1, 12), 0, 3)
		node := wiretest.Node{
			Before: failAt(codes.Unavailable, faults.Draw(rt, "refused")...),
			After:  failAt(codes.Unavailable, faults.Draw(rt, "unanswered")...),
		}
		stream := client.NewStream(t.Context(), dial(t, node.Start(t)).Conn(), client.StreamOptions{Under: "/plant", RetryFor: time.Hour})
		w := client.NewWriter(stream)
		items := rapid.SliceOfN(rapid.IntRange(0, 9), 20, 40).Draw(rt, "items")
		for i, item := range items {
			if w.AddFloat(fmt.Sprint(item), float64(i), client.Good, 1); i%3 == 0 {
				_ = w.Flush() // the last Flush reports it
			}
		}
		err := errors.Join(w.Flush(), stream.Close())
		if _, points := stream.Accepted(); err != nil || points != uint64(len(items)) || len(node.Stored()) != len(items) {
			rt.Fatalf("accepted %d and stored %d of %d: %v", points, len(node.Stored()), len(items), err)
		}
		for i, p := range node.Stored() {
			if p.Path != fmt.Sprint("/plant/", items[i]) || p.Value.Float() != float64(i) {
				rt.Fatalf("point %d is %v", i, p)
			}
		}
	})
}

func TestRefusalEndsTheStream(t *testing.T) {
	for code, retryFor := range map[codes.Code]time.Duration{codes.PermissionDenied: time.Hour, codes.Unavailable: 0} {
		node := wiretest.Node{Before: failAt(code, 2)}
		stream := client.NewStream(t.Context(), dial(t, node.Start(t)).Conn(), client.StreamOptions{RetryFor: retryFor})
		for range 3 {
			_, _ = stream.Send(onePoint()) // the third may see the failure already
		}
		<-stream.Done()
		_, sendErr := stream.Send(onePoint())
		for _, err := range []error{stream.Wait(t.Context(), 2), sendErr, stream.Close()} {
			if status.Code(err) != code {
				t.Errorf("got %v, want %s", err, code)
			}
		}
		if err := stream.Wait(t.Context(), 1); err != nil || len(node.Stored()) != 1 {
			t.Errorf("stored %v, %v", node.Stored(), err)
		}
	}
}

func TestRetryingEnds(t *testing.T) {
	node := wiretest.Node{Before: func(int) error { return status.Error(codes.Unavailable, "the journal is full") }}
	conn := dial(t, node.Start(t)).Conn()
	push := func(ctx context.Context, options client.StreamOptions) error {
		stream := client.NewStream(ctx, conn, options)
		_, err := stream.Send(onePoint())
		return errors.Join(err, stream.Close())
	}
	if err := push(t.Context(), client.StreamOptions{RetryFor: 50 * time.Millisecond}); status.Code(err) != codes.Unavailable {
		t.Errorf("at the deadline: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := push(ctx, client.StreamOptions{RetryFor: time.Hour, OnRetry: func(error) { cancel() }}); status.Code(err) != codes.Canceled {
		t.Errorf("when cancelled: %v", err)
	}
}

func TestAStreamLeavesALostNodeAndCountsWhatIsInDoubt(t *testing.T) {
	var server *grpc.Server
	var stopping sync.WaitGroup
	defer stopping.Wait()
	lost, other := wiretest.Node{After: func(n int) error {
		if n == 1 {
			return nil
		}
		stopping.Go(server.Stop)
		return status.Error(codes.Unavailable, "on purpose")
	}}, wiretest.Node{}
	to, second := lost.Start(t, func(s *grpc.Server) { server = s }), other.Start(t)
	to.CA, to.Nodes = to.CA+second.CA, []string{second.Server}
	stream := client.NewStream(t.Context(), dial(t, to).Conn(), client.StreamOptions{RetryFor: 3 * time.Second})
	for range 2 {
		n, err := stream.Send(onePoint())
		if err := errors.Join(err, stream.Wait(t.Context(), n)); err != nil {
			t.Fatal(err)
		}
	}
	if err := stream.Close(); err != nil || len(lost.Stored()) != 2 || len(other.Stored()) != 1 || stream.Doubtful() != 1 {
		t.Errorf("stored %d and %d, with %d in doubt: %v", len(lost.Stored()), len(other.Stored()), stream.Doubtful(), err)
	}
}

func TestRequestsArePipelined(t *testing.T) {
	synced := make(chan struct{})
	node := wiretest.Node{Before: func(int) error { <-synced; return nil }}
	stream := client.NewStream(t.Context(), dial(t, node.Start(t)).Conn(), client.StreamOptions{})
	for want := uint64(1); want <= 100; want++ {
		if n, err := stream.Send(onePoint()); n != want || err != nil {
			t.Fatalf("request %d: %d, %v", want, n, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := stream.Wait(ctx, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("before the answer: %v", err)
	}
	close(synced)
	if err := errors.Join(stream.Wait(t.Context(), stream.Sent()), stream.Close()); err != nil || len(node.Stored()) != 100 {
		t.Errorf("stored %d, %v", len(node.Stored()), err)
	}
	if _, err := stream.Send(onePoint()); !errors.Is(err, client.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestWriterSplitsRequestsAndSurvivesABadPoint(t *testing.T) {
	var node wiretest.Node
	stream := client.NewStream(t.Context(), dial(t, node.Start(t)).Conn(), client.StreamOptions{})
	w := client.NewWriter(stream)
	large := client.Point{Item: "a", Value: strings.Repeat("x", client.MaxRequestSize/16)}
	for range 17 {
		if w.Add(client.Point{Item: "b", Value: []string{"", "\xff"}}) == nil {
			t.Error("took a bad point")
		}
		if err := w.Add(large); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(w.Flush(), stream.Close()); err != nil || len(node.Stored()) != 17 {
		t.Errorf("stored %d, %v", len(node.Stored()), err)
	}
}
