package node_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

func TestAPublisherWithOnlyASinkPublishesEverythingOnce(t *testing.T) {
	s := newPublishing(t)
	s.readings(0, 40_000) // several parcels
	s.restart(plant)
	s.readings(40_000, 40_100)
	s.restart(line)
	s.ctl("mv", publisher, master+"/Moved")
	s.path = master + "/Moved"
	s.Verify(publisher, history.Allow{Repeats: 40_100}) // a move may repeat what is unacknowledged
	s.Forget()
	s.readings(0, 100)
	s.Verify(publisher, history.Allow{})
}

func TestQueuedPointsReachAnEditedAddress(t *testing.T) {
	for name, schedule := range map[string][]string{"as they arrive": nil, "in a publish under way": {"schedule.trigger_tag=" + switchTag}} {
		t.Run(name, func(t *testing.T) {
			s := newPublishing(t, append(schedule, "sink.mqtt.broker=tcp://"+service.FreeAddress(t), "sink.mqtt.timeout=200ms")...)
			s.awaitFollowing()
			s.readings(0, 500)
			s.fire()
			s.contains(s.awaitState(publisher, "bad").LastError, "refused")
			s.awaitCounts(history.Ledger{Queued: 500})
			s.set("sink.mqtt.broker=" + s.broker.URL)
			s.Verify(publisher, history.Allow{})
			s.awaitState(publisher, "good")
		})
	}
}

func TestWildcardsInNamesAreEscapedInTopics(t *testing.T) {
	s := newPublishing(t, "sink.mqtt.topic=out/{relative}")
	for i, item := range []string{"Pump#1", "A+B"} {
		s.check(s.offer(s.target, named(item, witness.Readings(i, i+1))...))
	}
	s.Verify(publisher, history.Allow{})
	messages := s.subscriber.Messages()
	expect(s.site, "the topics", messages[0].Topic+" "+messages[1].Topic, "out/Pump%231 out/A%2BB")
	expect(s.site, "the number of errors", s.status(publisher).Errors, 0)
}

func TestTagsSelectNameAndRoute(t *testing.T) {
	s := newPublishing(t, fmt.Sprintf(`tags=[{"path": "%[1]s/a", "id": "out/A"}, {"path": "%[1]s/pump", "id": "out/P"}, {"path": "%[1]s/pump/x", "id": "out/X"}]`, line))
	s.send("a=1 ab=2 pump/in/flow=3 pump/x=4 b=5")
	s.awaitSent("out/A=1 out/P/in/flow=3 out/X=4")
	s.awaitCounts(history.Ledger{Delivered: 3, Filtered: 2})

	s.set("topic_per_tag=true", "sink.mqtt.topic=")
	s.send("a=6 pump/A+B=7")
	s.awaitSent("out/A=6 out/P/A+B=7")
	messages := s.subscriber.Messages()
	expect(s.site, "the topics", messages[len(messages)-2].Topic+" "+messages[len(messages)-1].Topic, "out/A out/P/A%2BB")

	s.awaitValue(line+"/pump/x", 4)
	s.insist("get", line+"/pump/x")
	s.refused("add "+line+"/motor to its tags first", "mv", line+"/pump", line+"/motor")
	s.set(fmt.Sprintf(`tags=[{"path": "%[1]s/pump", "id": "out/P"}, {"path": "%[1]s/motor", "id": "out/P"}]`, line))
	s.ctl("mv", line+"/pump", line+"/motor")
	s.send("motor/x=8")
	s.awaitSent("out/P/x=8")
}

func TestAnItemOfAKuraPositionIsNotMovedUnnoticed(t *testing.T) {
	s := newPublishing(t, "format=kura_json", "kura.position.latitude="+master+"/lat", "kura.position.longitude="+master+"/lon")
	s.ctl("create", "Item", master+"/lat")
	s.refused("give it the new path first", "mv", master+"/lat", master+"/north")
	s.set("kura.position.latitude=" + master + "/north")
	s.ctl("mv", master+"/lat", master+"/north")
}

