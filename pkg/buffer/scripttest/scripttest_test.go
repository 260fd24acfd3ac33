package scripttest_test

import (
	"errors"
	"strings"
	"testing"

	"penstock/pkg/buffer/scripttest"
	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// withPoints gives each name one point, with the values 1, 2 and so on.
func withPoints(o scripttest.Options, names ...string) scripttest.Options {
	o.Names = names
	for i := range names {
		o.Points.Append(vqt.Point{Item: uint64(i), Value: vqt.FloatValue(float64(i + 1))})
	}
	return o
}

func object(path, kind, properties string) *penstockv1.Edit {
	return &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_PUT, Path: "/System/Core/" + path, Kind: kind, Properties: properties}
}

func expect(t *testing.T, source string, options scripttest.Options, lines ...string) (scripttest.Summary, error) {
	t.Helper()
	var out strings.Builder
	summary, err := scripttest.Run(t.Context(), source, options, &out)
	if difference := scripttest.Compare(strings.Join(lines, "\n"), out.String()); difference != nil {
		t.Fatalf("%v\n%serror: %v", difference, &out, err)
	}
	return summary, err
}

func TestTranscript(t *testing.T) {
	summary, err := expect(t, `
		local iter, sink = ...
		for saf_id, prp_id, v in iter() do
			if v == 1 then
				print(syslib.getobject(prp_id):path())
				sink:SEND({"plain", {payload = "two\nlines", key = "k"}})
				syslib.setvalue("out", v)
				syslib.setvalue("out", "x", 0x80000000, 1)
			elseif v == 3 then
				iter:setaside(saf_id, "odd")
			end
			iter:ack(saf_id)
		end`, withPoints(scripttest.Options{CallItems: 2}, "a", "b", "a"),
		"/System/Core/a",
		"sent: plain",
		`sent key="k": "two\nlines"`,
		"wrote /System/Core/out: 1.0 (float64, quality 0x0, now)",
		`wrote /System/Core/out: "x" (string, quality 0x80000000, 1970-01-01T00:00:00.001Z)`,
		"acked: up to point 2",
		"set aside point 3: odd",
		"acked: up to point 3")
	if want := (scripttest.Summary{Calls: 2, Points: 3, Acked: 3, Sent: 2, Written: 2, SetAside: 1}); err != nil || summary != want {
		t.Fatalf("got %+v, %v", summary, err)
	}
}

// counter acknowledges one point a call, and counts in a global and in the state.
const counter = `
	local iter = ...
	calls, iter.state.calls = (calls or 0) + 1, (iter.state.calls or 0) + 1
	print(iter.length .. " " .. calls .. " " .. iter.state.calls)
	for saf_id in iter() do return iter:ack(saf_id) end`

