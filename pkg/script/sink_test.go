package script_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/script"
	"penstock/pkg/sink"
)

type sinkFunc func(messages []sink.Message) (acked int, err error)

type sendsBy struct {
	script.Sink
	send sinkFunc
}

func (s sendsBy) Send(_ context.Context, b sink.Batch) (int, error) { return s.send(b.Messages) }

func sendTo(f sinkFunc) func(*script.Config) {
	return func(c *script.Config) { c.Sink = sendsBy{c.Sink, f} }
}

// takes is a broker that confirms the first n messages of each send.
func takes(n int) func(*script.Config) {
	return sendTo(func(messages []sink.Message) (int, error) {
		if len(messages) > n {
			return n, errors.New("not authorized")
		}
		return len(messages), nil
	})
}

func TestSendTakesEveryForm(t *testing.T) {
	start(t, `
		local _, sink = ...
		local function send(messages)
			local ok, err, context = sink:SEND(messages)
			print(ok, err, context.acked)
		end
		send("alone")
		send({})
		send({{payload = "p", topic = "t", key = 7, headers = {z = "1", a = 2}}, "", 1.5, {payload = "q", key = ""}})
		send({"no route is left over"})`).succeeds(numbers(0),
		"sent: alone", "true\tnil\t1",
		"true\tnil\t0",
		`sent topic="t" key="7" header.a="2" header.z="1": p`, `sent: ""`, "sent: 1.5", `sent key="": q`, "true\tnil\t4",
		"sent: no route is left over", "true\tnil\t1")
}

func TestEmptyPayloadIsNoTombstone(t *testing.T) {
	start(t, `print((select(2, ...):SEND("")))`, sendTo(func(messages []sink.Message) (int, error) {
		if messages[0].Payload == nil {
			t.Error("the payload is nil")
		}
		return 1, nil
	})).succeeds(numbers(0), "true")
}

func TestOnlyTheConfirmedPrefixIsAcknowledged(t *testing.T) {
	const source = `
		return function(iter, sink)
			local ids, texts = {}, {}
			for saf_id, prp_id, v in iter() do
				table.insert(ids, saf_id)
				table.insert(texts, ("%s=%s"):format(prp_id, v))
			end
			local ok, err, context = sink:SEND(texts)
			if context.acked ~= 0 then iter:ack(ids[context.acked]) end
			assert(ok, err)
		end`
	start(t, source).succeeds(numbers(2), "sent: 1099511627777=1", "sent: 1099511627777=2", "acked: up to point 2")
	start(t, source, takes(2)).fails(numbers(5), "not authorized", "acked: up to point 2")
	start(t, source, takes(0)).fails(numbers(5), "not authorized")
	start(t, source, sendTo(func([]sink.Message) (int, error) { return 1, nil })).
		fails(numbers(5), "did not confirm", "acked: up to point 1")
	start(t, source, func(c *script.Config) { c.Sink = nil }).fails(numbers(1), "has no sink")
}

func TestCallbacks(t *testing.T) {
	clock := now
	r := start(t, `
		local _, sink = ...
		sink:SETWRITECALLBACK(function(data) print("write", #data, data[1]) end)
		sink:SETSUCCESSCALLBACK(function(data, perf) print("success", #data, perf.count, perf.bytes, perf.duration) end)
		sink:SETERRORCALLBACK(function(data, perf, err) print("error", #data, perf.count, perf.acked, err) end)
		sink:SETLOGCALLBACK(function(text, perf) print("log", text, perf.acked) end)
		return function(iter)
			if iter.length == 2 then sink:SETWRITECALLBACK(nil); sink:SETLOGCALLBACK() end
			sink:SEND(iter.length == 0 and "abc" or {"a", "b"})
		end`, takes(1), func(c *script.Config) {
		c.Now = func() time.Time { clock = clock.Add(2500 * time.Microsecond); return clock }
	})
	r.succeeds(numbers(0), "write\t1\tabc", "log\tsent 1 of 1 messages\t1", "success\t1\t1\t3\t2.5")
	r.succeeds(numbers(1), "write\t2\ta", "log\tsent 1 of 2 messages: not authorized\t1", "error\t2\t2\t1\tnot authorized")
	r.succeeds(numbers(2), "error\t2\t2\t1\tnot authorized")
}

func TestCallbackMaySendOrFail(t *testing.T) {
	start(t, `
		local _, sink = ...
		sink:SEND({"a", "b"})
		sink:SETWRITECALLBACK(function(data) if data[1] == "outer" then sink:SEND("inner") end end)
		sink:SEND("outer")
		sink:SETWRITECALLBACK(function() error("vetoed") end)
		sink:SEND("never")`).fails(numbers(0), "script:6: vetoed", "sent: a", "sent: b", "sent: inner", "sent: outer")
}

func TestWaitForTheBrokerIsNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start(t, `select(2, ...):SEND("a"); for _ = 1, 100000 do end; print("done")`, sendTo(func([]sink.Message) (int, error) {
			<-time.After(time.Hour)
			return 1, nil
		})).succeeds(numbers(0), "done")
	})
}

func TestBadMessageSendsNothing(t *testing.T) {
	refuses(t, map[string]string{
		`sink.SEND("a")`:                                   "with a colon",
		`sink:SEND()`:                                      "not nil",
		`sink:SEND({payload = "a"})`:                       "not a list",
		`sink:SEND({"a", topic = "t"})`:                    "not a list",
		`sink:SEND({"a", nil, "c"})`:                       "message 2",
		`sink:SEND({"a", true})`:                           "message 2",
		`sink:SEND({"a", {topic = "t"}})`:                  "no payload",
		`sink:SEND({{payload = {}}})`:                      "the payload must be",
		`sink:SEND({{payload = "a", topik = "t"}})`:        `unknown field "topik"`,
		`sink:SEND({{payload = "a", headers = "h"}})`:      "headers must be a table",
		`sink:SEND({{payload = "a", headers = {"h"}}})`:    "a header's name",
		`sink:SEND({{payload = "a", headers = {h = {}}}})`: `header "h"`,
		`sink:SETLOGCALLBACK("f")`:                         "function expected",
	})
}
