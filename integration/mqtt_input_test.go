//go:build cgo

package integration_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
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
			const counter, from = corePath + "/Counter", connectorPath + "/FromMQTT"
			broker := service.StartMosquitto(t)
			p := startMaster(t)
			// Under an acl_file, a restarted Mosquitto queues nothing for an anonymous session until that connects again.
			must(t, p.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Buffer, script: %q, archive: none}
  - {path: %s, kind: LocalCore, data_store_sets: [{name: cloud, stores: [%[1]s]}]}
  - {path: %[4]s, kind: Connector, archive: cloud}
  - {path: %s, kind: MqttInput, broker: %q, protocol: %q, topic: n, username: %s, password: %q}`,
				counter, countInOrder, corePath, connectorPath, from, broker.URL, protocol, service.Username, service.Password)))
			p.joinCore()
			p.joinConnector("--sync-delay", "20ms") // so that a kill finds messages that are not yet synced
			p.await(from, "the subscription", func(s site.Status) bool { return s.State == "good" && len(s.Warnings) == 0 })

			device, err := mqtt.New(kind.MQTT{
				MQTTConnection: kind.MQTTConnection{Broker: broker.URL, Protocol: "5", KeepAlive: time.Minute, Timeout: time.Minute}, Topic: "n", QoS: 1, CleanSession: true,
			}, slog.New(slog.DiscardHandler))
			must(t, err)
			defer device.Close()
			sent, repeats := 0, 0
			// stream sends until it is stopped.
			stream := func() (stop func()) {
				var stopped atomic.Bool
				ended := make(chan error, 1)
				go func() {
					var err error
					for tick := time.Tick(2 * time.Millisecond); err == nil && !stopped.Load(); <-tick {
						sent++
						err = device.Send(t.Context(), sink.Batch{Messages: []sink.Message{{Payload: []byte(strconv.Itoa(sent))}}}).Err
					}
					ended <- err
				}()
				return func() {
					stopped.Store(true)
					must(t, <-ended)
				}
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
			// during breaks into a stream, and gives how many numbers came twice. The window that bounds them is the broker's to keep.
			during := func(what string, interrupt func()) int {
				t.Helper()
				first, before := sent+1, repeats
				stop := stream()
				reach(first)
				interrupt()
				stop()
				repeats = reach(sent)
				t.Logf("%s repeated %d of %d", what, repeats-before, sent-first+1)
				return repeats - before
			}
			if n := during("a clean restart", func() { p.stop(p.connector); must(t, p.connector.Start()) }); n > 0 {
				t.Errorf("a clean restart repeated %d messages", n)
			}
			for range 2 {
				during("a kill", func() { p.connector.Kill(); must(t, p.connector.Start()) })
			}
			during("the broker's restart", func() { broker.Stop(); broker.Start() })
		})
	}
}