func TestRestartKeepsOnlyTheState(t *testing.T) {
	for restart, calls := range map[bool][2]string{false: {"2", "3"}, true: {"1", "1"}} {
		if _, err := expect(t, counter, withPoints(scripttest.Options{Restart: restart, Idle: true}, "a", "a"),
			"2 1 1", "acked: up to point 1", "1 "+calls[0]+" 2", "acked: up to point 2", "0 "+calls[1]+" 3"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEachSourceHasItsOwnCallsAndState(t *testing.T) {
	for parallel, calls := range map[string]string{"false": "3", "true": "1"} {
		options := withPoints(scripttest.Options{Model: []*penstockv1.Edit{
			object("Line", "Connector", "{}"), object("B", "Buffer", `{"processing": {"parallel": `+parallel+`}}`),
		}}, "a", "Line/b", "c")
		if _, err := expect(t, counter, options,
			"2 1 1", "acked: up to point 1", "1 2 2", "acked: up to point 2", "1 "+calls+" 1", "acked: up to point 1"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFullCallWithNoAckFails(t *testing.T) {
	if _, err := expect(t, "", withPoints(scripttest.Options{}, "a", "a")); err != nil {
		t.Fatal(err)
	}
	_, err := expect(t, "", withPoints(scripttest.Options{CallItems: 2}, "a", "a", "a"),
		"failed: a full call of 2 points was not acknowledged, so the buffer would turn bad: call iter:ack")
	if _, ok := errors.AsType[scripttest.Failure](err); !ok {
		t.Fatal(err)
	}
}

func TestRunsRepeat(t *testing.T) {
	const source = `for saf_id, prp_id in (...)() do print(saf_id, prp_id, syslib.uuid()) end`
	options := withPoints(scripttest.Options{}, "a/b", "a")
	var out strings.Builder
	if _, err := scripttest.Run(t.Context(), source, options, &out); err != nil || strings.Count(out.String(), "\n") != 2 {
		t.Fatal(err, out.String())
	}
	if _, err := expect(t, source, options, out.String()); err != nil {
		t.Fatal(err)
	}
}

func TestPointsThatANodeWouldRefuse(t *testing.T) {
	for message, objects := range map[string][]*penstockv1.Edit{
		"declared as string":  {object("Line/a", "Item", `{"type": "string"}`)},
		"create_items: false": {object("Line", "Connector", `{"create_items": false}`)},
		"with --buffer":       {object("A", "Buffer", "{}"), object("B", "Buffer", "{}")},
	} {
		_, err := expect(t, `print("ran")`, withPoints(scripttest.Options{Model: objects}, "Line/a"))
		if _, failure := errors.AsType[scripttest.Failure](err); err == nil || failure || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}

func TestCompare(t *testing.T) {
	for expected, message := range map[string]string{
		"a\nb\n":     "",
		"a\r\nb":     "",
		"a\nb\n\n":   "",
		"a\n":        "line 2 differs\n  expected: (no more lines)\n  got:      b",
		"a\nb\nc\n":  "line 3 differs\n  expected: c\n  got:      (no more lines)",
		"a \nb\nc\n": "line 1 differs\n  expected: \"a \"\n  got:      a",
	} {
		if err := scripttest.Compare(expected, "a\nb\n"); err == nil && message != "" || err != nil && err.Error() != message {
			t.Errorf("%q: %v", expected, err)
		}
	}
}

func TestHistoryIsTheFileAndTheScriptsWrites(t *testing.T) {
	o := scripttest.Options{Names: []string{"a"}, Model: []*penstockv1.Edit{object("live", "Item", `{"archive": "none"}`), object("new", "Item", "")}}
	for i, ms := range []int64{30, 10, 20, 40, 20} {
		o.Points.Append(vqt.Point{Value: vqt.IntValue(int64(i)), Time: ms * 1e6})
	}
	_, err := expect(t, `
		local function show(...)
			local rs, more = syslib.getrawhistory(...)
			local rows = {}
			for t, v in rs() do rows[#rows + 1] = t .. "=" .. v end
			print("[" .. table.concat(rows, " ") .. "]", more)
		end
		show("a", false, 20, 40)
		show("a", true, 20, 30)
		show("a", true, 31, 32)
		show("a", false, 0, 50, 2)
		show("a", false, 0, 20, 1)
		show("new", true, 0, 50)
		syslib.setvalue("a", 9, 0, 5)
		show("a", false, 0, 20)
		print(pcall(show, "a", false, 2, 1))
		show("live", false, 0, 1)`, o,
		"[20=2 20=4 30=0]\tfalse", "[20=2 20=4 30=0]\tfalse", "[30=0 40=3]\tfalse", "[10=1 20=2]\ttrue", "[10=1]\tfalse", "[]\tfalse",
		"wrote /System/Core/a: 9.0 (float64, quality 0x0, 1970-01-01T00:00:00.005Z)", "[5=9 10=1]\tfalse",
		"false\tscript:3: the span ends at 1970-01-01T00:00:00.001Z, before it starts at 1970-01-01T00:00:00.002Z",
		`failed: script:3: the points of /System/Core/live go to the data store set "none", which has no archive`)
	if err == nil {
		t.Error("the run did not fail")
	}
}
