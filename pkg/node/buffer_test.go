package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/pkg/client"
)

func TestPointsFlowBetweenAnyTwoComponents(t *testing.T) {
	s := newSite(t, count)
	other := plant + "/Other"
	s.ctl("create", "Connector", other)
	s.join(other)
	stores := []string{master + "/Up", line + "/Same", other + "/Across"}
	for _, store := range stores {
		s.addBuffer(store, count)
	}
	s.useStores(stores...)
	s.push(line, 1, 100)
	for _, store := range stores {
		s.awaitValue(store+"/sum", 5050)
	}

	s.addBuffer(line+"/Down", count)
	s.ctl("set", master, `data_store_sets=[{"name": "down", "stores": ["`+line+`/Down"]}]`)
	s.ctl("create", "Item", master+"/flow", "archive=down")
	s.push(master, 1, 10)
	s.awaitValue(line+"/Down/sum", 55)
}

func TestLimitsShapeTheCalls(t *testing.T) {
	const logLength = `local iter = ... local last for id in iter() do last = id end if last then print(iter.length) iter:ack(last) end`
	for name, c := range map[string]struct {
		limit string
		want  []string
	}{
		"max_items":  {"limits.max_items=4", []string{"4", "4", "2"}},
		"max_size":   {"limits.max_size=80", []string{"5", "5"}},
		"call_items": {"limits.call_items=6", []string{"6", "4"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, logLength, c.limit)
			s.push(line, 1, 10)
			s.awaitPrinted(buffer, c.want...)
		})
	}
	for _, limit := range []string{"limits.min_items=10", "limits.min_size=160"} {
		t.Run(limit, func(t *testing.T) {
			s := newSite(t, logLength, limit, "limits.latency=1h")
			for n := 1; n <= 10; n++ {
				s.push(line, n, n)
			}
			s.awaitPrinted(buffer, "10")
			s.push(line, 11, 13)
			s.ctl("set", buffer, "limits.latency=20ms")
			s.awaitLedger(buffer, delivered(13))
		})
	}
}

func TestLatencyCallsAScriptThatHasNoPoints(t *testing.T) {
	s := newSite(t, `local iter = ... syslib.setvalue("length", iter.length)`, "limits.latency=10ms")
	s.awaitValue(plant+"/length", 0)
	if s.status(buffer).LastRun == nil {
		t.Error("the status has no last execution time")
	}
}

func TestParallelProcessingGivesEachSourceItsOwnState(t *testing.T) {
	const script = `
local seen = 0
return function(iter)
  for saf_id in iter() do
    seen = seen + 1
    syslib.setvalue("seen/" .. syslib.getobject(iter.compoid).ObjectName, seen)
    iter:ack(saf_id)
  end
end`
	s := newSite(t, script, "processing.parallel=true")
	s.ctl("create", "Item", plant+"/flow", "archive=cloud")
	s.push(line, 1, 3)
	s.awaitValue(plant+"/seen/Line", 3)
	s.push(plant, 1, 5)
	s.awaitLedger(buffer, delivered(8))
	expect(s, "the second source's count", s.value(plant+"/seen/Plant"), "5")
}

func TestSuppressedAcksKeepEverythingForLater(t *testing.T) {
	s := newSite(t, logEach, "processing.suppress_acks=true")
	s.push(line, 1, 3)
	s.awaitPrinted(buffer, numbers(1, 3)...)
	s.push(line, 4, 5)
	s.awaitPrinted(buffer, numbers(1, 5)...)
	status := s.status(buffer)
	expect(s, "the ledger", status.Ledger, ledger{Accepted: 5, Queued: 5})
	s.contains(strings.Join(status.Warnings, "\n"), "the journal of "+line+" is full")

	s.ctl("set", buffer, "processing.suppress_acks=false")
	s.awaitLedger(buffer, delivered(5))
	s.awaitPrinted(buffer, slices.Concat(numbers(1, 5), numbers(1, 5))...)
}

