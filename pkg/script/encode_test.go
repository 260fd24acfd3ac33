package script_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

const (
	// bare makes messages such as {"values":[{"id":"PATH","value":1.0}]}.
	bare = `json = {include_quality = false, include_timestamp = false}`

	sendAndAck = `local ok, err, context = sink:SEND(messages)
		if context.last_id then iter:ack(context.last_id) end
		if not ok then error(err) end`
)

func message(values ...string) string {
	for i, v := range values {
		values[i] = fmt.Sprintf(`{"id":%q,"value":%s}`, flow, v)
	}
	return `{"values":[` + strings.Join(values, ",") + `]}`
}

// clusters is a Kafka sink with failover, whose registries give every schema their cluster's number.
type clusters struct {
	script.Sink
	target  sink.Target
	result  *sink.Result // nil confirms all
	asked   int
	batches []string
}

func (c *clusters) use(config *script.Config) { c.Sink, config.Sink = config.Sink, c }

func (c *clusters) Settings() *kind.Sink {
	k := &kind.Kafka{Topic: "plant"}
	k.SchemaRegistry = &kind.SchemaRegistry{}
	return &kind.Sink{Kafka: k}
}

func (c *clusters) Target(context.Context, sink.Message) (sink.Target, error) { return c.target, nil }

func (c *clusters) Registry(cluster sink.Cluster) payload.Registry { return registryOf{c, cluster} }

func (c *clusters) Send(ctx context.Context, b sink.Batch) (int, error) {
	return c.SendEncoded(ctx, b).Settled, nil
}

func (c *clusters) SendEncoded(ctx context.Context, b sink.Batch) sink.Result {
	if first := b.Messages[0].Payload; first[0] == 0 {
		c.batches = append(c.batches, fmt.Sprintf("id %d to %d", binary.BigEndian.Uint32(first[1:]), b.Cluster))
		return sink.Result{Settled: len(b.Messages)}
	} else if c.result != nil {
		return *c.result
	}
	return c.Sink.SendEncoded(ctx, b)
}

type registryOf struct {
	*clusters
	cluster sink.Cluster
}

func (r registryOf) ID(context.Context, string, string) (uint32, error) {
	r.asked++
	return uint32(r.cluster), nil
}

func TestEncodeSplitsToFitAndSetsAsideWhatCannot(t *testing.T) {
	broker := &clusters{target: sink.Target{Cluster: sink.Primary, MaxPayload: len(message("1", "2")) + len(line)}}
	r := start(t, prelude+`local messages = iter:encode{encoding = "json", `+bare+`}; `+sendAndAck, broker.use)
	route := `sent topic="plant" key="` + line + `": `
	r.succeeds(values(vqt.IntValue(1), vqt.IntValue(2), vqt.StringValue(strings.Repeat("x", 100)), vqt.IntValue(4)),
		fmt.Sprintf("set aside point 3: a message with this point alone takes %d bytes, and the limit is %d", len(message(`""`))+100, len(message("1", "2"))),
		route+message("1", "2"), route+message("4"), "acked: up to point 4")
}

func TestEncodeAcknowledgesTheConfirmedPrefix(t *testing.T) {
	broker := &clusters{target: sink.Target{Cluster: sink.Primary, MaxPayload: len(message("1.0", "2.0")) + len(line)}}
	r := start(t, prelude+`local messages = iter:encode{encoding = "json", `+bare+`}; `+sendAndAck, broker.use)
	down := errors.New("down")

	broker.result = &sink.Result{Err: down}
	r.fails(numbers(5), "down")
	broker.result = &sink.Result{Settled: 1, Err: down}
	r.fails(numbers(5), "down", "acked: up to point 2")
	broker.result = &sink.Result{Settled: 2, Rejected: []sink.Rejection{{Index: 1, Reason: "refused"}}, Err: down}
	r.fails(numbers(5), "down", "set aside point 3: refused", "set aside point 4: refused", "acked: up to point 4")
}

func TestEncodeLeavesOutWhatIsAcknowledgedOrSetAside(t *testing.T) {
	r := start(t, prelude+fmt.Sprintf(`iter:ack(%d); iter:setaside(%d)
		local messages = iter:encode{topic = "{name}", %s}; %s`, first, first+12, bare, sendAndAck))
	c := numbers(4)
	c.IDs = []script.Run{{FirstID: first, Count: 2}, {FirstID: first + 12, Count: 2}}
	r.succeeds(c, "acked: up to point 1", "set aside point 3: set aside by the script",
		`sent topic="flow": `+message("2.0", "4.0"), "acked: up to point 4")
}

