// Command bench measures the real programs beside their peers, and prints each
// ratio with its target. docs/performance.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
)

type options struct {
	bin, dir, only, json string
	runs                 int
	scale                float64
	noPeer               bool
}

func main() {
	// The servers die with the thread that started them.
	runtime.LockOSThread()
	var o options
	flag.StringVar(&o.bin, "bin", "../../bin", "the `folder` with core, connector and ctl")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "a `folder` on the disk to measure")
	flag.StringVar(&o.only, "only", "", "run only these `workloads`, such as 1,3,1-slow")
	flag.StringVar(&o.json, "json", "", "write the ratios and every run's figures to this `file`")
	flag.IntVar(&o.runs, "runs", 3, "runs of each side")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the points of each run by this")
	flag.BoolVar(&o.noPeer, "no-peer", false, "leave out NATS and the bare clients")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.runs < 1 || o.scale <= 0 {
		return errors.New("-runs and -scale must be above 0")
	}
	chosen, err := choose(o.only)
	if err != nil {
		return err
	}
	env := &environment{bin: o.bin, scale: o.scale, natsServer: sync.OnceValues(buildNATS)}
	env.backlog = sync.OnceValues(env.measureBacklog)
	if env.root, err = os.MkdirTemp(o.dir, "penstock-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(env.root)
	defer env.lasting.run()

	fmt.Printf("%d cores, %s. Medians of %d, with the range; then each process's CPU time and peak memory.\n\n",
		runtime.NumCPU(), runtime.Version(), o.runs)
	var outcomes []outcome
	var failure error
	for _, w := range chosen {
		w.sides = slices.DeleteFunc(slices.Clone(w.sides), func(s side) bool { return s.peer && o.noPeer })
		fmt.Printf("%s: %s\n", w.id, w.title)
		result := w.run(env, o.runs)
		if result.print(); result.Error != "" {
			failure = errors.Join(failure, fmt.Errorf("workload %s failed", w.id))
		}
		outcomes = append(outcomes, result)
	}
	if failure = errors.Join(failure, printTable(outcomes)); o.json == "" {
		return failure
	}
	return errors.Join(failure, writeJSON(o.json, outcomes))
}

// partOf gives the number of a workload that has only parts, as 14 has, or "".
func (w workload) partOf() string {
	number, _, _ := strings.Cut(w.id, "-")
	if _, err := strconv.Atoi(number); err != nil || slices.ContainsFunc(workloads(), func(other workload) bool { return other.id == number }) {
		return ""
	}
	return number
}

func choose(only string) (chosen []workload, err error) {
	all := workloads()
	if only == "" {
		return all, nil
	}
	var ids []string
	for _, w := range all {
		ids = append(ids, w.id)
	}
	for id := range strings.SplitSeq(only, ",") {
		before := len(chosen)
		for _, w := range all {
			if id = strings.TrimSpace(id); id != "" && (id == w.id || id == w.partOf()) {
				chosen = append(chosen, w)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("there is no workload %q; choose from %s", id, strings.Join(ids, ", "))
		}
	}
	return chosen, nil
}

// run lets the sides take turns, so that a drift in the machine's speed touches them alike.
func (w workload) run(env *environment, runs int) outcome {
	o := outcome{ID: w.id, Title: w.title, partOf: w.partOf(), Sides: make([]sideResult, len(w.sides))}
	for range runs {
		for i, s := range w.sides {
			result, err := s.run(env, w)
			if err != nil {
				o.Error = fmt.Sprintf("%s: %v", s.name, err)
				return o
			}
			o.Sides[i].Name, o.Sides[i].Runs = s.name, append(o.Sides[i].Runs, result)
		}
	}
	o.conclude(w.targets)
	return o
}
