package kafka

import (
	"testing"
	"time"

	"penstock/pkg/kind"
)

func TestTuningHasLibrdkafkasNamesAndUnits(t *testing.T) {
	for keepalive, want := range map[bool]string{true: "true", false: "false"} {
		cfg := kind.Kafka{}
		cfg.BootstrapServers, cfg.KafkaTuning = "127.0.0.1:9092", kind.KafkaTuning{
			SocketKeepalive: keepalive, Linger: 1500 * time.Microsecond, BatchNumMessages: 3, BatchSize: 4, MaxInFlight: 5,
			MessageMaxBytes: 6000, QueueBufferingMaxMessages: 7, QueueBufferingMaxSize: 8 << 10,
			RequestTimeout: 9 * time.Second, SocketConnectionTimeout: 10 * time.Second, SocketTimeout: 11 * time.Second,
		}
		c, err := newCluster(cfg)
		if err != nil {
			t.Fatal(err)
		}
		for name, value := range map[string]string{
			"socket.keepalive.enable": want, "linger.ms": "2", "batch.num.messages": "3", "batch.size": "4", "max.in.flight": "5",
			"message.max.bytes": "6000", "queue.buffering.max.messages": "7", "queue.buffering.max.kbytes": "8",
			"request.timeout.ms": "9000", "socket.connection.setup.timeout.ms": "10000", "socket.timeout.ms": "11000",
		} {
			if c.props[name] != value {
				t.Errorf("%s is %q, want %q", name, c.props[name], value)
			}
		}
	}
}
