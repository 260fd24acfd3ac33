// Package simulation holds the tests that run the real journal, ingest, flow,
// consume, link and model code on a fake clock, network and disk, with the
// history checker as their judge.
//
//	go test ./integration/simulation                                  # 1,000 seeds and the crash tests
//	PENSTOCK_SEEDS=100000 go test ./integration/simulation -run Seeds # more seeds
//	PENSTOCK_SEED=17 go test ./integration/simulation -run Seeds -v   # one seed, with its trace
//	PENSTOCK_MUTANTS=1 go test ./integration/simulation -run Mutants  # can the tests fail?
//
// # Why a seed replays
//
// The code runs on its own goroutines, but the world lets one thing happen at a
// time, and then waits until all of them rest. Whatever would start a second
// thing waits for its turn: a frame in an outbox or on a wire, a commit or a
// compaction at a gate. What goroutines produce side by side is sorted before it
// is used. So the seed picks the order of events and the scheduler does not.
// Races within one event are left to the tests of whole nodes.
package simulation
