package node_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/client"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

const (
	production = master + "/Production"
	siteStore  = plant + "/History"
)

// history gives an item's archived values with spaces between, or why it has none.
func (s *site) history(path string, flags ...string) string {
	output, failure := s.try(append([]string{"history", path, "-o", "json"}, flags...)...)
	var points []struct{ Value json.RawMessage }
	if json.Unmarshal([]byte(output), &points) != nil {
		return failure + output
	}
	values := make([]string, len(points))
	for i, p := range points {
		values[i] = string(p.Value)
	}
	return strings.Join(values, " ")
}

func (s *site) awaitHistory(path string, first, last int, flags ...string) {
	s.t.Helper()
	await(s, "the history of "+path, strings.Join(numbers(first, last), " "), func() string { return s.history(path, flags...) })
}

func (s *site) pushTo(component, item string, value int) {
	s.t.Helper()
	s.check(s.client(component).Push(s.t.Context(), client.Point{Item: item, Value: value}))
}

func (s *site) awaitListed(path string) {
	s.t.Helper()
	await(s, "the listing of "+path, "", func() string { _, failure := s.try("get", path); return failure })
}

// archivingSite sends the connector's points to the archives that are listed.
func archivingSite(t *testing.T, archives ...string) *site {
	s := newSite(t, logEach)
	s.ctl("create", "Archive", siteStore)
	s.useStores(archives...)
	return s
}

func TestHistoryFromAnyNodeInEveryForm(t *testing.T) {
	s, item := archivingSite(t, production), line+"/level"
	s.ctl("push", "--under", line, s.file(`item,time,value,quality,type
level,2026-03-01T08:00:00Z,1.5,good,
level,2026-03-01T08:00:30Z,900,bad,
level,2026-03-01T08:02:00Z,manual,good,string
level,2026-03-01T08:00:30Z,2.5,uncertain,
level,2026-03-01T07:59:59Z,-4,good,
level,2026-03-01T08:03:00Z,NaN,good,float64
`))
	s.awaitLedger(production, delivered(6))
	expect(s, "the state", s.status(production).State, "good")
	for _, via := range []string{master, plant, line} {
		expect(s, "the history", s.history(item, s.at(via)), `-4 1.5 900 2.5 "manual" "NaN"`)
	}
	expect(s, "a relative name's", s.history("level", s.at(line), "--count=2"), `-4 1.5`)
	expect(s, "a span", s.history(item, "--from=2026-03-01 09:00", "--to=1772352120000", "--timezone=Europe/Berlin"), `1.5 900 2.5`)
	expect(s, "with bounds", s.history(item, "--from=2026-03-01T08:00:31Z", "--to=2026-03-01T08:00:32Z", "--bounds"), `2.5 "manual"`)
	expect(s, "with a point at its start", s.history(item, "--from=2026-03-01T08:00:00Z", "--to=2026-03-01T08:00:01Z", "--bounds"), `1.5 900`)
	expect(s, "an empty span", s.history(item, "--from=now", "--to=now"), "")
	s.contains(s.ctl("history", item), "2026-03-01T08:00:30Z  900       int64    bad")
	expect(s, "the figures", s.ctl("history", item, "--interval=1m", "-o", "csv"), `time,count,min,max,mean,first,last,uncertain,bad
2026-03-01T07:59:00Z,1,-4,-4,-4.0,-4,-4,0,0
2026-03-01T08:00:00Z,2,1.5,2.5,2.0,1.5,2.5,1,1
2026-03-01T08:02:00Z,1,,,,manual,manual,0,0
2026-03-01T08:03:00Z,0,,,,,,0,1
`)
	s.contains(s.ctl("history", item, "--intervals=2"), "\n2026-03-01T08:01:30Z  1 ")
	s.contains(s.ctl("history", item, "--interval=1d", "--from=36500d", "-o", "json"), `"count": 4`)
	s.contains(s.ctl("history", item, "--intervals=1", "-o", "yaml"), "count: 4\n  min: -4\n  max: 2.5\n  mean: 0.0\n  first: -4\n  last: manual")

	s.refused("the nearest is "+item, "history", line+"/levl")
	s.refused("only an item has a history", "history", line)
	s.refused("before it starts", "history", item, "--from=now", "--to=-1h")
	s.refused("--from: the time \"2026-03-01\" has no zone", "history", item, "--from=2026-03-01")
	s.refused("an interval longer than 0", "history", item, "--interval=0s")
	s.refused("is not an archive", "history", item, "--archive", buffer)
	s.refused("is limited to", "history", item, "--token", s.addUser("guest", "--role=viewer", "--under", buffer))
	s.ctl("set", line, "archive=none")
	s.refused(`"none", which has no archive`, "history", item)
	expect(s, "a named archive's", s.history(item, "--archive", production, "--count=1"), "-4")

	s.contains(s.ctl("history", item, "--archive", production, "--interval=1d", "--timezone=Europe/Berlin"), "\n2026-02-28T23:00:00Z  4 ")

	s.contains(s.ctl("set", production, "retention=1d", "-o", "json"), "deletes its points older than 24h0m0s for good")
	await(s, "the expired history", "", func() string { return s.history(item, "--archive", production, "--bounds", "--from=now") })
	s.ctl("set", production, "retention=")
	await(s, "the history after a slip", "-4", func() string { return s.history(item, "--archive", production, "--count=1") })
	s.contains(s.ctl("rm", siteStore, "--dry-run", "-o", "json"), "no longer shown, and stays in archives/")
}

