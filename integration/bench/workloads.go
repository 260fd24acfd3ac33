package main

import (
	"slices"
	"time"
)

// workload sets Penstock beside its baselines on one load.
type workload struct {
	id, title string
	load      load
	method    method
	// sides begins with the one that the targets are for.
	sides   []side
	targets []target
}

// target bounds a figure, or its ratio to the best of the other sides. With no bound, it only reports.
type target struct {
	Figure          string
	Ratio           bool
	AtLeast, AtMost float64
}

// workloads sizes each side's pushes to last about a second or more on two cores.
func workloads() []workload {
	standard, single := load{items: 1000, perPush: 1000}, load{items: 1000, perPush: 1}
	flood := method{measure: throughput}
	ours := func(pushes int, p plant) side { return side{name: "Penstock", pushes: pushes, start: p.start} }
	slowDisk := func(pushes int) side {
		return side{name: "Penstock, 5 ms sync", pushes: pushes, start: plant{script: "read", flags: []string{"--sync-delay", "5ms"}}.start}
	}
	noSync := func(pushes int) side {
		return side{name: "NATS, no sync", peer: true, pushes: pushes, start: natsSetup{}.start}
	}
	syncAlways := func(pushes int) side {
		return side{name: "NATS, sync always", peer: true, pushes: pushes, start: natsSetup{syncAlways: true}.start}
	}
	read := plant{script: "read"}
	var scripted *format
	times := func(ratio float64) []target { return []target{{Figure: rate, Ratio: true, AtLeast: ratio}} }
	batched := func(id, title string, l load, pushes int, p plant, more ...target) workload {
		return workload{id, title, l, flood, []side{ours(pushes, p), noSync(1200), syncAlways(1200)}, append(times(5), more...)}
	}

	memory := []target{{Figure: "connector" + peakMiB, AtMost: 64}, {Figure: "core" + peakMiB, AtMost: 192}}
	noBacklog := side{name: "workload 1", pushes: 8000, start: read.start}

	distant := plant{script: "read", roundTrip: 100 * time.Millisecond}
	const longRun = 40_000 // so that a round trip at either end counts for little

	return slices.Concat([]workload{
		batched("1", "1,000 points a push, read by a script", standard, 8000, read, memory...),
		{"2", "one point a push, pipelined", single, flood, []side{ours(500_000, read), noSync(130_000), syncAlways(7000)}, times(2)},
		{
			"3", "latency at 1,000 single points/s", single, method{measure: latency, marksAll: true},
			[]side{ours(3000, read), syncAlways(3000)},
			[]target{{Figure: p50, Ratio: true, AtMost: 0.5}, {Figure: p99, Ratio: true, AtMost: 1}},
		},
		{
			"5", "a script formats each point for Kafka", standard, flood,
			append([]side{ours(700, plant{script: "format", kafka: true})}, scripted.producers()...), times(0.35),
		},
	}, publisherWorkloads(standard, noSync(1200), syncAlways(1200)), brokerWorkloads(single), archiveWorkloads(standard, noSync(1200), syncAlways(1200)), clientWorkloads(standard, noSync(1200), syncAlways(1200)), []workload{
		{
			"9", "bytes a point, live", standard, method{measure: size},
			[]side{ours(1500, plant{script: "read", proxied: true})},
			[]target{{Figure: journalBytes, AtMost: 3}, {Figure: wireBytes, AtMost: 3}},
		},
		{
			"9-backlog", "bytes a point in a compacted backlog", standard, flood, []side{fromBacklog(pacedBytes, backlogBytes)},
			[]target{{Figure: pacedBytes, AtMost: 1.5}, {Figure: backlogBytes, AtMost: 1.5}},
		},
		{"10", "peak memory with a large backlog", standard, flood, []side{fromBacklog(cpuSeconds, peakMiB)}, memory},
		{
			"11", "restart after SIGKILL with a large backlog and a cold cache", standard, flood,
			[]side{fromBacklog(restartSeconds, rate, cpuSeconds), noBacklog}, append(times(1), target{Figure: restartSeconds, AtMost: 2}),
		},
		{
			"12", "1 over a link with a round trip of 100 ms", standard, flood,
			[]side{{name: "Penstock, 100 ms", pushes: longRun, start: distant.start}, ours(longRun, read)}, times(0.7),
		},
		kafkaInputWorkload(standard),
		{
			id: "15", title: "a million items on 200 connectors, 10 local cores and a master of 3 nodes",
			sides:   []side{{name: "Penstock", shared: measureFleet}},
			targets: []target{{Figure: applySeconds, AtMost: 30}, {Figure: editSeconds, AtMost: 1}, {Figure: failoverSeconds, AtMost: 3}},
		},
		{"1-packed", "1 beside NATS with points packed in binary, which is its ceiling", standard, flood, []side{
			ours(8000, read),
			{name: "NATS, packed, no sync", peer: true, pushes: 16_000, start: natsSetup{packed: true}.start},
			{name: "NATS, packed, sync always", peer: true, pushes: 8000, start: natsSetup{packed: true, syncAlways: true}.start},
		}, times(0)},
		opcUaWorkload(standard),
		{"1-slow", "1 on a slow disk", standard, flood, []side{slowDisk(8000), ours(8000, read)}, times(0.5)},
		{"2-slow", "2 on a slow disk", single, flood, []side{slowDisk(500_000), ours(500_000, read)}, times(0.5)},
		batched("1-few", "1 with 10 items", load{items: 10, perPush: 1000}, 6000, read),
		batched("1-many", "1 with 100,000 items", load{items: 100_000, perPush: 1000}, 5000, read),
		batched("1-floats", "1 with full-precision floats", load{items: 1000, perPush: 1000, unrounded: true}, 6000, read),
		batched("1-mixed", "1 with floats, integers, booleans and strings", load{items: 1000, perPush: 1000, mixed: true}, 4000, plant{script: "read_mixed"}),
		batched("1-jitter", "1 with jittered times", load{items: 1000, perPush: 1000, jittered: true}, 6000, read),
		{
			"json", "a script encodes each point as JSON for Kafka", standard, flood,
			append([]side{ours(500, plant{script: "json", kafka: true})}, scripted.producers()...), times(0),
		},
		mqttInputWorkload(standard),
		{
			"setvalue", "a script writes each point to another item", standard, flood,
			[]side{ours(2000, plant{script: "setvalue", copies: true})}, nil,
		},
	}, shapeWorkloads(standard), spreadWorkloads(standard))
}
