package main

// shapeWorkloads set other loads and calls beside workload 1, which shows what each costs.
func shapeWorkloads(standard load) []workload {
	read, lengths := plant{script: "read"}, plant{script: "read_lengths"}
	usual := side{name: "workload 1", pushes: 8000, start: read.start, load: &standard}
	against := func(id, title string, l load, pushes int, start func(*job) (pipe, error)) workload {
		sides := []side{{name: "Penstock", pushes: pushes, start: start}, usual}
		return workload{id, title, l, method{measure: throughput}, sides, []target{{Figure: rate, Ratio: true}}}
	}
	return []workload{
		against("cycle", "100,000 items in each push", load{items: 100_000, perPush: 100_000}, 60, read.start),
		against("kilohertz", "one item at 100 kHz, a tenth of a second in each push", load{items: 1, perPush: 10_000, scansPerMs: 100}, 800, read.start),
		against("strings", "strings only", load{items: 1000, perPush: 1000, only: stringValue}, 3000, lengths.start),
		against("arrays", "arrays of about 100 floats", load{items: 100, perPush: 100, only: arrayValue}, 1000, lengths.start),
		against("unary", "the unary call, one push at a time", standard, 2000, startUnary),
		against("unary-single", "the same with one point a push", load{items: 1000, perPush: 1}, 5000, startUnary),
	}
}
