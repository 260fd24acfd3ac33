//go:build cgo

package integration_test

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/pkg/client"
)

func TestCrashesUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	restartInTurn(t, window, func(_ *plant, n *site.Node) { n.Kill() })
}

func TestCleanRestartsUnderLoadRepeatNothing(t *testing.T) {
	t.Parallel()
	restartInTurn(t, 0, (*plant).stop)
}

// restartInTurn ends and starts each node under load. A buffer may repeat so
// many readings when its own host ends, and none when another node does.
func restartInTurn(t *testing.T, mayRepeat int, end func(*plant, *site.Node)) {
	kafka := cluster.Get(t)
	// With a buffer on each core, every node has a part in delivery.
	outlets := []outlet{
		kafkaOutlet(corePath, kafka, kafka.NewTopic(1)),
		mqttOutlet(site.MasterPath, service.StartMosquitto(t), "plant"),
	}
	p := startPlant(t, outlets[0].buffer, outlets[1].buffer)
	load := startLoad(t, p.client())
	catchUp := func() (due int64) {
		due = load.sent.Load()
		for _, out := range outlets {
			p.await(out.path, "delivery to go on", func(s site.Status) bool { return s.Ledger.Delivered > uint64(due) })
		}
		return due
	}

	// A node's second turn starts from what its first recovery left.
	turns := []*site.Node{p.connector, p.core, p.Master, p.core, p.connector, p.Master}
	// Turn i can touch only the readings from marks[i] to marks[i+1].
	marks := []int64{catchUp()}
	for _, n := range turns {
		end(p, n)
		load.awaitMore(t, 2*window)
		must(t, n.Start())
		marks = append(marks, catchUp())
	}
	must(t, load.stop())

	total := int(load.sent.Load())
	for _, out := range outlets {
		p.awaitLedger(out.buffer, allDelivered(total))
		distinct, repeats := out.arrivals(t)
		if distinct != total {
			t.Errorf("%s sent %d readings, want %d", out.path, distinct, total)
		}
		byTurn := map[int]int{}
		for _, n := range repeats {
			next, _ := slices.BinarySearch(marks, int64(n)+1)
			byTurn[next-1]++
		}
		for i, count := range byTurn {
			if i < 0 || i == len(turns) || turns[i].Path != path.Dir(out.path) || count > mayRepeat {
				t.Errorf("%s repeated %d readings in turn %d", out.path, count, i)
			}
		}
		t.Logf("%s sent %d readings, and these repeats by turn: %v", out.path, distinct, byTurn)
	}
}

// load pushes readings in order, whether or not the node is up.
type load struct {
	sent atomic.Int64
	// stop returns nil once all that was sent is accepted.
	stop func() error
}

func startLoad(t *testing.T, c *client.Client) *load {
	stream := client.NewStream(t.Context(), c.Conn(), client.StreamOptions{RetryFor: patience})
	stopping, result := make(chan struct{}), make(chan error)
	l := &load{stop: sync.OnceValue(func() error {
		close(stopping)
		return <-result
	})}
	go func() { result <- cmp.Or(l.run(stream, stopping), stream.Close()) }()
	t.Cleanup(func() { _ = l.stop() }) // for a test that has failed already
	return l
}

// run is paced, so that delivery can catch up on a slow machine.
func (l *load) run(stream *client.Stream, stopping <-chan struct{}) error {
	const batch = 8
	w := client.NewWriter(stream)
	for n, tick := 0, time.Tick(2*time.Millisecond); ; n += batch {
		for _, p := range readings(n, n+batch) {
			w.AddFloat(p.Item, p.Value.(float64), client.Good, p.Time.UnixNano())
		}
		if err := w.Flush(); err != nil {
			return err
		}
		l.sent.Add(batch)
		select {
		case <-stopping:
			return nil
		case <-tick:
		}
	}
}

func (l *load) awaitMore(t *testing.T, count int64) {
	t.Helper()
	due := l.sent.Load() + count
	waitFor(t, "a backlog", func() error {
		if l.sent.Load() < due {
			return errors.New("the load has stalled")
		}
		return nil
	})
}
