//go:build cgo

package integration_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/mqtt"
)

// countInOrder keeps the highest of the numbers 1, 2, 3... and how many came again, and fails on a gap.
const countInOrder = `
local iter = ...
local state, last = iter.state, nil
for saf_id, _, v, q in iter() do
  if q == 0 then
    local highest = state.highest or 0
    assert(v <= highest + 1, "a gap after " .. highest)
    state.highest, state.repeats = math.max(highest, v), (state.repeats or 0) + (v <= highest and 1 or 0)
  end
  last = saf_id
end
if last then
  syslib.setvalue(syslib.getselfpath() .. "/counts", (state.highest or 0) .. " " .. (state.repeats or 0))
  iter:ack(last)
end`

func TestMQTTInputLosesNothing(t *testing.T) {
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			const inflight, burst = 20, 1000 // Mosquitto's own window under 3.1.1 is 20 too
			const counter, from = corePath + "/Counter", connectorPath + "/FromMQTT"
			broker := service.StartMosquitto(t)
			p := startMaster(t)
			must(t, p.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Buffer, script: %q, archive: none}
  - {path: %s, kind: LocalCore, data_store_sets: [{name: cloud, stores: [%[1]s]}]}
  - {path: %[4]s, kind: Connector, archive: cloud}
  - {path: %s, kind: MqttInput, broker: %q, protocol: %q, topic: n, max_inflight: %d}`,
				counter, countInOrder, corePath, connectorPath, from, broker.URL, protocol, inflight)))
			p.joinCore()
			p.joinConnector("--sync-delay", "20ms") // so that a burst lasts, and a kill finds messages that are not yet synced
			p.await(from, "the subscription", func(s site.Status) bool { return s.State == "good" && len(s.Warnings) == 0 })

			device, err := mqtt.New(kind.MQTT{
				MQTTConnection: kind.MQTTConnection{Broker: broker.URL, Protocol: "5", KeepAlive: time.Minute, Timeout: time.Minute}, Topic: "n", QoS: 1, CleanSession: true,
			}, slog.New(slog.DiscardHandler))
			must(t, err)
			defer device.Close()
			sent, repeats := 0, 0
			send := func() {
				var batch sink.Batch
				for range burst {
					sent++
					batch.Messages = append(batch.Messages, sink.Message{Payload: []byte(strconv.Itoa(sent))})
				}
				must(t, device.Send(t.Context(), batch).Err)
			}
			reach := func(number int) (repeats int) {
				t.Helper()
				waitFor(t, fmt.Sprint("the number ", number), func() error {
					var point struct{ Value string }
					var highest int
					output, _ := p.core.Ctl("read", counter+"/counts", "-o", "json")
					_ = json.Unmarshal([]byte(output), &point)
					if _, _ = fmt.Sscan(point.Value, &highest, &repeats); highest < number {
						status, _ := p.Status(counter)
						return fmt.Errorf("it is at %d: %s", highest, status.LastError)
					}
					return nil
				})
				return repeats
			}
			// during breaks into a burst, and sends another while the connector is away.
			during := func(what string, mostRepeats int, interrupt func()) {
				t.Helper()
				send()
				reach(sent - burst + 1)
				interrupt()
				now := reach(sent)
				if t.Logf("%s repeated %d", what, now-repeats); now-repeats > mostRepeats {
					t.Errorf("%s repeated more than %d", what, mostRepeats)
				}
				repeats = now
			}
			during("a clean restart", 0, func() {
				p.stop(p.connector)
				send()
				must(t, p.connector.Start())
			})
			for range 2 {
				during("a kill", inflight, func() {
					p.connector.Kill()
					must(t, p.connector.Start())
				})
			}
			during("the broker's restart", inflight, func() {
				broker.Stop()
				broker.Start()
			})
		})
	}
}
