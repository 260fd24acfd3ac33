package mqtt_test

import (
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"penstock/integration/service"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
)

// BenchmarkSend compares the sink with a bare paho client that has the same
// window, at QoS 1 on Mosquitto.
func BenchmarkSend(b *testing.B) {
	m := service.StartMosquitto(b)
	sizes := []int{1, 500, 65536}

	for _, version := range versions {
		b.Run(version, func(b *testing.B) {
			s := open(b, config(m.URL, version))
			sinktest.Bench(b, func(b *testing.B, batch sink.Batch) { sinktest.Deliver(b, s, batch) }, sizes...)
		})
	}
	b.Run("bare", func(b *testing.B) {
		const window = 256
		wait := func(b *testing.B, tokens ...paho.Token) {
			for _, t := range tokens {
				if t.Wait(); t.Error() != nil {
					b.Fatal(t.Error())
				}
			}
		}
		client := paho.NewClient(paho.NewClientOptions().AddBroker(m.URL))
		wait(b, client.Connect())
		defer client.Disconnect(100)
		sinktest.Bench(b, func(b *testing.B, batch sink.Batch) {
			var flying []paho.Token
			for _, m := range batch.Messages {
				if len(flying) == window {
					wait(b, flying[0])
					flying = flying[1:]
				}
				flying = append(flying, client.Publish(topic, 1, false, m.Payload))
			}
			wait(b, flying...)
		}, sizes...)
	})
}