func TestHistoryIsPagedAndItsCSVReadsBack(t *testing.T) {
	s := archivingSite(t, siteStore)
	var points []client.Point
	for _, v := range []any{"=1+1", " @a", "-2", "a;=b", "two\r\nlines", `"q",`, "", " ", "NULL", []byte{0xf8}, []byte{}, nil, true, 1.234, -1e300,
		math.Inf(-1), float32(0.1), uint64(math.MaxUint64), int8(-1), time.Unix(1, 1), []string{"=x;", ""}} {
		points = append(points, client.Point{Item: "odd, \"one\"", Value: v, Time: time.Unix(1e9, 1), Quality: 0x40000001})
	}
	for n := range 60_000 {
		points = append(points, client.Point{Item: points[0].Item, Value: n, Time: time.Unix(2e9, 0)})
	}
	s.check(s.client(line).Push(t.Context(), points...))
	s.awaitLedger(siteStore, delivered(len(points)))
	item, twin := line+`/odd, "one"`, line+`/odd, "twin"`
	csv := s.ctl("history", item, "-o", "csv")
	for _, formula := range []string{",=", `,"=`, ";=", ",-I", ",+", " @a,", `," @`} {
		expect(s, "a cell with "+formula, strings.Contains(csv, formula), false)
	}
	s.ctl("push", s.file(strings.ReplaceAll(csv, `""one""`, `""twin""`)))
	s.awaitLedger(siteStore, delivered(2*len(points)))
	first, second := s.ctl("history", item, "-o", "json"), s.ctl("history", twin, "-o", "json")
	if expect(s, "the lines", strings.Count(first, "\n"), len(points)+2); first != strings.ReplaceAll(second, "twin", "one") {
		t.Errorf("the points came back as %.4000s", second)
	}
	_, err := api.NewHistoryServiceClient(s.client(line).Conn()).Raw(t.Context(), &api.RawRequest{Span: &api.Span{Path: item}, Page: "?"})
	s.contains(fmt.Sprint(err), "is not a next_page")
}

