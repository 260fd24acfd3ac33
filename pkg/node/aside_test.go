package node_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/client"
)

// noText sets aside every string.
const noText = `
local iter = ...
for saf_id, _, v in iter() do
  if type(v) == "string" then iter:setaside(saf_id, "text: " .. v) end
  iter:ack(saf_id)
end`

type asideEntry struct {
	ID                    json.Number
	Reason, Item, Payload string
}

func (s *site) entries(path string) (entries []asideEntry) {
	s.t.Helper()
	s.check(json.Unmarshal([]byte(s.ctl("aside", "list", path, "-o", "json")), &entries))
	return entries
}

// pushValues sends the values in one request, each to an item named by its place: v0, v1 and so on.
func (s *site) pushValues(path string, values ...any) {
	s.t.Helper()
	var points []client.Point
	for i, v := range values {
		points = append(points, client.Point{Item: fmt.Sprint("v", i), Value: v})
	}
	s.check(s.client(path).Push(s.t.Context(), points...))
}

func (s *site) restart(path string) {
	s.t.Helper()
	s.stop(path)
	s.start(path)
	s.awaitState(path, "good")
}

func TestAReplayedPointIsTheOriginal(t *testing.T) {
	const script = `
local iter = ...
for saf_id, prp_id, v, q, t, d, ns in iter() do
  print(iter.compoid, iter.epoch, saf_id, prp_id, syslib.getobject(prp_id):path(), v, q, t, d, ns)
  if saf_id > (iter.state.id or 0) then
    iter.state.id = saf_id
    if iter.replay then print("replayed") else iter:setaside(saf_id) end
  else
    print("a repeat")
  end
  iter:ack(saf_id)
end`
	s := newSite(t, script)
	at := time.Unix(1700000000, 123456789)
	s.check(s.client(line).Push(t.Context(),
		client.Point{Item: "a", Value: uint64(math.MaxUint64), Quality: 0x40000000, Time: at}, client.Point{Item: "b", Value: float32(0.1), Time: at}))
	s.awaitLedger(buffer, ledger{Accepted: 2, SetAside: 2})
	first := s.printed(buffer)
	s.contains(first[0], "18446744073709551615")
	s.restart(plant)
	s.contains(s.ctl("aside", "replay", buffer), "replayed 2")
	s.awaitPrinted(buffer, first[0], "replayed", first[1], "replayed")
	s.awaitLedger(buffer, delivered(2))
	expect(s, "the number of entries", len(s.entries(buffer)), 0)
}

func TestTheLedgerFollowsReplaysAndPurgesForEachSource(t *testing.T) {
	s := newSite(t, noText)
	s.ctl("set", plant, "archive=cloud")
	s.pushValues(line, 1, "a", "b", "c")
	s.awaitLedger(buffer, ledger{Accepted: 4, Delivered: 1, SetAside: 3})
	s.pushValues(plant, "d")
	s.awaitLedger(buffer, ledger{Accepted: 5, Delivered: 1, SetAside: 4})
	before := s.entries(buffer)
	id := func(i int) string { return before[i].ID.String() }

	s.refused("set aside again: text: b", "aside", "replay", buffer)
	s.ctl("set", buffer, `script=for _ in (...)() do error("still wrong") end`)
	s.refused(id(0)+": script:1: still wrong", "aside", "replay", buffer, id(0))
	s.ctl("set", buffer, "script=local _")
	s.refused("not acknowledged", "aside", "replay", buffer)
	s.refused("nothing with the id 7", "aside", "purge", buffer, id(0), "7")
	s.ctl("set", buffer, "script="+logEach, "processing.suppress_acks=true")
	s.refused("suppress_acks", "aside", "replay", buffer)
	s.ctl("set", buffer, "enabled=false", "processing.suppress_acks=false")
	s.refused("disabled", "aside", "replay", buffer)
	expect(s, "the entries", fmt.Sprint(s.entries(buffer)), fmt.Sprint(before))

	s.contains(s.ctl("aside", "purge", buffer, id(0), id(0)), "purged 1")
	s.ctl("set", buffer, "enabled=true")
	s.contains(s.ctl("aside", "replay", buffer, id(3), id(1)), "replayed 2")
	s.awaitPrinted(buffer, "b", "d")
	for _, restarted := range []string{plant, line, master} {
		s.restart(restarted)
		s.awaitLedger(line, ledger{Accepted: 4, Delivered: 2, SetAside: 1, Dropped: 1})
		s.awaitLedger(plant, delivered(1))
	}
	expect(s, "the entries", fmt.Sprint(s.entries(buffer)), fmt.Sprint(before[2:3]))
}

