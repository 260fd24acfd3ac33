package schema_test

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

func decode[S kind.Spec](t *testing.T, k kind.Name, properties string) S {
	t.Helper()
	spec, err := schema.Decode(k, properties)
	if err != nil {
		t.Fatal(err)
	}
	return spec.(S)
}

// least gives the fewest properties that a kind can have.
func least(k kind.Name) string {
	return cmp.Or(map[kind.Name]string{
		kind.ConnectionKind: `{"mqtt":{"broker":"b"}}`,
		kind.KafkaInputKind: `{"bootstrap_servers":"b","topic":"t"}`,
		kind.MQTTInputKind:  `{"broker":"b","topic":"t"}`,
		kind.OpcUaInputKind: `{"endpoint":"opc.tcp://plc","deadband":0.5}`,
		kind.TopicKind:      `{"mqtt_topic":"t"}`,
		kind.TransformKind:  `{"steps":[{"lua":{"script":"s"}}]}`,
	}[k], schema.None)
}

func TestDefaults(t *testing.T) {
	b := decode[*kind.Buffer](t, kind.BufferKind, "")
	limits := kind.Limits{Latency: time.Second, MinItems: 1, MaxItems: 1_000_000, MaxSize: 16 << 20, CallItems: 65536}
	processing := kind.Processing{RetryLatency: 5 * time.Second, Timeout: 30 * time.Second, MaxMemory: 256 << 20}
	if !b.Enabled || b.Limits != limits || b.Processing != processing || b.DisabledSafMode != kind.Keep || b.Sink != nil {
		t.Errorf("got %+v", b)
	}
	if c := decode[*kind.Core](t, kind.LocalCoreKind, schema.None); c.Journal.MaxSize != 20<<30 || !c.CreateItems {
		t.Errorf("got %+v", c)
	}
}

func TestValuesOverrideDefaults(t *testing.T) {
	b := decode[*kind.Buffer](t, kind.BufferKind, `{"enabled":false,"limits":{"min_items":0,"max_size":"1MiB"},"sink":{"mqtt":{"broker":"b","qos":0,"protocol":5}}}`)
	if m := b.Sink.MQTT; b.Enabled || b.Limits.MinItems != 0 || b.Limits.MaxSize != 1<<20 || m.QoS != 0 || m.Protocol != "5" || m.KeepAlive != 30*time.Second {
		t.Errorf("got %+v and %+v", b, m)
	}
	if item := decode[*kind.Item](t, kind.ItemKind, `{"type":"int16[]"}`); item.Type != vqt.Int16|vqt.Array {
		t.Errorf("got %s", item.Type)
	}
}

// A slip in a tag would otherwise show only when someone uses that property.
func TestDeclarationsAreSound(t *testing.T) {
	for _, d := range kind.All() {
		for _, p := range schema.Explain(d.Name) {
			if p.Name != strings.ToLower(p.Name) || strings.HasSuffix("."+p.Name, ".") || !strings.HasSuffix(p.Doc, ".") {
				t.Errorf("%s: %+v needs a snake_case name and a sentence", d.Name, p)
			}
			for _, value := range append([]string{p.Default, p.Min, p.Max}, p.Enum...) {
				if value == "" {
					continue
				}
				patch, err := schema.Assign(d.Name, append(requiredAround(d.Name, p.Name), p.Name+"="+value))
				if err == nil && !strings.HasPrefix(p.Name, "kafka.") {
					patch, err = schema.Merge(least(d.Name), patch)
				}
				if err == nil {
					_, err = schema.Decode(d.Name, patch)
				}
				// A rule that spans fields may object, and names their section.
				if e, ok := errors.AsType[*schema.Error](err); ok && e.Property != "" && !strings.HasPrefix(p.Name, e.Property+".") {
					t.Errorf("%s: %s=%s: %v", d.Name, p.Name, value, err)
				}
			}
		}
	}
}

// requiredAround sets the required properties of the sections that hold name.
func requiredAround(k kind.Name, name string) (pairs []string) {
	for _, p := range schema.Explain(k) {
		if p.Required && strings.HasPrefix(name, p.Name[:strings.LastIndexByte(p.Name, '.')+1]) {
			pairs = append(pairs, p.Name+"=x")
		}
	}
	return pairs
}