func TestADisabledBufferKeepsOrDiscards(t *testing.T) {
	s := newSite(t, logEach)
	s.ctl("disable", buffer)
	s.push(line, 1, 3)
	expect(s, "the ledger", s.awaitState(buffer, "disabled").Ledger, ledger{Accepted: 3, Queued: 3})
	s.ctl("enable", buffer)
	s.awaitLedger(buffer, delivered(3))

	s.ctl("disable", buffer)
	s.push(line, 4, 5)
	s.ctl("set", buffer, "disabled_saf_mode=discard")
	s.push(line, 6, 7)
	s.awaitLedger(buffer, ledger{Accepted: 7, Delivered: 3, Dropped: 4})
	s.ctl("enable", buffer)
	s.push(line, 8, 8)
	s.awaitPrinted(buffer, "1", "2", "3", "8")
}

func TestAMovedBufferKeepsItsBacklogAndState(t *testing.T) {
	s := newSite(t, count)
	s.push(line, 1, 10)
	s.awaitLedger(buffer, delivered(10))
	s.ctl("disable", buffer)
	s.push(line, 11, 20)
	await(s, "the buffer's items in the model", true, func() bool { return strings.Contains(s.ctl("tree", buffer), "sum") })
	s.ctl("rm", buffer+"/sum")
	s.ctl("rm", buffer+"/count")

	moved := master + "/Moved"
	s.ctl("mv", buffer, moved)
	s.ctl("enable", moved)
	s.awaitValue(moved+"/sum", 210)
	s.awaitLedger(moved, delivered(20))
}

func TestRemovalWaitsForTheBacklogUnlessForced(t *testing.T) {
	s := newSite(t, count)
	slow, forced, idle := plant+"/Slow", plant+"/Forced", plant+"/Idle"
	for _, store := range []string{slow, forced, idle} {
		s.addBuffer(store, `error("down")`)
	}
	s.useStores(buffer, slow, forced)
	s.push(line, 1, 10)
	s.contains(s.ctl("rm", idle), "removed")
	s.contains(s.ctl("rm", slow), "has points queued")
	s.ctl("rm", "--force", forced)
	s.push(line, 11, 15)
	s.awaitLedger(line, ledger{Accepted: 35, Delivered: 15, Queued: 10, Dropped: 10})

	s.ctl("set", slow, "script="+logEach)
	await(s, "the store's absence", true, func() bool { _, failure := s.try("get", slow); return failure != "" })
	s.awaitLedger(line, ledger{Accepted: 35, Delivered: 25, Dropped: 10})
}

func TestAnAckWaitsForTheScriptsWrites(t *testing.T) {
	const copyUp = `local iter = ... for saf_id, _, v in iter() do syslib.setvalue("/System/Core/copy", v) iter:ack(saf_id) end`
	s := newSite(t, copyUp)
	s.stop(master)
	s.push(line, 1, 5)
	await(s, "the state", "bad", func() string { return s.status(buffer, s.at(plant)).State })
	held := s.status(buffer, s.at(plant))
	s.contains(held.LastError, "/System/Core cannot be reached")
	expect(s, "the ledger", held.Ledger, ledger{Accepted: 5, Queued: 5})

	s.start(master)
	s.awaitLedger(buffer, delivered(5))
	expect(s, "the copy", s.value(master+"/copy"), "5")
}

func TestAWriteThatWouldLoopIsAnError(t *testing.T) {
	write := func(path string) string {
		return fmt.Sprintf(`local iter = ... for saf_id, _, v in iter() do syslib.setvalue(%q, v) iter:ack(saf_id) end`, path)
	}
	t.Run("directly", func(t *testing.T) {
		s := newSite(t, write(line+"/echo"))
		s.push(line, 1, 1)
		s.contains(s.awaitState(buffer, "bad").LastError, "script:1: a write to "+line+"/echo would come back to the buffer "+buffer)
		expect(s, "the ledger", s.status(buffer).Ledger, ledger{Accepted: 1, Queued: 1})
	})
	t.Run("through another buffer", func(t *testing.T) {
		s := newSite(t, write(master+"/next"))
		second := master + "/Second"
		s.addBuffer(second, write(line+"/echo"))
		s.ctl("set", master, `data_store_sets=[{"name": "next", "stores": ["`+second+`"]}]`)
		s.ctl("create", "Item", master+"/next", "archive=next")
		s.push(line, 1, 1)
		s.contains(s.awaitState(second, "bad").LastError, "would come back to the buffer "+buffer)
	})
}

