package script_test

import (
	"bytes"
	"testing"
)

func TestStateSurvivesANewInstance(t *testing.T) {
	writer := start(t, `
		local iter = ...
		iter.state = {
			1, "two", {3}, [1099511627777] = {sum = 0.1}, [0] = "zero", [-1] = "minus", [1.5] = "half", [true] = false,
			nan = 0/0, low = -math.huge, raw = "\0\255", wide = 9007199254740993, least = math.mininteger, empty = {},
		}`)
	writer.succeeds(numbers(0))
	reader := start(t, `
		local s = (...).state
		print(#s, s[1], s[2], s[3][1], s[1099511627777].sum, s[0], s[-1], s[1.5], s[true])
		print(s.nan ~= s.nan, s.low == -math.huge, s.raw == "\0\255", s.wide, s.least, next(s.empty))`)
	reader.State = writer.State
	reader.succeeds(numbers(0),
		"3\t1\ttwo\t3\t0.1\tzero\tminus\thalf\tfalse",
		"true\ttrue\ttrue\t9007199254740993\t-9223372036854775808\tnil")
}

// Sources keep states on disk, so later versions must read these bytes.
func TestStateFormat(t *testing.T) {
	r := start(t, `(...).state = {true, n = 300, f = -2}`)
	r.succeeds(numbers(0))
	if want := []byte("\x01\x07\x03\x01\x02\x06\x01n\x03\xac\x02\x06\x01f\x05\x00\x00\x00\x00\x00\x00\x00\xc0\x00"); !bytes.Equal(r.State, want) {
		t.Fatalf("got %q", r.State)
	}
}

func TestSavedStateCountsTheAcknowledgedPoints(t *testing.T) {
	const count = "s.n = (s.n or 0) + 1"
	for name, c := range map[string]struct {
		loop, after string
		acked       int
		saved       string
	}{
		"one ack at the end":          {count + "; last = id", "iter:ack(last)", 3, "3"},
		"ack, then count":             {"iter:ack(id); " + count, "", 3, "3"},
		"no ack":                      {count, "", 0, "nil"},
		"reads beyond its last ack":   {count + "; if v == 2 then iter:ack(id) end", "", 2, "2"},
		"fails between count and ack": {count + "; assert(v < 3); iter:ack(id)", "", 2, "2"},
		"fails before an early ack":   {"assert(v < 3); iter:ack(id); " + count, "", 2, "2"},
		"stops early":                 {"iter:ack(id); " + count + "; break", "", 1, "1"},
	} {
		r := start(t, `
			local iter = ...
			local s, last = iter.state
			if iter.length == 0 then return print(s.n) end
			for id, _, v in iter() do `+c.loop+` end `+c.after)
		_ = r.call(numbers(3)) // some cases fail on purpose
		acked := r.Acked
		if err := r.call(numbers(0)); err != nil || acked != c.acked || r.output != c.saved+"\n" {
			t.Errorf("%s: acknowledged %d and saved %q, want %d and %s; error %v", name, acked, r.output, c.acked, c.saved, err)
		}
	}
}

func TestStateKeepsSparseIndexes(t *testing.T) {
	r := start(t, `
		local s = (...).state
		print(s[3], s[60000000], #s)
		s[3], s[60000000] = (s[3] or 0) + 1, "far"`)
	r.succeeds(numbers(0), "nil\tnil\t0")
	r.succeeds(numbers(0), "1\tfar\t0")
	r.succeeds(numbers(0), "2\tfar\t0")
}

func TestUnchangedStateIsNotHandedOver(t *testing.T) {
	r := start(t, `local iter = ...; print(iter.state.n); iter:ack(4294967297)`)
	if r.succeeds(numbers(1), "nil", "acked: up to point 1"); r.State != nil {
		t.Fatalf("got the state %q", r.State)
	}
}

func TestStateCanBeCleared(t *testing.T) {
	r := start(t, `local iter = ...; print(iter.state.n); if iter.state.n then iter.state = nil else iter.state.n = 1 end`)
	for _, want := range []string{"nil", "1", "nil"} {
		r.succeeds(numbers(0), want)
	}
}

func TestStateThatCannotBeSavedStopsTheAck(t *testing.T) {
	const ack = "; iter:ack(4294967297)"
	refuses(t, map[string]string{
		"iter.state.a = {b = print}" + ack:                                    `iter.state["a"]["b"] holds a function`,
		"iter.state.a = pump" + ack:                                           "holds a userdata",
		"iter.state[{}] = 1" + ack:                                            "a table as a key",
		"iter.state.a = iter.state" + ack:                                     "holds itself",
		"iter.state.a = ('x'):rep(300000)" + ack:                              "256 KiB",
		"for i = 1, 40000 do iter.state[i] = 0.5 end" + ack:                   "256 KiB",
		"local t = {}; for _ = 1, 30 do t = {t, t} end; iter.state = t" + ack: "256 KiB",
	})
}

func TestDamagedState(t *testing.T) {
	r := start(t, `
		local iter = ...
		local ok, err = pcall(function() return iter.state end)
		print(ok or err:match("damaged"))
		iter.state = {name = "pump", {0.5, 1 << 40}}`)
	r.succeeds(numbers(0), "true")
	whole := r.State
	for size := 1; size < len(whole); size++ {
		r.State = whole[:size]
		r.succeeds(numbers(0), "damaged")
		r.succeeds(numbers(0), "true")
	}
	for _, state := range []string{
		"\x02\x07\x00",     // a newer version
		"\x01\x07\x00\x00", // bytes left over
		"\x01\x07\x05\x01\x00\x00\x00\x00\x00\xf8\x7f\x02\x00", // NaN as a key
	} {
		r.State = []byte(state)
		r.succeeds(numbers(0), "damaged")
	}
}