func TestPublisherSettingsThatCannotWorkAreRefused(t *testing.T) {
	s := newPublishing(t)
	s.ctl("create", "Item", line+"/private", "archive=test")
	kafka := `sink={"mqtt": null, "kafka": {"bootstrap_servers": "127.0.0.1:1", "topic": "t"}}`
	standby := strings.Replace(kafka, `"t"`, `"t", "failover": {"bootstrap_servers": "127.0.0.1:2"}`, 1)
	for cause, properties := range map[string][]string{
		`data store set "test", which does not hold ` + publisher: {`tags=[{"path": "` + line + `/private"}]`},
		"tags.0.path: \"/Elsewhere\" is not a full path":          {`tags=[{"path": "/Elsewhere"}]`},
		"listed twice":                     {`tags=[{"path": "` + line + `"}, {"path": "` + line + `"}]`},
		"tags.0.id: invalid topic":         {`tags=[{"path": "` + line + `", "id": "a#"}]`, "topic_per_tag=true", "sink.mqtt.topic="},
		"needs a topic":                    {"sink.mqtt.topic="},
		"topic_per_tag takes each topic":   {"topic_per_tag=true"},
		"MQTT has no transactions":         {"exactly_once=true"},
		"combined with order lifo":         {kafka, "exactly_once=true", "order=lifo"},
		"combined with qos 0":              {kafka, "exactly_once=true", "qos=0"},
		"combined with failover":           {standby, "exactly_once=true"},
		"set one of interval":              {"schedule.latest_value_only=true"},
		"is not a time such as":            {"schedule.time_of_day=25:00"},
		"unknown time zone":                {"schedule.time_of_day=06:00", "schedule.time_zone=Europe/Atlantis"},
		"no backlog to fill in":            {"schedule.interval=1s", "schedule.latest_value_only=true", "order=lifo"},
		"which hold_last_value needs":      {"bad_quality.override=hold_last_value", "order=lifo"},
		"a number, a boolean or text":      {`bad_quality={"value": [1]}`},
		"only an item has a value":         {"enable_tag=" + line},
		"encoding: registry needs a Kafka": {"encoding=registry"},
	} {
		s.refused(cause, append([]string{"set", publisher}, properties...)...)
	}
	s.set(`tags=[{"path": "` + plant + `"}]`) // some below it reach the publisher
}

func TestLevelsComeFromFoldersThatTheHostDoesNotHave(t *testing.T) {
	s := newPublishing(t, "format=isa95", `tags=[{"path": "`+line+`/HH"}]`)
	s.ctl("create", "Folder", master+"/Works", "isa95.level=site", "isa95.export_name=Hamburg")
	s.ctl("create", "Item", master+"/Works/Mill/speed", "units=rpm", "archive=test")
	s.ctl("set", master, `data_store_sets=[{"name": "test", "stores": ["`+publisher+`"]}]`)
	s.set(`tags=[{"path": "` + master + `/Works"}]`)
	for i, area := range []string{`"area":null`, `"area":"Mill"`} {
		s.check(s.client(master).Push(t.Context(), client.Point{Item: "Works/Mill/speed", Value: 1.5}))
		s.awaitCounts(history.Ledger{Delivered: uint64(i + 1)})
		for _, part := range []string{`"site":"Hamburg"`, area, `"units":"rpm"`} {
			s.contains(s.payloads()[i], part)
		}
		s.ctl("set", master+"/Works/Mill", "isa95.level=area")
	}
}

func TestPointsThatDoNotFitAreSetAsideAndReplayed(t *testing.T) {
	for _, order := range []string{"fifo", "lifo"} {
		t.Run(order, func(t *testing.T) {
			s := newPublishing(t, "sink.mqtt.max_payload=200", "order="+order, "simulate=true", "max_set_aside=2")
			long := strings.Repeat("x", 200)
			s.send(`a="` + long + `"`)
			s.send(`b=1`)
			s.send(`c="` + long + `"`)
			s.set("simulate=false")
			s.awaitSent("b=1")
			s.awaitCounts(history.Ledger{Delivered: 1, SetAside: 2})
			s.contains(s.entries(publisher)[0].Reason, "the limit is 200")
			s.refused("set aside again", "aside", "replay", publisher)

			s.send(`d=2 e="` + long + `" f=3`)
			s.contains(s.awaitState(publisher, "bad").LastError, "max_set_aside is 2")
			s.awaitCounts(history.Ledger{Delivered: 2, SetAside: 2, Queued: 2})
			s.awaitSent("d=2")
			s.set("sink.mqtt.max_payload=0")
			s.awaitSent("e=" + long + " f=3")
			s.contains(s.ctl("aside", "replay", publisher), "replayed 2")
			s.awaitCounts(history.Ledger{Delivered: 6})
			expect(s.site, "the number of replayed messages", len(s.news()), 2)
		})
	}
}

