package schema_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"penstock/pkg/alloctest"
	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

func kindAt(index uint8) kind.Name { return kind.All()[int(index)%len(kind.All())].Name }

// checkProperties checks that valid properties mean the same with their defaults filled in, and survive redaction.
func checkProperties(t *testing.T, k kind.Name, patch string) {
	properties, err := schema.Merge(schema.None, patch)
	if err != nil {
		return
	}
	var spec kind.Spec
	alloctest.AtMost(t, 4096*len(patch), func() { spec, err = schema.Decode(k, properties) })
	if err != nil || strings.Contains(properties, "<redacted>") {
		return
	}
	if again, err := schema.Merge(schema.None, properties); again != properties {
		t.Fatalf("%s merges to %s, %v", properties, again, err)
	}
	effective, _ := schema.Effective(k, properties)
	if filled, err := schema.Decode(k, effective); !reflect.DeepEqual(filled, spec) {
		t.Fatalf("%s means %+v, and %s %+v, %v", properties, spec, effective, filled, err)
	}
	redacted := schema.Redact(k, properties)
	if _, err := schema.Decode(k, redacted); err != nil {
		t.Fatalf("%s: %v", redacted, err)
	}
	if kept, err := schema.KeepSecrets(k, redacted, properties); kept != properties {
		t.Fatalf("%s came back from redaction as %s, %v", properties, kept, err)
	}
}

func FuzzDecode(f *testing.F) {
	for index := range kind.All() {
		for _, seed := range []string{
			`{"enabled":false,"custom":{"properties":{"a":1.50},"tables":{"t":[{"b":"x"}]}},"script_libraries":{"l":"return 1"}}`,
			`{"limits":{"latency":"2s","max_size":"1.5MB"},"sink":{"kafka":{"bootstrap_servers":"b","topic":"t","properties":{"ssl.key.password":5}}}}`,
			`{"journal":{"max_size":1048576},"data_store_sets":[{"name":"s","stores":["/System/Core/Test"]}]}`, `{"type":"int8[]"}`,
		} {
			f.Add(uint8(index), seed)
		}
	}
	f.Fuzz(func(t *testing.T, index uint8, properties string) { checkProperties(t, kindAt(index), properties) })
}

func FuzzAssign(f *testing.F) {
	for index := range kind.All() {
		f.Add(uint8(index), "limits.latency=2s\nsink.mqtt.broker=b\nsink.mqtt.username=u\nsink.mqtt.password=007\nlimits.max_items=")
		f.Add(uint8(index), "enabled=0\ncustom.properties.a.b=null\n"+`custom.tables.t=[{"a":1}]`)
	}
	f.Fuzz(func(t *testing.T, index uint8, pairs string) {
		k := kindAt(index)
		if patch, err := schema.Assign(k, strings.Split(pairs, "\n")); err == nil {
			checkProperties(t, k, patch)
		}
		if text := strings.ToValidUTF8(pairs, ""); text != "" {
			patch, _ := schema.Assign(k, []string{"description=" + text})
			patch, _ = schema.Merge(least(k), patch)
			if spec, err := schema.Decode(k, patch); err != nil || spec.Base().Description != text {
				t.Fatalf("%q became %s, %v", text, patch, err)
			}
		}
	})
}

func TestANameWithinAPropertyIsBounded(t *testing.T) {
	for length, want := range map[int]string{1024: "<nil>", 1025: "is longer than 1024 bytes"} {
		_, err := schema.Decode(kind.FolderKind, `{"custom":{"tables":{"`+strings.Repeat("n", length)+`":[{"a":1}]}}}`)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("a name of %d bytes gave %v", length, err)
		}
	}
}
