package direct_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	"penstock/pkg/sink/direct"
	"penstock/pkg/sink/internal/sinktest"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

// host stands in for a broker's node.
type host struct {
	grpc.ClientConnInterface
	mu       sync.Mutex
	down     bool
	payloads []string
}

func (h *host) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *host) Invoke(_ context.Context, _ string, req, _ any, _ ...grpc.CallOption) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.down {
		return errors.New("it is not running")
	}
	for _, m := range req.(*nodev1.PublishRequest).Messages {
		h.payloads = append(h.payloads, string(m.Payload))
	}
	return nil
}

func TestContract(t *testing.T) {
	const path, topic = model.MasterPath + "/Mq", "points"
	tree, _, err := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{}}})
	if err == nil {
		edits := []*pb.Edit{{Operation: pb.Operation_OPERATION_CREATE, Kind: "Broker", Path: path}}
		tree, _, err = model.Apply(tree, &nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits}}})
	}
	if err != nil {
		t.Fatal(err)
	}
	sinktest.Run(t, func(t *testing.T) sinktest.Broker {
		h := &host{}
		router := &push.Router{Model: model.NewLive(tree), Conn: func(uint64) grpc.ClientConnInterface { return h }}
		open := func(spec *kind.Sink, log *slog.Logger) (sink.Sink, error) { return direct.New(1, spec, router, log) }
		return sinktest.Broker{
			Topic: topic, Idempotent: true,
			Open: func(timeout time.Duration) sink.Sink {
				connection := kind.MQTTConnection{Broker: kind.OwnScheme + path, Timeout: timeout}
				return sinktest.Open(t, open, &kind.Sink{MQTT: &kind.MQTT{MQTTConnection: connection, Topic: topic, QoS: 1}})
			},
			Received: func() (payloads []string) {
				h.locked(func() { payloads = slices.Clone(h.payloads) })
				return payloads
			},
			Stop:  func() { h.locked(func() { h.down = true }) },
			Start: func() { h.locked(func() { h.down = false }) },
		}
	})
}
