package cluster_test

import (
	"bytes"
	"fmt"
	"runtime"
	"testing"
	"time"

	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	penstockv1 "penstock/proto/penstock/v1"
)

func BenchmarkOpen(b *testing.B) {
	dir := found(b)
	for b.Loop() {
		check(b, openError(dir))
	}
}

// BenchmarkModel takes a model of 200 connectors from its file to their slices.
func BenchmarkModel(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				measureModel(b, count)
			}
		})
	}
}

func measureModel(b *testing.B, count int) {
	const connectors = 200
	timed := func(name string, work func()) {
		start := time.Now()
		work()
		b.ReportMetric(float64(time.Since(start).Microseconds())/1000, name+"-ms")
	}
	objects := make([]*penstockv1.Object, 0, count+connectors)
	for i := range connectors {
		line := fmt.Sprintf("%s/line%d", model.MasterPath, i)
		objects = append(objects, &penstockv1.Object{Path: line, Kind: "Connector"})
		for j := range count / connectors {
			path := fmt.Sprintf("%s/site1/line%d/pump%d/sensor%d", line, j/100, j/5, j%5)
			objects = append(objects, &penstockv1.Object{Path: path, Kind: "Item", Properties: `{"units":"bar"}`})
		}
	}
	var (
		file  bytes.Buffer
		edits []*penstockv1.Edit
		err   error
	)
	timed("export", func() { check(b, modelfile.Write(&file, objects)) })
	timed("read", func() { edits, err = modelfile.Read(&file, "model.yaml") })
	check(b, err)

	dir := found(b)
	c := open(b, dir)
	founded := c.Tree().Version()
	timed("apply", func() { propose(b, c, edits...) })
	timed("deltas", func() {
		for _, component := range c.Tree().Components()[1:] {
			c.Tree().Delta(component.ID, founded)
		}
	})
	timed("slices", func() {
		for _, component := range c.Tree().Components()[1:] {
			_, err := model.Patch(model.Empty(), c.Tree().Delta(component.ID, 0))
			check(b, err)
		}
	})
	timed("edit", func() {
		since := c.Tree().Version()
		propose(b, c, item("line7/new"))
		for _, component := range c.Tree().Components() {
			c.Tree().Delta(component.ID, since)
		}
	})
	check(b, c.Close())
	edits, file = nil, bytes.Buffer{}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
	timed("restart", func() { open(b, dir) })
}