func TestAPointWithManyMessagesIsCountedOnce(t *testing.T) {
	const script = `
local iter, sink = ...
for saf_id, _, v in iter() do
  assert(sink:SEND({v .. " too long", v .. " too long", string.rep("x", v == "huge" and 20 << 20 or 1)}))
  iter:ack(saf_id)
end`
	s := newSite(t, script, "sink.mqtt.broker="+service.StartMosquitto(t).URL, "sink.mqtt.topic=plant", "sink.mqtt.max_payload=4")
	s.pushValues(line, "huge")
	s.awaitLedger(buffer, ledger{Accepted: 1, SetAside: 1})
	s.refused("3 of 3 failed", "aside", "replay", buffer)
	s.contains(s.ctl("aside", "purge", buffer), "purged 3")
	s.pushValues(line, "a")
	s.awaitLedger(buffer, ledger{Accepted: 2, SetAside: 1, Dropped: 1})
	entries := s.entries(buffer)
	expect(s, "the item", entries[1].Item, line+"/v0")
	s.ctl("set", buffer, "sink.mqtt.max_payload=0")
	s.ctl("aside", "replay", buffer, entries[0].ID.String())
	s.awaitLedger(buffer, ledger{Accepted: 2, SetAside: 1, Dropped: 1})
	s.ctl("aside", "replay", buffer)
	s.awaitLedger(buffer, ledger{Accepted: 2, Delivered: 1, Dropped: 1})
}

func TestAnEditOrARestartSetsNothingAsideTwice(t *testing.T) {
	s := newSite(t, `local iter = ... for saf_id in iter() do iter:setaside(saf_id) error("no ack") end`)
	s.pushValues(line, "a")
	s.awaitState(buffer, "bad")
	s.restart(plant)
	s.ctl("set", buffer, "script="+noText)
	s.awaitLedger(buffer, ledger{Accepted: 1, SetAside: 1})
	expect(s, "the number of entries", len(s.entries(buffer)), 1)
}

func TestEntriesFollowAStoreThatMoves(t *testing.T) {
	const moved = master + "/Buffer"
	s := newSite(t, noText)
	s.pushValues(line, "a", "b")
	s.awaitLedger(buffer, ledger{Accepted: 2, SetAside: 2})
	s.ctl("mv", buffer, moved)
	s.pushValues(line, "c")
	s.awaitLedger(moved, ledger{Accepted: 3, SetAside: 3})
	entries := s.entries(moved)
	expect(s, "the number of entries", len(entries), 3)

	s.stop(plant)
	s.awaitState(plant, "offline")
	for _, command := range []string{"list", "replay", "purge"} {
		s.refused(plant+" cannot be reached", "aside", command, moved)
	}
	s.start(plant)
	s.awaitState(line, "good")
	s.ctl("aside", "purge", moved, entries[0].ID.String())
	s.ctl("set", moved, "script="+logEach)
	s.ctl("aside", "replay", moved, s.at(line))
	s.awaitPrinted(moved, "b", "c")
	s.awaitLedger(moved, ledger{Accepted: 3, Delivered: 2, Dropped: 1})
}

func TestOnlyForceRemovesAStoreWithEntries(t *testing.T) {
	for name, finish := range map[string][]string{"force": {"rm", "--force", buffer}, "purge": {"aside", "purge", buffer}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, noText)
			s.pushValues(line, "a", 2)
			s.awaitLedger(buffer, ledger{Accepted: 2, Delivered: 1, SetAside: 1})
			s.ctl("set", line, "archive=none")
			s.contains(s.ctl("rm", buffer), "has entries set aside")
			expect(s, "the number of entries", len(s.entries(buffer)), 1)
			s.ctl(finish...)
			await(s, "the removal", true, func() bool { _, failure := s.try("get", buffer); return failure != "" })
			s.awaitLedger(line, ledger{Accepted: 2, Delivered: 1, Dropped: 1})
		})
	}
}

