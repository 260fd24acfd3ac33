package scripttest_test

import (
	"errors"
	"strings"
	"testing"

	"penstock/pkg/scripttest"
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
