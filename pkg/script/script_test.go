package script_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"penstock/pkg/script"
)

func TestChunkRunsAfreshInEachCall(t *testing.T) {
	r := start(t, `
		local iter = ...
		local mine = 0
		local newest
		for saf_id, _, v in iter() do
			newest, mine, all = saf_id, mine + v, (all or 0) + v
		end
		print(mine, all)
		if newest then iter:deleteupto(newest) end`)
	r.succeeds(numbers(3), "6\t6", "acked: up to point 3")
	r.succeeds(numbers(2), "3\t9", "acked: up to point 2")
	r.succeeds(&script.Call{}, "0\t9")
}

func TestReturnedFunctionKeepsItsUpvalues(t *testing.T) {
	r := start(t, `
		print("loaded")
		local calls = 0
		local function bump() calls = calls + 1 end
		return function(...)
			local iter = ...
			bump()
			if iter.length == 0 then error("empty") end
			print(calls)
			return function() print("a result is not kept") end
		end`)
	r.succeeds(numbers(1), "loaded", "1")
	r.succeeds(numbers(1), "2")
	r.fails(numbers(0), "script:8: empty")
	r.succeeds(numbers(1), "4")
}

func TestInstancesShareNothing(t *testing.T) {
	const source = `print(seen, syslib.mark); seen, syslib.mark = true, true`
	start(t, source).succeeds(numbers(0), "nil\tnil")
	start(t, source).succeeds(numbers(0), "nil\tnil")
}

func TestSyntaxErrorNamesItsLine(t *testing.T) {
	if _, err := script.Compile("local a = 1\nlocal b = = 2"); err == nil || !strings.HasPrefix(err.Error(), "script:2:") {
		t.Fatal(err)
	}
}

func TestFaultyScriptFailsOnlyItsCall(t *testing.T) {
	for fault, message := range map[string]string{
		"local x = iter.nothing.here": "script:3:",
		"while true do end":           "script:3:",
	} {
		r := start(t, fmt.Sprintf(`local iter = ...
			for saf_id, _, v in iter() do
				if v == 3 then %s end
				iter:ack(saf_id)
			end`, fault), func(c *script.Config) { c.Timeout = 3 * time.Second })
		r.fails(numbers(4), message, "acked: up to point 2")
		r.succeeds(numbers(2), "acked: up to point 2")
	}
}

func TestCaughtErrorLeavesClosuresAttached(t *testing.T) {
	start(t, `
		local iter = ...
		local sum = 0
		for _, _, v in iter() do
			pcall(function() sum = sum + v; syslib.setvalue("count", 0.5) end)
			pcall(iter.ack, iter, nil)
			sum = sum + 10
		end
		print(sum)`).succeeds(numbers(3), "36")
}

// Between uses, only the Go side holds the state and the callbacks.
func TestMemoryLimitCountsWhatIsHandedOver(t *testing.T) {
	for _, source := range []string{
		`for i = 1, 100 do local text = ("x"):rep(100000); iter.state["k"] = {text, iter.state.k} end`,
		`local function hold() local kept = ("x"):rep(3 << 20); sink:SETLOGCALLBACK(function() return kept end) end
		 hold(); do local _, _, _, _, _, _, _, _ end; print(#("x"):rep(3 << 20))`,
	} {
		start(t, prelude+source, func(c *script.Config) { c.MaxMemory = 4 << 20 }).fails(numbers(1), "not enough memory")
	}
}

func TestStopInterruptsTheScript(t *testing.T) {
	for _, source := range []string{"while true do end", "syslib.sleep(20000)", "while true do pcall(syslib.sleep, 1) end"} {
		ctx, cancel := context.WithCancel(t.Context())
		r := start(t, "syslib.now(); "+source, func(c *script.Config) {
			c.Now = func() time.Time { cancel(); return now }
		})
		if err := r.instance.Call(ctx, numbers(0)); err == nil || !strings.Contains(err.Error(), "canceled") {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestIDsMustCoverThePoints(t *testing.T) {
	c := numbers(3)
	c.IDs[0].Count = 2
	start(t, `print("ran")`).fails(c, "2 ids for 3 points")
}

func TestRequire(t *testing.T) {
	r := start(t, `
		print(require("near"), require("far").loads, require("far").loads)
		package.loaded.far = nil
		print(require("far").loads)
		print(require("rapidjson").encode({1}), require("dkjson").decode("[2]")[1])
		require("absent")`)
	r.fails(numbers(0), "absent", "buffer\t1\t1", "2", "[1]\t2")
}
