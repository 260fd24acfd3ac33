package witness

import (
	"cmp"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"penstock/integration/history"
	"penstock/pkg/client"
)

// Load pushes readings in order on one stream, whether or not the node is up.
type Load struct {
	batch int
	sent  atomic.Int64
	// Stop returns once all that was sent is accepted, and gives the number of the next reading.
	Stop func() int
}

// Sent is the number of the next reading.
func (l *Load) Sent() int { return int(l.sent.Load()) }

// StartLoad pushes the readings from 0 on to a target's source, by way of any
// node. It pushes a batch every 2 ms, so that delivery can catch up on a slow machine.
func (w *Witness) StartLoad(c *client.Client, to Target, batch int) *Load {
	stream := client.NewStream(w.tb.Context(), c.Conn(), client.StreamOptions{RetryFor: DrainTime})
	stopping, result := make(chan struct{}), make(chan error)
	end := sync.OnceValue(func() error {
		close(stopping)
		return <-result
	})
	l := &Load{batch: batch}
	l.Stop = func() int {
		w.tb.Helper()
		w.must(end())
		return l.Sent()
	}
	start := w.Offer(to)
	go func() { result <- l.run(stream, to.Source, start, stopping) }()
	w.tb.Cleanup(func() { _ = end() }) // for a test that has failed already
	return l
}

func (l *Load) run(stream *client.Stream, source string, offer *history.Offer, stopping <-chan struct{}) (err error) {
	var (
		writer   = client.NewWriter(stream)
		pending  []*history.Offer
		answered uint64
	)
	settle := func() {
		for accepted, _ := stream.Accepted(); answered < accepted; answered++ {
			pending[0].Accept()
			pending = pending[1:]
		}
	}
	defer func() {
		err = cmp.Or(err, stream.Close())
		settle()
	}()
	for tick := time.Tick(2 * time.Millisecond); ; settle() {
		points := Readings(l.Sent(), l.Sent()+l.batch)
		offer = offer.Then(Recorded(points)...)
		pending = append(pending, offer)
		for _, p := range points {
			writer.AddFloat(path.Join(source, p.Item), p.Value.(float64), p.Quality, p.Time.UnixNano())
		}
		if err := writer.Flush(); err != nil {
			return err
		}
		l.sent.Add(int64(l.batch))
		select {
		case <-stopping:
			return nil
		case <-tick:
		}
	}
}