func TestEncodeWithNoMessages(t *testing.T) {
	r := start(t, prelude+`local messages = iter:encode{format = "kura_raw"}; `+sendAndAck)
	r.succeeds(numbers(0))
	r.succeeds(numbers(1), "set aside point 1: a raw body is a string or bytes, not float64", "acked: up to point 1")
}

func TestSchemaIDsGoOnlyToTheirCluster(t *testing.T) {
	broker := &clusters{target: sink.Target{Cluster: sink.Primary, MaxPayload: 1000}}
	r := start(t, prelude+`local messages = iter:encode(); sink:SEND(messages); sink:SEND({messages[1]})`, broker.use)
	r.succeeds(numbers(2))
	r.succeeds(numbers(2))
	broker.target.Cluster = sink.Failover
	r.succeeds(numbers(2))
	want := strings.Repeat("id 1 to 1, ", 4) + "id 2 to 2, id 2 to 2"
	if got := strings.Join(broker.batches, ", "); got != want || broker.asked != 2 {
		t.Errorf("sent %s, after asking %d times", got, broker.asked)
	}
}

func TestEncodedMessagesAreAList(t *testing.T) {
	const single = `iter:encode{batched = false, ` + bare + `}`
	gives(t, map[string]string{
		"#" + single:                        "3",
		single + "[2].payload":              message("2.0"),
		single + "[2].topic":                "t",
		single + "[4], " + single + "[1.5]": "nil nil",
		single + ":lastid(2)":               fmt.Sprint(first + 1),
		single + ":lastid(0)":               "nil",
		"select(2, iter:encode())":          fmt.Sprint(first + 2),
		`iter:encode{format = "isa95"}[1].payload:match('"metadata":%b{}')`: `"metadata":{"password":"<redacted>"}`,
		`iter:encode{encoding = "single_object"}[1].payload:byte(1, 2)`:     "195 1",
		`iter:encode{format = "kura_json"}[1].payload:match("^{.sentOn")`:   `{"sentOn`,
		`iter:encode{format = "avro", encoding = "json", avro = {mapping = {{field = "u", source = "units"}},
			schema = '{"type": "record", "name": "R", "fields": [{"name": "u", "type": ["null", "string"]}]}'}}[1].payload`: `{"u":"l/s"}`,
	})
	start(t, prelude+`sink:SETWRITECALLBACK(function(data)
			for i, m in pairs(data) do print(i .. m.topic) end
			for i, m in ipairs(data) do print(m.topic .. i) end
		end)
		sink:SEND(`+single+`)`).
		succeeds(numbers(2), "1t", "2t", "t1", "t2", `sent topic="t": `+message("1.0"), `sent topic="t": `+message("2.0"))
}

func TestEncodeRefuses(t *testing.T) {
	refuses(t, map[string]string{
		`iter:encode{fromat = "json"}`:                          `encode: fromat: unknown property; the nearest is "format"`,
		`iter:encode{format = "xml"}`:                           "encode: format: expected one of json",
		`iter:encode{encoding = "registry"}`:                    "needs a Kafka sink with a schema_registry",
		`iter:encode{topic = "{tag}"}`:                          "encode: topic: unknown placeholder",
		`iter:encode("json")`:                                   `takes a table of settings, not "json"`,
		`iter:encode{format = print}`:                           "function",
		`iter:encode():lastid(2)`:                               "from 0 to 1",
		`iter:encode()[1] = "x"`:                                "cannot be changed",
		`local m = iter:encode(); iter:encode(); sink:SEND(m)`:  "has replaced these messages",
		`for i = 1, 17 do iter:encode{topic = tostring(i)} end`: "at most 16 different settings",
	})
	r := start(t, prelude+`if KEPT then sink:SEND(KEPT) end; KEPT = iter:encode()`)
	r.succeeds(numbers(1))
	r.fails(numbers(1), "belong to an earlier call")

	r = start(t, prelude+`iter:encode{topic = tostring(#iter)}`, func(c *script.Config) { c.MaxMemory = 1 << 20 })
	for n := range 40 {
		r.succeeds(numbers(n))
	}
	r.fails(numbers(20_000), "raise processing.max_memory")
}

func TestEncodeReadsEveryPointAsFarAsTheStateGoes(t *testing.T) {
	r := start(t, prelude+fmt.Sprintf(`print(iter.state.sent); iter:encode(); iter:ack(%d); iter.state.sent = #iter`, first))
	r.succeeds(numbers(2), "nil", "acked: up to point 1")
	r.succeeds(numbers(1), "nil", "acked: up to point 1")
	r.succeeds(numbers(1), "1", "acked: up to point 1")
}