func TestRowsAndColumnsHaveTheSamePointsInPagesThatAnyClientTakes(t *testing.T) {
	s, large := archivingSite(t, siteStore), strings.Repeat("x", 3<<19)
	var points []client.Point
	for i, v := range []any{large, large, nil, true, int8(-1), uint64(math.MaxUint64), float32(0.1), math.NaN(), "", "é", []byte{0xff},
		time.Unix(1, 1), []float32{}, []string{"a", ""}, []bool{true}, large} {
		points = append(points, client.Point{Item: "a", Value: v, Time: time.Unix(0, int64(10*i-50)), Quality: uint32(i)})
	}
	s.check(s.client(line).Push(t.Context(), points...))
	s.awaitLedger(siteStore, delivered(len(points)))
	history := api.NewHistoryServiceClient(s.client(line).Conn())
	read := func(columns bool) (rows []*api.Point) {
		// The first and the last point are the bounds.
		req := &api.RawRequest{Span: &api.Span{Path: "a", FromNs: new(int64(-45)), ToNs: new(int64(95))}, Bounds: true, Columns: columns}
		for more := true; more; more = req.Page != "" {
			page, err := history.Raw(t.Context(), req, grpc.MaxCallRecvMsgSize(4<<20))
			s.check(err)
			expect(s, "whether it has columns", page.Columns != nil, columns)
			some, err := wire.FromPage(page.Columns)
			s.check(err)
			for p := range some.All() {
				rows = append(rows, wire.ToPoint("", p))
			}
			rows, req.Page = append(rows, page.Points...), page.NextPage
		}
		return rows
	}
	rows, fromColumns := read(false), read(true)
	expect(s, "whether both forms agree", slices.EqualFunc(rows, fromColumns, func(a, b *api.Point) bool { return proto.Equal(a, b) }), true)
	expect(s, "the points", len(rows), len(points))
	for i, row := range rows {
		expect(s, "a point's time and quality", fmt.Sprint(row.GetTimeNs(), row.Quality), fmt.Sprint(10*i-50, i))
	}
}

func TestHistoryFollowsItsItem(t *testing.T) {
	s := archivingSite(t, siteStore)
	s.pushTo(line, "a", 1)
	s.awaitListed(line + "/a")
	s.ctl("mv", line+"/a", line+"/pump/b")
	s.pushTo(line, "pump/b", 2)
	s.pushTo(line, "a", 7)
	s.awaitListed(line + "/a")
	s.awaitLedger(siteStore, delivered(3))
	s.ctl("mv", line, plant+"/Mill")
	s.awaitHistory(plant+"/Mill/pump/b", 1, 2)
	s.awaitHistory(plant+"/Mill/a", 7, 7)
	s.ctl("mv", plant+"/Mill", line)

	// Both sides create the same path.
	s.stop(plant)
	s.pushTo(line, "both", 1)
	s.ctl("create", "Item", line+"/both")
	s.start(plant)
	await(s, "the alias", true, func() bool { return strings.Contains(s.ctl("log", line+"/both"), "alias") })
	s.ctl("mv", line+"/both", line+"/one")
	s.pushTo(line, "one", 2)
	s.awaitHistory(line+"/one", 1, 2)

	s.ctl("mv", siteStore, plant+"/Stores/History")
	s.awaitHistory(line+"/one", 1, 2)

	s.pushTo(line, "gone", 1)
	s.awaitListed(line + "/gone")
	s.awaitHistory(line+"/gone", 1, 1)
	s.ctl("rm", line+"/gone")
	s.awaitHistory(line+"/gone", 1, 1)
	s.pushTo(line, "gone", 2)
	s.awaitHistory(line+"/gone", 1, 2)

	// An item that passes through a removed one's path takes only its own points along.
	s.awaitListed(line + "/gone")
	s.ctl("rm", line+"/gone")
	s.pushTo(line, "passing", 3)
	s.awaitListed(line + "/passing")
	s.ctl("mv", line+"/passing", line+"/gone")
	s.pushTo(line, "gone", 4)
	s.awaitHistory(line+"/gone", 1, 4)
	s.ctl("mv", line+"/gone", line+"/passed")
	s.awaitHistory(line+"/passed", 3, 4)
	s.awaitHistory(line+"/gone", 1, 2)
	s.refused("its points are on its host's disk", "mv", plant+"/Stores/History", line+"/History")
}

func TestASiteKeepsItsHistoryWhileCutOffAndRestored(t *testing.T) {
	s := archivingSite(t, production, siteStore)
	s.stop(master)
	s.stop(line)
	data, saved := s.nodes[line].Data, filepath.Join(t.TempDir(), "saved")
	s.check(os.CopyFS(saved, os.DirFS(data)))
	s.start(line)
	s.push(line, 1, 3)
	s.awaitHistory(line+"/flow", 1, 3, s.at(line))

	// The restored folder gives the same id and the same saf_id to another item.
	s.stop(line)
	s.check(os.RemoveAll(data))
	s.check(os.CopyFS(data, os.DirFS(saved)))
	s.start(line)
	s.pushTo(line, "speed", 7)
	s.stop(plant)
	s.start(plant)
	s.awaitHistory(line+"/speed", 7, 7, s.at(plant))
	s.awaitHistory(line+"/flow", 1, 3, s.at(plant))

	// The master renames the connector before it hears of the item.
	s.stop(line)
	s.start(master)
	s.insist("mv", line, plant+"/Mill")
	s.start(line)
	s.awaitListed(plant + "/Mill/speed")
	s.ctl("mv", plant+"/Mill/speed", plant+"/Mill/rpm")
	s.pushTo(line, "rpm", 8)
	s.awaitHistory(plant+"/Mill/rpm", 7, 8, s.at(plant))
	s.awaitHistory(line+"/flow", 1, 3, "--archive", siteStore)
}