func TestAScriptReadsAndWritesTheModelAndValues(t *testing.T) {
	const script = `
local iter = ...
for saf_id, prp_id in iter() do
  local item = syslib.getobject(prp_id)
  syslib.setvalue("small", 7)
  syslib.setvalue(item:path() .. ".custom.string", "seen")
  print(require("greeting"), item:path(), item.units, syslib.getvalue(item:path()), syslib.getvalue("small"),
    syslib.getobject("/System/Core/far").description, #syslib.getobject("/System/Core/far"):children(),
    syslib.getobject(item:path()).custom.string, syslib.getobject(iter.compoid):good(), (syslib.getvalue("/System/Core/far")))
  iter:ack(saf_id)
end`
	s := newSite(t, script)
	s.ctl("set", master, `script_libraries={"greeting": "return 'hello'"}`)
	s.ctl("create", "Item", line+"/flow", "units=m3/h")
	s.ctl("create", "Item", plant+"/small", "type=int16")
	s.ctl("create", "Item", master+"/far", "description=elsewhere")
	s.ctl("create", "Item", master+"/far/child")
	s.push(line, 1, 1)
	first := "hello\t" + line + "/flow\tm3/h\t1\t7\telsewhere\t1\tseen\ttrue\tnil"
	s.awaitPrinted(buffer, first)
	s.awaitLedger(buffer, delivered(1))
	s.contains(s.ctl("read", plant+"/small", "-o", "json"), "int16")
	s.contains(s.ctl("get", line+"/flow", "custom.string"), "seen")

	s.ctl("set", master, `script_libraries={"greeting": "return 'edited'"}`)
	s.push(line, 1, 1)
	s.awaitPrinted(buffer, first, strings.Replace(first, "hello", "edited", 1))
}

func TestAScriptsNumberTakesTheDeclaredTypeOfAnyComponentsItem(t *testing.T) {
	s := newSite(t, `
local iter = ...
for saf_id in iter() do
  for _, owner in ipairs({"/System/Core", "/System/Core/Plant"}) do
    syslib.setvalue(owner .. "/third", 1 / 3)
    syslib.setvalue(owner .. "/when", 1700000000001)
  end
  iter:ack(saf_id)
end`)
	for _, owner := range []string{master, plant} {
		s.ctl("create", "Item", owner+"/third", "type=float32")
		s.ctl("create", "Item", owner+"/when", "type=datetime")
	}
	s.push(line, 1, 1)
	for _, owner := range []string{master, plant} {
		s.awaitValue(owner+"/third", "0.33333334")
		s.awaitValue(owner+"/when", `"2023-11-14T22:13:20.001Z"`)
	}
}

func TestSetAsidePointsAreKeptCountedAndCapped(t *testing.T) {
	const script = `
local iter = ...
for saf_id, _, v in iter() do
  if type(v) ~= "number" then iter:setaside(saf_id, "not a number") end
  iter:ack(saf_id)
end`
	s := newSite(t, script, "max_set_aside=1")
	c := s.client(line)
	s.check(c.Push(t.Context(), client.Point{Item: "a", Value: 1}, client.Point{Item: "a", Value: "odd"}, client.Point{Item: "a", Value: 3}))
	s.awaitLedger(buffer, ledger{Accepted: 3, Delivered: 2, SetAside: 1})
	s.stop(plant)
	s.start(plant)
	s.awaitState(plant, "good")
	s.contains(s.ctl("aside", "list", buffer), "not a number")
	s.contains(s.ctl("aside", "show", buffer), `"value":"odd"`)

	await(s, "the push's failure", nil, func() error { return c.Push(t.Context(), client.Point{Item: "a", Value: "odder"}) })
	s.contains(s.awaitState(buffer, "bad").LastError, "max_set_aside is 1")
	s.ctl("aside", "purge", buffer)
	s.awaitLedger(buffer, ledger{Accepted: 4, Delivered: 2, SetAside: 1, Dropped: 1})
}

