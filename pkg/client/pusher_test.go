package client_test

import (
	"errors"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/wire/wiretest"
)

func TestPusherBatchesWhileItWaitsAndRepeatsNothing(t *testing.T) {
	const writers, each = 4, 1000
	added, requests := make(chan struct{}), make(chan int, writers*each)
	node := &wiretest.Node{After: func(n int) error {
		requests <- n
		if <-added; n == 1 {
			return status.Error(codes.Unavailable, "the answer is lost")
		}
		return nil
	}}
	p := dial(t, node.Start(t)).NewPusher(t.Context(), client.StreamOptions{})
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			for n := range each {
				if err := p.Add(client.Point{Item: string(rune('a' + w)), Value: n}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	close(added)
	if p.Add(client.Point{Item: "a", Value: struct{}{}}) == nil {
		t.Error("a struct passed as a value")
	}
	if err := p.Close(); err != nil || p.Accepted() != writers*each || len(requests) > 3 {
		t.Fatalf("%d points were accepted in %d requests: %v", p.Accepted(), len(requests), err)
	}
	next := map[string]int64{}
	for _, s := range node.Stored() {
		if s.Value.Int() != next[s.Path] {
			t.Fatalf("%s has %d in place of %d", s.Path, s.Value.Int(), next[s.Path])
		}
		next[s.Path]++
	}
	if err := p.Add(client.Point{Item: "a"}); !errors.Is(err, client.ErrClosed) {
		t.Errorf("Add after Close gave %v", err)
	}
}

func TestPusherTellsARefusal(t *testing.T) {
	node := &wiretest.Node{Before: func(int) error { return status.Error(codes.PermissionDenied, "no") }}
	p := dial(t, node.Start(t)).NewPusher(t.Context(), client.StreamOptions{})
	if err := p.Add(client.Point{Item: "a"}); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{p.Sync(t.Context()), p.Add(client.Point{Item: "a"}), p.Close()} {
		if status.Code(err) != codes.PermissionDenied {
			t.Errorf("got %v", err)
		}
	}
}