func TestAnArchiveOnAConnectorAndHistoryInAScript(t *testing.T) {
	s, reader := archivingSite(t, buffer), line+"/Reader"
	s.ctl("create", "Connector", neighbour)
	s.join(neighbour)
	s.ctl("create", "Archive", neighbour+"/History", "min_free_space=1000TiB")
	s.useStores(neighbour + "/History")
	for n := range 3 {
		s.check(s.client(line).Push(t.Context(), client.Point{Item: "a", Value: n + 1, Time: time.UnixMilli(int64(1000 * (n + 1)))}))
	}
	s.contains(s.awaitState(neighbour+"/History", "bad").LastError, "less free space than min_free_space")
	expect(s, "the ledger", s.status(neighbour+"/History").Ledger, ledger{Accepted: 3, Queued: 3})
	s.ctl("set", neighbour+"/History", "min_free_space=1MiB")
	s.awaitLedger(neighbour+"/History", delivered(3))
	s.awaitListed(line + "/a")
	s.ctl("mv", line+"/a", line+"/b")
	s.awaitHistory(line+"/b", 1, 3, s.at(neighbour))

	s.addBuffer(reader, `
local function show(...)
  local rs, more = syslib.getrawhistory("b", ...)
  local seen = {}
  for t, v, q in rs() do seen[#seen + 1] = t .. "=" .. v .. "/" .. q end
  print(table.concat(seen, " "), more)
end
show(false, 1000, 3000)
show(true, 1500, 2500)
show(false, 0, 9000, 2)
print(pcall(syslib.getrawhistory, "c", false, 0, 1))
return function() end`, "limits.latency=10ms")
	await(s, "the lines printed", 4, func() int { return len(s.printed(reader)) })
	printed := s.printed(reader)
	expect(s, "the log", strings.Join(printed[:3], "|"), "1000=1/0 2000=2/0\tfalse|1000=1/0 2000=2/0 3000=3/0\tfalse|1000=1/0 2000=2/0\ttrue")
	s.contains(printed[3], line+"/c does not exist")
}

func TestTheMastersArchiveOutlastsAnyOneNode(t *testing.T) {
	s := archivingSite(t, production)
	s.push(line, 1, 10)
	s.awaitLedger(production, delivered(10))
	s.addMembers(second, third)
	s.insist("cluster", "handover", s.nodes[master].Listen)
	for round, name := range []string{master, second, third} {
		s.stop(name)
		s.check(os.RemoveAll(filepath.Join(s.nodes[name].Data, "archives")))
		s.push(line, 10*round+11, 10*round+20)
		s.awaitHistory(line+"/flow", 1, 10*round+20, s.at(line))
		status := func() objectStatus { return s.status(production, s.at(plant)) }
		await(s, "the ledger", delivered(10*round+20), func() ledger { return status().Ledger })
		await(s, "a warning", true, func() bool { return strings.Contains(fmt.Sprint(status().Warnings), "is behind") })
		s.start(name)
		await(s, "the state and warnings", "good []", func() string { now := status(); return fmt.Sprint(now.State, " ", now.Warnings) })
	}
}

func TestAnArchiveDeletesNothingSoonAfterARestore(t *testing.T) {
	s, history := newSite(t, logEach), plant+"/History"
	s.ctl("create", "Archive", history, "retention=1d")
	restore := s.restorable()
	s.ctl("set", history, "retention=")
	restore()
	s.awaitWarning(history, "points past the retention are hidden, and not deleted until")
	s.ctl("set", history, "description=checked")
	await(s, "the warnings", 0, func() int { return len(s.status(history).Warnings) })
}