func TestRetriesSetAMessageAsideOnce(t *testing.T) {
	const script = `
local tries = 0
return function(iter, sink)
  for saf_id in iter() do
    assert(sink:SEND({"too long", "too long"}))
    tries = tries + 1
    assert(tries >= 3, "not yet")
    iter:ack(saf_id)
  end
end`
	s := newSite(t, script, "sink.mqtt.broker="+service.StartMosquitto(t).URL, "sink.mqtt.topic=plant", "sink.mqtt.max_payload=4")
	s.push(line, 1, 1)
	s.awaitLedger(buffer, ledger{Accepted: 1, SetAside: 1})
	expect(s, "the number of entries", strings.Count(s.ctl("aside", "list", buffer, "-o", "json"), `"topic": "plant"`), 2)
}

func TestASimulatorMakesItsScans(t *testing.T) {
	s := newSite(t, count)
	s.ctl("create", "Simulator", line+"/Sim", "items=3", "interval=1ms", "pattern=counter", "scans=10")
	s.awaitValue(buffer+"/sum", 3*55)
	s.awaitLedger(buffer, delivered(30))
	expect(s, "the last value", s.value(line+"/Sim/tag3"), "10")
}

func TestABufferThatWritesItsOwnItemsDrainsWhileItIsRemoved(t *testing.T) {
	s := newSite(t, count)
	going := plant + "/Going"
	s.addBuffer(going, `error("down")`)
	s.useStores(buffer, going)
	s.push(line, 1, 10)
	s.contains(s.ctl("rm", going), "has points queued")
	s.ctl("set", going, "script="+count)
	s.awaitLedger(line, delivered(20))
}

func TestARemovedSourceGetsNoMoreCalls(t *testing.T) {
	const script = `
local iter = ...
syslib.setvalue("caller", syslib.getobject(iter.compoid).ObjectName)
for saf_id in iter() do iter:ack(saf_id) end`
	for _, parallel := range []bool{false, true} {
		t.Run(fmt.Sprint("parallel ", parallel), func(t *testing.T) {
			s := newSite(t, script, "limits.latency=10ms", fmt.Sprint("processing.parallel=", parallel))
			s.push(line, 1, 1)
			s.awaitLedger(buffer, delivered(1))
			s.ctl("rm", line)
			s.awaitValue(plant+"/caller", `"Plant"`)
			s.awaitState(buffer, "good")
		})
	}
}

func TestACallThatOutlastsItsHostsRenamingKeepsToItsHostsItems(t *testing.T) {
	s := newSite(t, `
local iter = ...
for saf_id, _, v in iter() do
  syslib.setvalue("before", v)
  if not syslib.getobject("/System/Core/Renamed") then print("waiting") end
  repeat until syslib.getobject("/System/Core/Renamed")
  syslib.setvalue("after", syslib.getvalue("flow"))
  iter:ack(saf_id)
end`)
	renamed := master + "/Renamed"
	s.push(plant, 7, 7)
	s.push(line, 1, 1)
	s.awaitPrinted(buffer, "waiting")
	s.ctl("mv", plant, renamed)
	s.awaitLedger(renamed+"/Buffer", delivered(1))
	expect(s, "the first write", s.value(renamed+"/before"), "1")
	expect(s, "the second write", s.value(renamed+"/after"), "7")
	s.refused("does not exist", "read", plant+"/before")
}