func TestLifoSendsTheNewestFirst(t *testing.T) {
	s := newPublishing(t, "order=lifo", "simulate=true")
	for n := range 5 {
		s.send(fmt.Sprint("a=", n))
	}
	s.set("simulate=false")
	s.awaitSent("a=4 a=3 a=2 a=1 a=0")
	s.awaitCounts(history.Ledger{Delivered: 5})
}

func TestBadQualityOverrides(t *testing.T) {
	s := newPublishing(t, "bad_quality.hold_time=2s", "bad_quality.value=-1")
	var counts history.Ledger
	for _, c := range [][2]string{
		{"none", "a=9! a=1 a=2! a=3! a=4! a=5 a=6!"},
		{"do_not_send", "a=1 a=5"},
		{"hold_last_value", "a=9! a=1 a=1 a=1 a=4! a=5 a=5"},
		{"set_to_value", "a=-1 a=1 a=-1 a=-1 a=-1 a=5 a=-1"},
		{"hold_then_set", "a=-1 a=1 a=1 a=1 a=-1 a=5 a=5"},
	} {
		s.set("bad_quality.override=" + c[0])
		s.send("a=9! a=1 a=2!")
		s.send("a=3! a=4! a=5 a=6!")
		s.awaitSent(c[1])
		sent := uint64(len(strings.Fields(c[1])))
		counts.Delivered, counts.Filtered = counts.Delivered+sent, counts.Filtered+7-sent
		s.awaitCounts(counts)
	}
	s.contains(strings.Join(s.payloads(), ""), `"value":-1.0,`) // the item's type
}

func TestAHeldValueIsTheSameWhenASendIsTriedAgain(t *testing.T) {
	s := newPublishing(t, "bad_quality.override=hold_last_value")
	s.send("a=1")
	s.awaitSent("a=1")
	s.broker.DenyWrites("out/all")
	s.send("a=2! a=3")
	s.awaitState(publisher, "bad")
	s.broker.AllowWrites("out/all")
	s.awaitSent("a=1 a=3")
}

func TestEnableByTagAndSimulate(t *testing.T) {
	s := newPublishing(t, "enable_tag="+switchTag, "disabled_saf_mode=discard")
	s.send("a=1")
	s.awaitWarning(publisher, "has no value yet")
	s.flip(true)
	s.awaitSent("a=1")
	s.flip(0)
	s.awaitState(publisher, "disabled")
	s.send("a=2")
	s.awaitCounts(history.Ledger{Delivered: 1, Filtered: 1})
	s.refused("is off", "aside", "replay", publisher)

	s.set("disabled_saf_mode=keep", "good_quality_when_disabled=true")
	s.awaitState(publisher, "good")
	s.send("a=3")
	s.awaitWarning(publisher, "is off")
	s.set("simulate=true")
	s.awaitWarning(publisher, "simulate is on")
	s.flip(2.5)
	s.ctl("disable", publisher)
	s.awaitWarning(publisher, "it is disabled")
	expect(s.site, "the state", s.status(publisher).State, "good")
	s.awaitCounts(history.Ledger{Delivered: 1, Filtered: 1, Queued: 1})
	s.set("simulate=false", "enabled=true")
	s.awaitSent("a=3")

	s.set("disabled_saf_mode=discard", "enabled=false")
	s.send("a=4")
	s.awaitCounts(history.Ledger{Delivered: 2, Filtered: 1, Dropped: 1})
}

