package failover_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/failover"
	"penstock/pkg/sink/internal/sinktest"
)

var errDown = errors.New("down")

// cluster settles messages until its room runs out, and rejects those with a topic.
type cluster struct {
	room atomic.Int64
	got  []string
}

func (c *cluster) Send(_ context.Context, b sink.Batch) (r sink.Result) {
	for i, m := range b.Messages {
		if r.Err = c.Trouble(); r.Err != nil {
			break
		}
		if m.Topic != "" {
			r.Rejected = append(r.Rejected, sink.Rejection{Index: i})
		} else {
			c.got = append(c.got, string(m.Payload))
		}
		c.room.Add(-1)
		r.Settled++
	}
	return r
}

func (c *cluster) Target(context.Context, sink.Message) (sink.Target, error) {
	return sink.Target{Cluster: sink.Primary}, c.Trouble()
}

func (c *cluster) Trouble() error {
	if c.room.Load() == 0 {
		return errDown
	}
	return nil
}

func (*cluster) Close() error { return nil }

func open(t *testing.T, interval time.Duration, firstRoom, secondRoom int64) (s sink.Sink, first, second *cluster) {
	first, second = new(cluster), new(cluster)
	first.room.Store(firstRoom)
	second.room.Store(secondRoom)
	s = failover.New(failover.Config{
		Primary: first, Failover: second, Interval: interval, Log: slog.New(slog.DiscardHandler),
		Outage: func(error) bool { return true }, Probe: func(context.Context) error { return first.Trouble() },
	})
	t.Cleanup(func() { s.Close() })
	return s, first, second
}

func TestBatchGoesOnWhereItStopped(t *testing.T) {
	s, first, second := open(t, 0, 40, 1000)
	batch := sinktest.Numbered(0, 100)
	batch.Messages[10].Topic, batch.Messages[70].Topic = "rejected", "rejected"
	sinktest.Deliver(t, s, batch, 10, 70)
	sinktest.Equal(t, append(first.got, second.got...), sinktest.Payloads(batch, 10, 70))
}

func TestBatchForOneClusterNeverReachesTheOther(t *testing.T) {
	s, _, second := open(t, 0, 40, 1000)
	batch := sinktest.Numbered(0, 100)
	batch.Cluster = sink.Primary
	for _, settled := range []int{40, 0} {
		if r := s.Send(t.Context(), batch); r.Settled != settled || !errors.Is(r.Err, sink.ErrClusterChanged) || len(second.got) > 0 {
			t.Fatalf("got %+v, and %d messages on the other", r, len(second.got))
		}
	}
}

func TestBothDown(t *testing.T) {
	s, first, _ := open(t, 0, 0, 0)
	batch := sinktest.Numbered(0, 10)
	_ = sinktest.Refused(t, s, batch, "both clusters failed")
	batch.Cluster = sink.Primary
	if err := sinktest.Refused(t, s, batch, "both clusters failed"); errors.Is(err, sink.ErrClusterChanged) {
		t.Error("a caller would retry without a pause")
	}
	first.room.Store(1000)
	batch.Cluster = sink.AnyCluster
	sinktest.Deliver(t, s, batch)
	sinktest.Equal(t, first.got, sinktest.Payloads(batch))
}

func TestReturn(t *testing.T) {
	for interval, want := range map[time.Duration]sink.Cluster{time.Minute: sink.Primary, 0: sink.Failover} {
		synctest.Test(t, func(t *testing.T) {
			s, first, _ := open(t, interval, 0, 1000)
			for _, want := range []sink.Cluster{sink.Failover, want} {
				if target, err := s.Target(t.Context(), sink.Message{}); err != nil || target.Cluster != want {
					t.Errorf("got %+v, %v; want cluster %d", target, err, want)
				}
				first.room.Store(1000)
				<-time.After(61 * time.Second)
			}
		})
	}
}
