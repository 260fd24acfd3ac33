package transform_test

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkTransform times a message that has some readings beside the values that are taken.
func BenchmarkTransform(b *testing.B) {
	const taker = `{"json_to_table_fields":{"fields":[{"path":"bath.ph","name":"ph","type":"number"},
		{"path":"bath.id","name":"bath","type":"integer"},{"path":"time","name":"at","type":"timestamp"},{"path":"line","name":"line","type":"string"}]}}`
	const placer = `{"table_fields_to_json":{"output":"out","properties":[{"path":"v.ph","field":"ph"},{"path":"t","field":"at"}]}}`
	for _, c := range []struct {
		name  string
		steps []string
	}{
		{"take", []string{taker}},
		{"take_place", []string{taker, placer}},
		{"take_lua", []string{taker, script(`return function(m) return {acid = m.ph < 7, next = m.bath + 1} end`)}},
		{"lua", []string{script(`local json = require "rapidjson"; return function(m) return {ph = json.decode(m.source_payload).bath.ph} end`)}},
	} {
		for _, readings := range []int{1, 10_000} {
			b.Run(fmt.Sprint(c.name, "/", readings), func(b *testing.B) {
				p := pipeline(b, c.steps...)
				message := []byte(`{"line":"L3","time":"2026-03-01T12:00:00.5Z","bath":{"id":12,"ph":6.85},"readings":[` +
					strings.Repeat(`{"name":"flow","v":12.5},`, readings) + `null]}`)
				b.SetBytes(int64(len(message)))
				b.ReportAllocs()
				for b.Loop() {
					if _, err := p.Run("line/3", message); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