func TestQoSZeroHoldsPointsWhileTheBrokerIsDown(t *testing.T) {
	s := newPublishing(t, "qos=0", `tags=[{"path": "`+line+`/temperature"}]`)
	s.readings(0, 100)
	s.Verify(publisher, history.Allow{})
	s.send("other=1")
	s.awaitCounts(history.Ledger{Delivered: 100, Filtered: 1})

	s.set("sink.mqtt.broker=tcp://"+service.FreeAddress(t), "sink.mqtt.timeout=100ms")
	s.readings(100, 110)
	s.awaitState(publisher, "bad")
	s.awaitCounts(history.Ledger{Delivered: 100, Filtered: 1, Queued: 10}) // no send was tried
	s.set("sink.mqtt.broker=" + s.broker.URL)
	s.awaitCounts(history.Ledger{Delivered: 110, Filtered: 1})
	s.SoFar(publisher, history.Allow{})
}

func TestPreviewAndSchemaContactNoBroker(t *testing.T) {
	s := newPublishing(t, "enabled=false", "sink.mqtt.topic=out/{name}", `tags=[{"path": "`+line+`/a", "id": "A"}]`)
	s.send("a=1.5 b=2")
	preview := func() (m struct {
		Topic, Key, Payload string
		Binary              []byte `json:"payload_base64"`
		AsJSON              string `json:"as_json"`
	}) {
		s.check(json.Unmarshal([]byte(s.ctl("preview", publisher, line+"/a", "-o", "json")), &m))
		return m
	}
	const want = `{"values":[{"id":"A","value":1.5,"quality":true,"timestamp":"1970-01-01T00:00:01Z"}]}`
	expect(s.site, "the preview", preview().Topic+preview().Payload, "out/a"+want)
	s.contains(s.ctl(s.at(line), "preview", publisher, line+"/a"), "payload: "+want)
	s.refused("not among the publisher's tags", "preview", publisher, line+"/b")
	s.refused("not an item that has a value", "preview", publisher, line+"/c")
	s.refused("is not a publisher", "preview", buffer, line+"/a")
	s.refused("may not view", "--token", s.addUser("eve", "--role", "viewer", "--under", publisher), "preview", publisher, line+"/a")

	s.set(`sink={"mqtt": null, "kafka": {"bootstrap_servers": "127.0.0.1:1", "topic": "t", "schema_registry": {"url": "http://127.0.0.1:1"}}}`, "batched=false")
	if m := preview(); m.Key != line+"/a" || m.AsJSON != want || !slices.Equal(m.Binary[:5], make([]byte, 5)) {
		t.Errorf("the preview is %+v", m)
	}
	s.contains(s.ctl("schema", publisher), `"name": "values"`)
	s.set("format=kura_raw")
	s.refused("would be set aside: a raw body is a string", "preview", publisher, line+"/a")
	s.refused("has no Avro schema", "schema", publisher)
	s.awaitCounts(history.Ledger{Queued: 2})
	expect(s.site, "the number of messages", len(s.payloads()), 0)
}

func TestATriggerPublishesEveryPointSinceTheLast(t *testing.T) {
	s := newTriggered(t, "limits.max_items=100")
	s.readings(0, 1000)
	s.flip(false)
	s.awaitCounts(history.Ledger{Queued: 1000})
	s.flip(true)
	s.Verify(publisher, history.Allow{})

	// The points of a source that is away wait for it, not for the next publish.
	s.readings(1000, 2000)
	s.stop(line)
	expect(s.site, "what arrived", s.SoFar(publisher, history.Allow{}).Distinct, 1000)
	s.fire()
	s.start(line)
	s.Verify(publisher, history.Allow{})
}

func TestATriggerWithNoUsableValueIsWarnedOf(t *testing.T) {
	s := newTriggered(t)
	s.flip("on")
	s.awaitWarning(publisher, "the trigger_tag "+switchTag+" has no value yet that is a boolean or a number")
	s.flip(false)
	await(s.site, "the number of warnings", 0, func() int { return len(s.status(publisher).Warnings) })
}

func TestLatestValueOnlyFiltersTheRest(t *testing.T) {
	s := newTriggered(t, "schedule.latest_value_only=true", "limits.max_items=2")
	s.send("a=1 b=2 b=3 b=4 c=5 b=6")
	s.broker.DenyWrites("out/all")
	s.fire()
	s.awaitState(publisher, "bad")
	s.awaitCounts(history.Ledger{Queued: 6}) // none is let go before the latest are out
	s.restart(line)
	s.send("c=7")
	s.broker.AllowWrites("out/all")
	s.awaitState(publisher, "good")
	s.fire()
	await(s.site, "what is queued", 0, func() int { return s.status(publisher).Ledger.Queued })
	if got := strings.Join(s.news(), " "); got != "a=1 b=6 c=7" && got != "a=1 c=5 b=6 c=7" { // c=7 may have missed the first publish
		t.Errorf("%s was published", got)
	}
	sent := uint64(strings.Count(strings.Join(s.news(), " "), "="))
	s.awaitCounts(history.Ledger{Delivered: sent, Filtered: 7 - sent})
}

