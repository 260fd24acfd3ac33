//go:build cgo

package integration_test

import (
	"fmt"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

// outlet is a buffer, with a way to read all that its broker holds.
type outlet struct {
	buffer
	read func() []string
}

func kafkaOutlet(host string, k *service.Kafka, topic string) outlet {
	return outlet{kafkaBuffer(host, k, topic), func() (messages []string) {
		for _, r := range k.Consume(topic) {
			messages = append(messages, string(r.Value))
		}
		return messages
	}}
}

func mqttOutlet(host string, m *service.Mosquitto, topic string) outlet {
	subscriber := m.Subscribe(topic)
	return outlet{mqttBuffer(host, m, topic), func() (messages []string) {
		for _, message := range subscriber.Messages() {
			messages = append(messages, string(message.Payload))
		}
		return messages
	}}
}

// watched is a plant under the history checker.
type watched struct {
	*plant
	*witness.Witness
	// target is that of the connector's points.
	target witness.Target
}

// watch takes an outlet for each of the plant's buffers.
func (p *plant) watch(outlets ...outlet) *watched {
	w := &watched{p, witness.New(p.t), witness.Target{Source: connectorPath}}
	for _, out := range outlets {
		w.target.Stores = append(w.target.Stores, out.path)
		w.Watch(out.path, witness.Store{Messages: out.read, Ledger: func() (history.Ledger, error) {
			status, err := p.Status(out.path)
			if err == nil && (status.Stale || status.State != "good") {
				err = fmt.Errorf("the status is %+v", status)
			}
			return status.Ledger, err
		}})
	}
	return w
}

// inBulk has each store put many points in a message, for a test that is not about the broker.
func (w *watched) inBulk() *watched {
	w.t.Helper()
	for _, store := range w.target.Stores {
		w.must(w.Ctl("set", store, "custom.properties.lines=100"))
	}
	return w
}

// must takes the result of ctl.
func (w *watched) must(output string, err error) string {
	w.t.Helper()
	must(w.t, err)
	return output
}

// push sends points that the connector must accept.
func (w *watched) push(points ...client.Point) {
	w.t.Helper()
	c, err := w.connector.Client()
	must(w.t, err)
	defer c.Close()
	must(w.t, w.Push(w.t.Context(), c, w.target, points...))
}

// crashes allows what so many crashes of a store's host may repeat.
func crashes(count int) history.Allow {
	return history.Allow{Repeats: uint64(count) * window, Window: window}
}
