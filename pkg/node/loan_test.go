package node_test

import (
	"testing"

	api "penstock/proto/penstock/v1"
)

// tryTopics sends each point in five ways, and prints which of them worked.
const tryTopics = `
local iter, sink = ...
for saf_id in iter() do
  local function can(make)
    local ran, sent = pcall(function() return sink:SEND((make())) end)
    return tostring(ran and sent)
  end
  print(table.concat({
    can(function() return "plain" end),
    can(function() return iter:encode{batched = false} end),
    can(function() return {iter:encode{batched = false}[1]} end),
    can(function() return {{topic = "other/Line", payload = "named"}} end),
    can(function() return iter:encode{topic = "other/{name}"} end),
  }, " "))
  iter:ack(saf_id)
end`

func TestAConfinedScriptKeepsToTheTopicOfALentConnection(t *testing.T) {
	s := newSite(t, tryTopics).withBroker(master + "/Mq")
	local := "--token=" + s.addUser("local", "--role=admin", "--under", plant)
	var want []string
	step := func(outcome string, args ...string) {
		s.ctl(args...)
		want = append(want, outcome)
		s.push(line, 1, 1)
		s.awaitPrinted(buffer, want...)
	}
	const free, lent = "true true true true true", "true true true false false"
	step(free, "set", buffer, "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=plant/{name}")
	step(lent, local, "set", plant, "script_libraries.own=return 1")
	step(free, "trust", plant)
	step(lent, local, "set", buffer, "script="+tryTopics+" -- edited")
	s.awaitStored("other/Line", "named", "named")

	own := s.withBroker(plant + "/Mq")
	step(free, local, "set", buffer, "sink.mqtt.connection="+own.broker)
}

func TestAMessageFromBeforeALoanIsNotReplayedToAnotherTopic(t *testing.T) {
	site := newSite(t, logEach)
	own, far := site.withBroker(plant+"/Mq", "max_packet_size=1KiB"), site.withBroker(master+"/Mq")
	local := "--token=" + own.addUser("local", "--role=admin", "--under", plant)
	own.ctl(local, "set", buffer, "sink.mqtt.connection="+own.broker, "sink.mqtt.topic=plant", `script=local iter, sink = ...
		for id in iter() do assert(sink:SEND({{topic = "other", payload = ("x"):rep(2000)}})) iter:ack(id) end`)
	own.push(line, 1, 1)
	own.awaitLedger(buffer, ledger{Accepted: 1, SetAside: 1})

	far.ctl("set", buffer, "sink.mqtt.connection="+far.broker)
	far.refused("is not the sink's own", local, "aside", "replay", buffer)
	far.ctl("trust", plant)
	far.ctl("aside", "replay", buffer)
	far.awaitLedger(buffer, delivered(1))
}

func TestAMessageToAnItemsOwnTopicIsReplayedUnderALoan(t *testing.T) {
	s := newSite(t, logEach).withBroker(master+"/Mq", "max_packet_size=1KiB")
	s.ctl("set", buffer, "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=plant/{name}")
	s.ctl("--token="+s.addUser("local", "--role=admin", "--under", plant), "set", buffer, `script=local iter, sink = ...
		for id in iter() do assert(sink:SEND({{topic = "plant/v0", payload = ("x"):rep(2000)}})) iter:ack(id) end`)
	s.pushValues(line, 7)
	s.awaitLedger(buffer, ledger{Accepted: 1, SetAside: 1})

	s.ctl("set", s.broker, "max_packet_size=1MiB")
	s.insist("aside", "replay", buffer)
	s.awaitLedger(buffer, delivered(1))
}

func TestAReplayUnderALoanOutlastsItsItems(t *testing.T) {
	s := newSite(t, logEach).withBroker(master+"/Mq", "max_packet_size=1KiB")
	s.ctl("set", buffer, "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=plant/{name}")
	// A message that follows its point's ack, as for v0, is not known to stem from that item.
	s.ctl("--token="+s.addUser("local", "--role=admin", "--under", plant), "set", buffer, `script=local iter, sink = ...
		for id, _, v in iter() do
			if v == 0 then iter:ack(id) end
			assert(sink:SEND({{topic = "plant/v" .. v, payload = ("x"):rep(2000)}})) iter:ack(id)
		end`)
	s.pushValues(line, 0, 1, 2)
	s.awaitLedger(buffer, ledger{Accepted: 3, SetAside: 3})
	s.ctl("set", s.broker, "max_packet_size=1MiB")
	for _, item := range []string{"/v0", "/v1"} {
		s.insist("rm", line+item)
	}
	s.refused(`"plant/v0" is not the sink's own`, "aside", "replay", buffer)
	s.awaitLedger(buffer, ledger{Accepted: 3, Delivered: 2, SetAside: 1})
	s.refused("may have been removed or moved", "aside", "replay", buffer)

	s.ctl("trust", plant)
	s.ctl("aside", "replay", buffer)
	s.awaitLedger(buffer, delivered(3))
}

func TestATrialHasTheHistoryAndKeepsToTheLoan(t *testing.T) {
	s := newSite(t, logEach).withBroker(master + "/Mq")
	s.useStores(buffer, master+"/Production")
	s.ctl("set", buffer, "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=plant/{name}")
	s.ctl("create", "Item", master+"/outside", "archive=production")
	s.pushValues(line, 7)
	s.awaitPrinted(buffer, "7")
	console := api.NewConsoleServiceClient(s.client(master).Conn())
	try := func(script string) string {
		answer, err := console.TryScript(t.Context(), &api.TryScriptRequest{Path: buffer, Script: script})
		s.check(err)
		return answer.Transcript
	}
	history := func(path string) string {
		return try(`for _, v in syslib.getrawhistory("` + path + `", false, 0, syslib.now() + 1)() do print(v) end`)
	}
	await(s.site, "the history", "7\n", func() string { return history(line + "/v0") })
	expect(s.site, "the history outside", history(master+"/outside"), "")

	s.ctl("--token="+s.addUser("local", "--role=admin", "--under", plant), "set", buffer, "script=return")
	s.contains(history(master+"/outside"), "is outside "+plant)
	s.contains(try(tryTopics), "\ntrue true true false false\n")
}
