package consume_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/vqt"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

const store, host, lineA, lineB = 1, 2, 3, 4

// bench plays the sources of one store, and records each call as "time source:points".
type bench struct {
	t        *testing.T
	receiver *flow.Receiver
	health   consume.Health
	began    time.Time
	sent     map[uint64]uint64

	mu          sync.Mutex
	generations map[uint64]uint64
	calls       []string
	handlers    int
	handle      func(*flow.Delivery) (flow.Outcome, error)
}

func ackAll(d *flow.Delivery) (flow.Outcome, error) { return flow.Outcome{Count: d.Points.Len()}, nil }

func start(t *testing.T, change func(*consume.Config), handle func(*flow.Delivery) (flow.Outcome, error)) *bench {
	b := &bench{t: t, began: time.Now(), sent: map[uint64]uint64{}, generations: map[uint64]uint64{}, handle: handle}
	b.receiver = flow.NewReceiver(b, nil)
	b.receiver.SetBudget(1 << 30)
	config := consume.Config{
		Store: store, Host: host, Window: flow.Window{Points: 100, Size: 1 << 20}, CallPoints: 50,
		Latency: time.Minute, RetryLatency: 5 * time.Second,
		NewHandler: func() consume.Handler {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.handlers++
			return b
		},
	}
	change(&config)
	go consume.Run(t.Context(), b.receiver, config, &b.health)
	synctest.Wait()
	return b
}

func (b *bench) SendFlow(to uint64, frame *pb.Flow) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.generations[to] = frame.Generation
}

func (b *bench) Handle(_ context.Context, d *flow.Delivery) (flow.Outcome, error) {
	b.mu.Lock()
	b.calls = append(b.calls, fmt.Sprintf("%v %d:%d", time.Since(b.began), d.Source, d.Points.Len()))
	b.mu.Unlock()
	return b.handle(d)
}

func (*bench) Close() {}

func (b *bench) send(source uint64, count int) {
	if b.sent[source] == 0 {
		offer := &pb.Offer{Completed: &journalpb.Ack{Epochs: map[uint64]*journalpb.Progress{7: {}}}}
		b.receiver.Receive(source, &pb.Flow{Store: store, Body: &pb.Flow_Offer{Offer: offer}})
	}
	var points vqt.Batch
	for range count {
		points.Append(vqt.Point{Item: 1})
	}
	block := &pb.Block{Epoch: 7, FirstId: b.sent[source], Position: b.sent[source], Points: new(vqt.Codec).Encode(&points)}
	b.sent[source] += uint64(count)
	b.receiver.Receive(source, &pb.Flow{Store: store, Generation: b.generations[source], Body: &pb.Flow_Data{Data: &pb.Data{Blocks: []*pb.Block{block}}}})
	synctest.Wait()
}

// expect lets time pass, then compares the calls since it last did.
func (b *bench) expect(after time.Duration, want ...string) {
	b.t.Helper()
	<-time.After(after)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Sort(b.calls); !slices.Equal(b.calls, want) {
		b.t.Fatalf("calls %q, want %q", b.calls, want)
	}
	b.calls = nil
}

func TestLimitsDecideWhenToCall(t *testing.T) {
	for name, change := range map[string]func(*consume.Config){
		"min_items": func(c *consume.Config) { c.MinPoints = 10 },
		"min_size":  func(c *consume.Config) { c.MinSize = 160 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := start(t, change, ackAll)
				b.expect(time.Minute, "1m0s 2:0")
				b.send(lineA, 9)
				b.expect(time.Second)
				b.send(lineA, 1)
				b.send(lineA, 3)
				b.expect(time.Minute, "1m1s 3:10", "2m1s 3:3")
				b.send(lineA, 70)
				b.expect(time.Minute, "2m1s 3:20", "2m1s 3:50", "3m1s 3:0")
			})
		})
	}
}

func TestUnacknowledgedPointsComeAgainWithoutSpinning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, func(*consume.Config) {}, func(*flow.Delivery) (flow.Outcome, error) { return flow.Outcome{}, nil })
		b.send(lineA, 5)
		b.expect(time.Minute, "0s 3:5", "1m0s 3:5")
		if b.health.Report().Bad {
			t.Fatal("waiting for more is no fault")
		}
		b.send(lineA, 45)
		b.expect(5*time.Second, "1m0s 3:50", "1m5s 3:50")
		if report := b.health.Report(); !report.Bad || !strings.Contains(report.LastError, "full call of 50 points") {
			t.Fatalf("%+v", report)
		}
	})
}

func TestAnErrorHaltsEverySourceAndItsAckStands(t *testing.T) {
	for _, parallel := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := start(t, func(c *consume.Config) { c.Parallel = parallel }, func(d *flow.Delivery) (flow.Outcome, error) {
				if d.Points.Len() == 10 {
					return flow.Outcome{Count: 4}, errors.New("broken")
				}
				return ackAll(d)
			})
			b.send(lineA, 10)
			b.send(lineB, 3)
			b.expect(4*time.Second, "0s 3:10")
			if report := b.health.Report(); !report.Bad || report.LastError != "broken" {
				t.Fatalf("%+v", report)
			}
			b.expect(time.Second, "5s 3:6", "5s 4:3")
			if report := b.health.Report(); report.Bad || report.Errors != 1 || (b.handlers == 2) != parallel {
				t.Fatalf("%+v with %d handlers", report, b.handlers)
			}
		})
	}
}

func TestParallelSourcesDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, func(c *consume.Config) { c.Parallel = true }, func(d *flow.Delivery) (flow.Outcome, error) {
			<-time.After(time.Second)
			return ackAll(d)
		})
		b.send(lineA, 1)
		b.send(lineB, 1)
		b.expect(time.Second, "0s 3:1", "0s 4:1")
	})
}

func TestCallsInACrowdAreSmallerUnlessTheHandlerNeedsAll(t *testing.T) {
	const full, sources = 10_000, 8
	for name, want := range map[string][]int{"acks": {5000, 5000}, "waits": {5000, full}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const last = lineA + sources - 1
				var sizes []int
				b := start(t, func(c *consume.Config) {
					c.Parallel, c.Crowd, c.CallPoints, c.Window.Points = true, &consume.Crowd{}, full, full
				}, func(d *flow.Delivery) (flow.Outcome, error) {
					if d.Source != last { // stalled, which must not hold up the last
						<-t.Context().Done()
					} else if sizes = append(sizes, d.Points.Len()); name == "waits" && d.Points.Len() < full {
						return flow.Outcome{}, nil
					}
					return ackAll(d)
				})
				for source := uint64(lineA); source <= last; source++ {
					b.send(source, full)
				}
				if report := b.health.Report(); !slices.Equal(sizes, want) || report.Errors > 0 {
					t.Errorf("the calls had %v points, want %v; %s", sizes, want, report.LastError)
				}
				if want := []string{"0s 3:10000", "0s 4:10000", "0s 5:10000", "0s 6:10000", "0s 7:8000"}; !slices.Equal(b.calls[:len(want)], want) {
					t.Errorf("calls %q, want first %q", b.calls, want)
				}
			})
		})
	}
}

func TestIdleSourcesComeToShareOneBeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, func(*consume.Config) {}, ackAll)
		b.send(lineA, 1)
		b.expect(10*time.Second, "0s 3:1")
		b.send(lineB, 1)
		b.expect(4*time.Minute, "10s 4:1", "1m0s 3:0", "1m10s 4:0", "2m0s 3:0", "2m4s 4:0", "3m0s 3:0", "3m0s 4:0", "4m0s 3:0", "4m0s 4:0")
	})
}
