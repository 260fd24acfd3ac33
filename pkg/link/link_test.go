package link_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"penstock/pkg/link"
	pb "penstock/proto/penstock/node/v1"
)

const master, plant, line, otherPlant = 1, 2, 3, 4

// node records the stores of the frames that it gets, and 0 for each reset of the route to the line.
type node struct {
	*link.Router
	mu  sync.Mutex
	got []uint64
}

func (n *node) Receive(_ uint64, frame *pb.Flow) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.got = append(n.got, frame.Store)
}

func (n *node) Reset(peer uint64) {
	if peer == line {
		n.Receive(peer, &pb.Flow{})
	}
}

func (n *node) take() (got []uint64) {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	got, n.got = n.got, nil
	return got
}

type end struct {
	ctx     context.Context
	in, out chan *pb.Frame
}

func (e end) Send(frame *pb.Frame) error {
	select {
	case e.out <- frame:
		return nil
	case <-e.ctx.Done():
		return io.EOF
	}
}

func (e end) Recv() (*pb.Frame, error) {
	select {
	case frame := <-e.in:
		return frame, nil
	case <-e.ctx.Done():
		return nil, io.EOF
	}
}

type tree map[uint64]*node

func (nodes tree) connect(t *testing.T, child, parent uint64) (childEnd end, cut func()) {
	ctx, cancel := context.WithCancel(t.Context())
	up, down := make(chan *pb.Frame), make(chan *pb.Frame)
	go func() { _ = nodes[child].Serve(ctx, parent, end{ctx, down, up}) }()
	go func() { _ = nodes[parent].Serve(ctx, child, end{ctx, up, down}) }()
	synctest.Wait()
	return end{ctx, down, up}, func() { cancel(); synctest.Wait() }
}

func newTree(t *testing.T) (nodes tree, lineEnd end, cutPlant func()) {
	nodes = tree{}
	for _, id := range []uint64{master, plant, line, otherPlant} {
		n := &node{Router: link.NewRouter(id)}
		n.Handle(n)
		go func() { _ = n.Run(t.Context()) }()
		nodes[id] = n
	}
	lineEnd, _ = nodes.connect(t, line, plant)
	nodes.connect(t, otherPlant, master)
	_, cutPlant = nodes.connect(t, plant, master)
	for _, n := range nodes {
		n.take()
	}
	return nodes, lineEnd, cutPlant
}

func TestFramesReachAnyComponentInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, _, _ := newTree(t)
		for from, sender := range nodes {
			for to, receiver := range nodes {
				for store := range uint64(3) {
					sender.SendFlow(to, &pb.Flow{Store: store + 1})
				}
				if got := receiver.take(); !slices.Equal(got, []uint64{1, 2, 3}) {
					t.Errorf("from %d to %d: got %v", from, to, got)
				}
			}
		}
	})
}

func TestFarEndsLearnOfABrokenLinkBeforeAnyLaterFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, _, cutPlant := newTree(t)
		cutPlant()
		if nodes[line].Reaches(otherPlant) || nodes[otherPlant].Reaches(line) || !nodes[line].Reaches(plant) {
			t.Fatal("only the routes over the cut link should be gone")
		}
		nodes[line].SendFlow(otherPlant, &pb.Flow{Store: 1})
		synctest.Wait()
		nodes.connect(t, plant, master)
		nodes[line].SendFlow(otherPlant, &pb.Flow{Store: 2})
		if got := nodes[otherPlant].take(); !slices.Equal(got, []uint64{0, 0, 2}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestANeighbourCannotSpeakForAnotherComponent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, lineEnd, _ := newTree(t)
		_ = lineEnd.Send(&pb.Frame{From: master, To: plant, Body: &pb.Frame_Flow{Flow: &pb.Flow{Store: 1}}})
		if got := nodes[plant].take(); got != nil {
			t.Errorf("got %v", got)
		}
	})
}

func TestATunnelCarriesBytesUntilItsRouteBreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, _, cutPlant := newTree(t)
		go func() {
			if conn, err := nodes[otherPlant].Listener().Accept(); err == nil {
				_, _ = io.Copy(conn, conn)
			}
		}()
		conn, err := nodes[line].Dial(otherPlant)
		if err != nil {
			t.Fatal(err)
		}
		sent := strings.Repeat("0123456789", 10000)
		go func() { _, _ = io.WriteString(conn, sent) }()
		synctest.Wait()
		echo := make([]byte, len(sent))
		if _, err := io.ReadFull(conn, echo); err != nil || string(echo) != sent {
			t.Fatalf("the echo differs: %v", err)
		}
		cutPlant()
		if _, err := conn.Read(echo); err == nil {
			t.Error("the tunnel outlived its route")
		}
		if _, err := nodes[line].Dial(otherPlant); err == nil {
			t.Error("dialled with no route")
		}
	})
}