func TestDecodeRefuses(t *testing.T) {
	for _, c := range []struct {
		kind             kind.Name
		properties, want string
	}{
		{"Bufer", `{}`, `unknown kind "Bufer"; the nearest is "Buffer"`},
		{"Item", `[]`, `properties must be a JSON object`},
		{"Item", `{} {}`, `more text follows`},
		{"Item", `{"unit":"bar"}`, `unit: unknown property; the nearest is "units"`},
		{"Item", `{"units":5}`, `units: expected a string: put the value in quotes`},
		{"Item", `{"type":"double"}`, `type: expected a value type`},
		{"Item", `{"enabled":"true"}`, `enabled: expected true or false, not "true"`},
		{"Item", `{"custom":{"tables":{"t":[1]}}}`, `custom.tables.t.0: expected a mapping`},
		{"Buffer", `{"limits":[]}`, `limits: expected a mapping of names to values, not a list`},
		{"Buffer", `{"limits":{"max_items":1.5}}`, `limits.max_items: expected a whole number, not 1.5`},
		{"Buffer", `{"limits":{"max_items":0}}`, `limits.max_items: 0 is below the minimum, 1`},
		{"Buffer", `{"limits":{"latency":"-1s"}}`, `limits.latency: -1s is below the minimum, 1ms`},
		{"Buffer", `{"limits":{"min_size":"1GiB"}}`, `limits: min_size (1GiB) is above max_size (16MiB)`},
		{"Buffer", `{"disabled_saf_mode":"Keep"}`, `expected one of keep, discard, not "Keep"; the nearest is "keep"`},
		{"Buffer", `{"sink":{"kafka":{"servers":"h"}}}`, `the nearest is "sink.kafka.bootstrap_servers"`},
		{"Buffer", `{"sink":{"kafka":{"bootstrap_servers":""}}}`, `sink.kafka.bootstrap_servers: a value is required`},
		{"Buffer", `{"sink":{"kafka":{"bootstrap_servers":"h","partition":4294967296}}}`, `sink.kafka.partition: expected a whole number`},
		{"Buffer", `{"sink":{"mqtt":{"broker":"b","qos":3}}}`, `sink.mqtt.qos: 3 is above the maximum, 2`},
		{"Buffer", `{"sink":{"mqtt":{"broker":"b"},"kafka":{"bootstrap_servers":"h"}}}`, `sink: set kafka or mqtt, not both`},
		{"LocalCore", `{"data_store_sets":[{"name":"a"},{"name":"a"}]}`, `two sets named "a"`},
		{"LocalCore", `{"data_store_sets":[{"name":"none"}]}`, `data_store_sets.0: the name "none" is reserved`},
		{"LocalCore", `{"data_store_sets":[{"name":"a","stores":["/s","/s"]}]}`, `/s is listed twice`},
		{"LocalCore", `{"data_store_sets":[null]}`, `data_store_sets.0.name: a value is required`},
	} {
		if _, err := schema.Decode(c.kind, c.properties); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s\ngot  %v\nwant %s", c.properties, err, c.want)
		}
	}
}

func TestAssign(t *testing.T) {
	for pairs, want := range map[string]string{
		"processing.suppress_acks=true limits.max_items=500 limits.latency=2s": `{"limits":{"latency":"2s","max_items":500},"processing":{"suppress_acks":true}}`,
		"description=007 display_alias=null script=a=b":                        `{"description":"007","display_alias":"null","script":"a=b"}`,
		"description= sink=null":                                               `{"description":null,"sink":null}`,
		"sink.kafka.properties.linger.ms=5":                                    `{"sink":{"kafka":{"properties":{"linger.ms":"5"}}}}`,
		`custom.tables.t=[{"a":1}]`:                                            `{"custom":{"tables":{"t":[{"a":1}]}}}`,
		"enabled":                                                              `"enabled" is not NAME=VALUE`,
		"limits.latncy=1s":                                                     `limits.latncy: unknown property; the nearest is "limits.latency"`,
		"enabled.x=1":                                                          `enabled is a bool, which is set as a whole`,
		"limits=5s":                                                            `limits: expected a mapping of names to values, written as JSON`,
	} {
		if got, err := schema.Assign(kind.BufferKind, strings.Fields(pairs)); got != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot  %s %v\nwant %s", pairs, got, err, want)
		}
	}
}

func TestMerge(t *testing.T) {
	for _, c := range [][3]string{
		{`{"b":1,"a":{"x":1}}`, `{"a":{"y":18446744073709551615}}`, `{"a":{"x":1,"y":18446744073709551615},"b":1}`},
		{`{"a":{"x":1}}`, `{"a":{"x":null}}`, `{}`},
		{`{"a":[1,2]}`, `{"a":[3]}`, `{"a":[3]}`},
		{``, `{ "a" : "\u003c" }`, `{"a":"<"}`},
	} {
		if got, err := schema.Merge(c[0], c[1]); got != c[2] {
			t.Errorf("%s and %s gave %s, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
}

func TestEffectiveMeansTheSame(t *testing.T) {
	for _, d := range kind.All() {
		properties := least(d.Name)
		if d.Name == kind.BufferKind {
			properties = `{"limits":{"max_items":5},"sink":{"mqtt":{"broker":"b"}}}`
		}
		effective, err := schema.Effective(d.Name, properties)
		if err != nil || !strings.Contains(effective, `"enabled":true`) ||
			!reflect.DeepEqual(decode[kind.Spec](t, d.Name, effective), decode[kind.Spec](t, d.Name, properties)) {
			t.Errorf("%s: got %s, %v", d.Name, effective, err)
		}
	}
}
