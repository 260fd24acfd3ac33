package sinktest

import (
	"fmt"
	"testing"

	"penstock/pkg/sink"
)

// Bench times sends of a point's JSON in batches of each size.
func Bench(b *testing.B, send func(*testing.B, sink.Batch), sizes ...int) {
	for _, size := range sizes {
		batch := Numbered(0, size)
		for i := range batch.Messages {
			batch.Messages[i].Payload = fmt.Appendf(nil,
				`{"item":"site1/line3/pump%d/pressure","value":%d.25,"quality":0,"time":1700000000000}`, i%1000, i)
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			send(b, batch) // connects
			for b.Loop() {
				send(b, batch)
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}
