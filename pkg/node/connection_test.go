package node_test

import (
	"testing"

	"penstock/integration/service"
)

func TestALimitedAdminUsesAndTriesOnlyItsOwnConnections(t *testing.T) {
	const own, far, out = plant + "/Broker", master + "/Broker", plant + "/Out"
	s, m := newSite(t, logEach), service.StartMosquitto(t)
	local := "--token=" + s.addUser("local", "--role=admin", "--under", plant)
	login := []string{"mqtt.broker=" + m.URL, "mqtt.username=" + service.Username, "mqtt.password=" + service.Password}
	s.ctl(append([]string{"create", "Connection", far}, login...)...)
	s.ctl(append([]string{local, "create", "Connection", own}, login...)...)

	s.refused("uses a connection outside it", local, "create", "Publisher", out, "sink.mqtt.topic=t", "sink.mqtt.connection="+far)
	s.refused("limited to", local, "check", far)
	s.refused("let one use it first", local, "check", own)
	s.contains(s.ctl("check", own), "from "+master+":")
	s.ctl(local, "create", "Publisher", out, "sink.mqtt.topic=t", "sink.mqtt.connection="+own)
	s.contains(s.ctl(local, s.at(line), "check", own), "from "+plant+":")
}

func TestEncodedPointsAreNotSentWhileTheShelfIsFull(t *testing.T) {
	const script = `local iter, sink = ...
		local ok, err, context = sink:SEND(iter:encode{format = "kura_raw"})
		if context.last_id then iter:ack(context.last_id) end
		assert(ok, err)`
	m := service.StartMosquitto(t)
	subscriber := m.Subscribe("t")
	s := newSite(t, script, "max_set_aside=0", "sink.mqtt.broker="+m.URL, "sink.mqtt.topic=t")
	s.pushValues(line, 1.5, "text")
	s.contains(s.awaitState(buffer, "bad").LastError, "max_set_aside")
	s.ctl("set", buffer, "max_set_aside=1")
	s.awaitLedger(buffer, ledger{Accepted: 2, Delivered: 1, SetAside: 1})
	expect(s, "the number of messages", len(subscriber.Messages()), 1)
}
