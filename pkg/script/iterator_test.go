package script_test

import (
	"fmt"
	"strconv"
	"testing"

	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/vqt"
)

func TestLoopYieldsEveryColumn(t *testing.T) {
	c := callOf(
		vqt.Point{Value: vqt.FloatValue(1.5), Time: 1700000000001_000002},
		vqt.Point{Quality: vqt.Bad, Time: 1700000000001_000002},
		vqt.Point{Value: vqt.StringValue("on"), Quality: vqt.Uncertain, Time: -1},
		vqt.Point{Value: vqt.BoolValue(false)},
	)
	c.IDs = []script.Run{{FirstID: first, Count: 2}, {FirstID: first + 5}, {FirstID: first + 9, Count: 2}}
	start(t, `for saf_id, prp_id, v, q, t, d, ns in (...)() do print(saf_id, prp_id & ~0xffff, v, q, t, d, ns) end`).succeeds(c,
		"4294967297\t1099511627776\t1.5\t0\t1700000000001\t5\t2",
		"4294967298\t1099511627776\tnil\t2147483648\t1700000000001\t0\t2",
		"4294967306\t1099511627776\ton\t1073741824\t-1\t8\t999999",
		"4294967307\t1099511627776\tfalse\t0\t0\t11\t0")
}

func TestLoopsAreIndependent(t *testing.T) {
	start(t, `
		local iter = ...
		for saf_id, _, a in iter() do
			iter:ack(saf_id)
			for _, _, b in iter() do print(a * 10 + b) end
		end
		local step = iter()
		print(select(3, step()) == 1, step() ~= nil, step() == nil, step() == nil)`).
		succeeds(numbers(2), "acked: up to point 1", "11", "12", "acked: up to point 2", "21", "22", "true\ttrue\ttrue\ttrue")
}

func TestIteratorFields(t *testing.T) {
	source := strconv.FormatUint(model.MasterID, 10)
	gives(t, map[string]string{
		"iter.length, #iter, iter.epoch, iter.other": "3 3 7 nil",
		"iter.size":                                     strconv.Itoa(numbers(3).Points.Size()),
		"iter.compoid, iter.sendercompoid":              source + " " + source,
		"iter.senderoid, iter.senderaddr":               source + " " + source,
		"iter.consumeraddr == syslib.getself():numid()": "true",
	})
}

func TestAckCountsAcrossGaps(t *testing.T) {
	for offset, want := range map[uint64]int{0: 1, 1: 2, 10: 3, 12: 5, 2: 0, 9: 0, 13: 0} {
		c := numbers(5)
		c.IDs = []script.Run{{FirstID: first, Count: 2}, {FirstID: first + 10, Count: 3}}
		r := start(t, fmt.Sprintf("(...):ack(%d)", first+offset))
		if err := r.call(c); r.Acked != want || (err != nil) != (want == 0) {
			t.Errorf("offset %d: acknowledged %d, want %d; error %v", offset, r.Acked, want, err)
		}
	}
}

func TestIDsAreFoundInAnyOrder(t *testing.T) {
	c := numbers(3)
	c.IDs = []script.Run{{FirstID: first, Count: 1}, {FirstID: first + 2, Count: 1}, {FirstID: first + 4, Count: 1}}
	start(t, `for _, offset in ipairs({2, 4, 0}) do (...):setaside(4294967297 + offset, offset) end`).
		succeeds(c, "set aside point 2: 2", "set aside point 3: 4", "set aside point 1: 0")
}

func TestRepeatedAckDoesNothing(t *testing.T) {
	c := numbers(3)
	c.IDs[0].FirstID, c.Acked = first+10, first+9
	start(t, `local iter = ...; iter:ack(4294967299); print("old"); iter:ack(4294967308); iter:ack(4294967307)`).
		succeeds(c, "old", "acked: up to point 2")
	// Not even with earlier acks is a count taken for an id.
	start(t, `local iter = ...; iter:ack(iter.length)`).fails(c, "saf_id 3 was never delivered")
}

func TestSetAside(t *testing.T) {
	start(t, `
		local iter = ...
		iter:setaside(4294967298, "too cold")
		iter:setaside(4294967298, "again")
		iter:setaside(4294967299)
		iter:ack(4294967297)
		iter:setaside(4294967297)`).
		fails(numbers(3), "already acknowledged",
			"set aside point 2: too cold", "set aside point 3: set aside by the script", "acked: up to point 1")
}

func TestIteratorMisuse(t *testing.T) {
	refuses(t, map[string]string{
		"iter:ack()":                "a saf_id is expected, not nil",
		"iter:ack('4294967297')":    "a saf_id is expected",
		"iter:ack(4294967297.5)":    "a saf_id is expected",
		"iter:ack(-4294967297)":     "a saf_id is expected",
		"iter:ack(0/0)":             "a saf_id is expected",
		"iter:ack(4294967300)":      "never delivered",
		"iter:setaside(4294967300)": "never delivered",
		"iter.ack(4294967297)":      "with a colon",
		"iter.length = 0":           "only iter.state can",
		"iter.state = 1":            "must be a table",
		"for _ in iter do end":      "for ... in iter() do",
	})
}

func TestIteratorEndsWithItsCall(t *testing.T) {
	for _, use := range []string{"old:ack(4294967297)", "old()", "print(old.length)", "step()"} {
		r := start(t, `local iter = ...; if old then `+use+` end; old, step = iter, iter()`)
		r.succeeds(numbers(2))
		r.fails(numbers(2), "belongs to an earlier call")
	}
}