func TestIncludeAllTagsRepeatsCurrentValuesEvenAfterARestart(t *testing.T) {
	s := newTriggered(t, "schedule.latest_value_only=true", "schedule.include_all_tags=true", "bad_quality.override=set_to_value")
	s.ctl("create", "Item", line+"/private", "archive=none")
	s.send("a=1 b=2! a=3 private=4")
	s.fire()
	expect(s.site, "the number of messages", s.awaitSent("b=0 a=3"), 1)
	s.awaitCounts(history.Ledger{Delivered: 2, Filtered: 1})
	s.restart(plant)
	s.set()
	s.awaitFollowing()
	s.send("c=5")
	s.fire()
	expect(s.site, "the number of messages", s.awaitSent("c=5 a=3 b=0"), 1)

	s.set("schedule.latest_value_only=false", "schedule.include_all_tags=false", "schedule.include_for=1h")
	s.awaitFollowing()
	s.check(s.client(line).Push(t.Context(), client.Point{Item: "a", Value: 6, Time: time.Now()}))
	s.fire()
	s.awaitSent("a=6")
	s.send("b=7 b=8")
	s.fire()
	s.awaitSent("b=7 b=8 a=6")
	s.awaitCounts(history.Ledger{Delivered: 6, Filtered: 1})
}

func TestAnIntervalPublishesOnStartupUnlessToldNotTo(t *testing.T) {
	s := newPublishing(t, "schedule.interval=1h", "schedule.on_startup=false")
	s.send("a=1")
	s.awaitCounts(history.Ledger{Queued: 1})
	s.set("schedule.on_startup=true")
	s.awaitSent("a=1")
	s.set("schedule.interval=20ms")
	for _, point := range []string{"a=2", "a=3"} {
		s.send(point)
		s.awaitSent(point)
	}
}

func TestAScheduledPublishJoinsTheJournalsOfTheMastersNodes(t *testing.T) {
	s, trigger := newPublishing(t), line+"/go"
	s.addMembers(second, third)
	s.path = master + "/Publisher"
	s.ctl("mv", publisher, s.path)
	s.ctl("set", master, `data_store_sets=[{"name": "test", "stores": ["`+s.path+`"]}]`)
	s.ctl("create", "Item", master+"/a", "archive=test")
	s.set(`tags=[{"path": "`+master+`/a", "id": "a"}]`, "schedule.trigger_tag="+trigger, "schedule.latest_value_only=true", "schedule.include_all_tags=true")
	s.awaitFollowing()
	for name, n := range map[string]int64{master: 1, second: 3, third: 2} {
		s.check(s.client(name).Push(t.Context(), client.Point{Item: "a", Value: n, Time: time.Unix(n, 0)}))
	}
	s.send("go=1")
	s.awaitSent("a=3")
	s.awaitCounts(history.Ledger{Delivered: 1, Filtered: 3})
	s.stop(third)
	s.send("go=2")
	s.awaitSent("a=3")
}

func TestALimitedAdminsPublisherFollowsNoTagOutside(t *testing.T) {
	s := newPublishing(t)
	s.ctl("--token", s.addUser("local", "--role", "admin", "--under", plant), "set", publisher, "enable_tag="+switchTag)
	s.flip(true)
	s.send("a=1")
	s.awaitWarning(publisher, "confined to "+plant)
	s.ctl("trust", publisher)
	s.awaitSent("a=1")
}

func TestAPublisherThatNoSetHoldsSaysSo(t *testing.T) {
	s := newPublishing(t)
	expect(s.site, "the warnings", len(s.status(publisher).Warnings), 0)
	s.useStores(buffer)
	s.contains(s.ctl("status", publisher), "no new points reach it")
}