func TestSkipTakesThePointThatTheScriptFailsOn(t *testing.T) {
	const collectsFirst = `
local iter = ...
local values, last = {}, nil
for saf_id, _, v in iter() do values[#values + 1], last = v, saf_id end
local n = iter.state.n or 0
for _, v in ipairs(values) do
  assert(type(v) == "number", "not a number")
  assert(v == n + 1, "out of order")
  n = v
end
iter.state.n = n
if last then syslib.setvalue("n", n) iter:ack(last) end`
	const acksEach = `
local iter = ...
for saf_id, _, v in iter() do
  assert(type(v) == "number", "not a number")
  syslib.setvalue("n", v)
  iter:ack(saf_id)
end`
	for name, script := range map[string]string{"collects first": collectsFirst, "acks each": acksEach} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, script, "processing.retry_latency=1h")
			s.ctl("set", plant, "archive=none")
			s.refused("no call of the store is failing", "aside", "skip", buffer)
			var values []any
			for n := 1; n <= 1000; n++ {
				if values = append(values, n); n == 617 || n == 618 {
					values = append(values, "odd")
				}
			}
			s.pushValues(line, values...)
			for _, item := range []string{"/v617", "/v619"} {
				s.contains(strings.Join(s.awaitState(buffer, "bad").Warnings, "\n"), "ctl aside skip")
				var entry asideEntry
				s.check(json.Unmarshal([]byte(s.ctl("aside", "skip", buffer, "-o", "json")), &entry))
				expect(s, "the item", entry.Item, line+item)
				s.contains(entry.Reason, "not a number")
				s.contains(entry.Payload, `"value":"odd"`)
			}
			s.awaitLedger(buffer, ledger{Accepted: 1002, Delivered: 1000, SetAside: 2})
			s.awaitValue(plant+"/n", 1000)
			s.awaitState(buffer, "good")
		})
	}
}

func TestSkipRefusesAFailureThatIsNoPointsFault(t *testing.T) {
	for name, script := range map[string]string{
		"before any point": `error("down")`,
		"with no point":    `for _ in (...)() do end error("down")`,
		"the broker":       `local iter, sink = ... for _, _, v in iter() do assert(sink:SEND(v)) end`,
		"another node":     `for _ in (...)() do syslib.getvalue("` + plant + `/Unjoined/x") end`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, script, "sink.mqtt.broker=tcp://"+service.FreeAddress(t), "sink.mqtt.topic=plant", "sink.mqtt.timeout=100ms")
			s.ctl("create", "Connector", plant+"/Unjoined")
			s.pushValues(line, 1, 2)
			await(s, "a failure", true, func() bool { return s.status(buffer).Errors > 0 })
			s.refused("not tied to a point", "aside", "skip", buffer)
			expect(s, "the ledger", s.status(buffer).Ledger, ledger{Accepted: 2, Queued: 2})
		})
	}
}

func TestSkipTakesThePointWhoseWriteAnotherNodeRefuses(t *testing.T) {
	const small = master + "/small"
	s := newSite(t, `local iter = ... for saf_id, _, v in iter() do syslib.setvalue("`+small+`", v) iter:ack(saf_id) end`)
	s.ctl("create", "Item", small, "type=int8")
	s.pushValues(line, 1, 300, 3)
	s.contains(s.awaitState(buffer, "bad").LastError, "setvalue: ")
	s.contains(s.ctl("aside", "skip", buffer), line+"/v1")
	s.awaitLedger(line, ledger{Accepted: 3, Delivered: 2, SetAside: 1})
	s.awaitValue(small, 3)
}

func TestStatusNamesThePointThatAScriptHadReached(t *testing.T) {
	s := newSite(t, `local iter = ... for id, _, v in iter() do assert(v ~= "odd") iter:ack(id) end`)
	s.pushValues(line, 1, "odd", 3)
	s.awaitState(buffer, "bad")
	status := s.ctl("status", buffer)
	s.contains(status, fmt.Sprintf(`%s/v1 = "odd" at `, line))
	s.contains(status, "`ctl aside skip "+buffer+"`")
}
