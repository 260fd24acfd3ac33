package publisher

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"google.golang.org/grpc"

	"penstock/pkg/store"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// askPatience bounds the wait for a source's answer.
const askPatience = 30 * time.Second

func (p *Publisher) source(node uint64) nodev1.SourceServiceClient {
	return nodev1.NewSourceServiceClient(p.Router.Conn(node))
}

// receive passes on each message of a call, with its points, until the call or take ends.
func receive(call grpc.ServerStreamingClient[nodev1.Values], take func(*nodev1.Values, *vqt.Batch) bool) error {
	var codec vqt.Codec
	for {
		values, err := call.Recv()
		points := &vqt.Batch{}
		if err == nil && len(values.Points) > 0 {
			err = codec.Decode(values.Points, points)
		}
		if errors.Is(err, io.EOF) || err == nil && !take(values, points) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// reading is a point of a trigger or enable tag.
type reading struct {
	vqt.Point
	// initial says that the tag had the value before it was watched.
	initial bool
}

func (r reading) isSet() bool {
	if r.Value.Type.IsFloat() {
		return r.Value.Float() != 0
	}
	return r.Value.Bits != 0
}

// noValue ends a sentence about a tag that has had no usable point.
const noValue = " has no value yet that is a boolean or a number and not bad"

func usable(p vqt.Point) bool {
	t := p.Value.Type
	return !isBad(p.Quality) && t != vqt.Null && !t.HasData() && (!t.IsFloat() || p.Value.Float() == p.Value.Float())
}

// news is what a node tells of a tag: its current value, new points, or why it cannot.
type news struct {
	node    uint64
	points  *vqt.Batch
	current bool
	err     error
}

// watch yields a tag's booleans and numbers that are not bad, until ctx ends. After a break it goes on with the current value.
func (r *run) watch(ctx context.Context, path string) iter.Seq[reading] {
	return func(yield func(reading) bool) {
		var following sync.WaitGroup
		defer following.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		r.setUnwatched(path, errors.New("its owner has not answered yet"))
		defer r.setUnwatched(path, nil)

		inbox, open, heard := make(chan news), map[uint64]bool{}, map[uint64]bool{}
		dial := func() {
			tree := r.Router.Model.Tree()
			for _, node := range tree.NodesOf(tree.Owner(path)) { // each of the master's accepts points itself
				if !open[node.ID] {
					open[node.ID] = true
					following.Go(func() { r.follow(ctx, node.ID, path, inbox) })
				}
			}
		}
		dial()
		var lastNode uint64
		var lastTime int64
		for tick := time.Tick(min(r.spec.Processing.RetryLatency, time.Second)); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				dial()
			case n := <-inbox:
				if r.setUnwatched(path, n.err); n.err != nil {
					delete(open, n.node)
					continue
				}
				for i := range n.points.Len() {
					p := n.points.At(i)
					if outdated := n.current && lastNode != 0 && lastNode != n.node && p.Time <= lastTime; outdated || !usable(p) {
						continue
					}
					if lastNode, lastTime = n.node, p.Time; !yield(reading{p, !heard[n.node]}) {
						return
					}
				}
				heard[n.node] = true
			}
		}
	}
}

func (r *run) follow(ctx context.Context, node uint64, path string, inbox chan<- news) {
	tell := func(n news) bool {
		select {
		case inbox <- n:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	call, err := r.source(node).Watch(ctx, &nodev1.WatchRequest{Store: r.ID, Path: path})
	if current := true; err == nil {
		err = receive(call, func(_ *nodev1.Values, points *vqt.Batch) bool {
			defer func() { current = false }()
			return tell(news{node: node, points: points, current: current})
		})
	}
	tell(news{node: node, err: cmp.Or(store.Plain(err), errors.New("its owner has ended the call"))})
}

func (p *Publisher) setUnwatched(tag string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unwatched[tag] = err; err == nil {
		delete(p.unwatched, tag)
	}
}

func (p *Publisher) setSilentTrigger(tag string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silentTrigger = tag
}
