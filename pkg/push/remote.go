package push

import (
	"sync/atomic"

	"penstock/pkg/client"
	"penstock/pkg/ingest"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

// remote is the stream to another owner.
type remote struct {
	stream *client.Stream
	// paths is that stream's table of names, of which the first named are sent.
	paths   []string
	named   int
	indexes map[string]uint64
	// points is the owner's share of the request in hand.
	points vqt.Batch
	// located is the model in which the latest request's points had this owner.
	located atomic.Pointer[model.Tree]
}

// reset starts a request. The names of one that was refused before it was sent are taken back.
func (r *remote) reset() {
	for _, path := range r.paths[r.named:] {
		delete(r.indexes, path)
	}
	r.paths = r.paths[:r.named]
	r.points.Reset()
}

func (r *remote) add(p vqt.Point, path string) {
	var known bool
	if p.Item, known = r.indexes[path]; !known {
		p.Item, r.paths = uint64(len(r.paths)), append(r.paths, path)
		r.indexes[path] = p.Item
	}
	r.points.Append(p)
}

// send passes on the points as one request, and gives its last message's number. It may take
// several, since a share with whole paths and a time for each point can be far larger than what was pushed.
func (r *remote) send(origin ingest.Origin) (last uint64, err error) {
	for rest := &r.points; rest.Len() > 0 && err == nil; {
		n, named := wire.Fit(rest, r.paths, r.named)
		last, err = r.stream.Send(&api.PushRequest{
			Columns: wire.Encode(rest.Slice(0, n), r.paths[r.named:named]), More: n < rest.Len(),
			Session: origin.Session, Batch: origin.Batch, Via: origin.Via, Sourced: origin.Sourced,
		})
		rest, r.named = rest.Slice(n, rest.Len()), named
	}
	return last, err
}

// brokeIdle reports whether the stream ended with every request answered, so that a new one leaves no hole.
func (r *remote) brokeIdle() bool {
	select {
	case <-r.stream.Done():
		accepted, _ := r.stream.Accepted()
		return accepted == r.stream.Sent()
	default:
		return false
	}
}
