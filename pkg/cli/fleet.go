package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

// One screen has room for a row for each of fewObjects, or for mostProblems with their causes and the counts.
const fewObjects, mostProblems = 20, 10

// outOfReach is in the warning that says why an object is offline.
const outOfReach = "out of reach"

// problem is an object that needs attention, with the number below it that are offline for that reason.
type problem struct {
	*penstockv1.ObjectStatus
	behind int
}

// The severities, worst first.
const (
	failing = iota
	offline
	warned
	healthy
)

func severity(o *penstockv1.ObjectStatus) int {
	switch {
	case o.State == actor.Bad:
		return failing
	case o.State == actor.Offline:
		return offline
	case len(warningsOf(o)) > 0:
		return warned
	}
	return healthy
}

// warningsOf adds a journal that fills soon, but not one that is nearly empty, whose rate may be that of one burst.
func warningsOf(o *penstockv1.ObjectStatus) []string {
	if j := o.Journal; j.GetTimeUntilFull() != nil && j.TimeUntilFull.AsDuration() < 24*time.Hour && j.Bytes > j.MaxBytes/10 && o.State != actor.Bad {
		return append(slices.Clip(o.Warnings), "its journal is full in "+durationText(j.TimeUntilFull))
	}
	return o.Warnings
}

// problemsOf gives the worst first. What is offline behind an offline component counts towards that.
func problemsOf(objects []*penstockv1.ObjectStatus) (problems []*problem) {
	components, byPath := map[string]*problem{}, map[string]*problem{}
	for _, o := range objects {
		if byPath[o.Path] = (&problem{ObjectStatus: o}); kind.Name(o.Kind).IsComponent() {
			components[o.Path] = byPath[o.Path]
		}
	}
	for _, o := range objects {
		cause := byPath[o.Path]
		for path := o.Path; severity(o) == offline && strings.Count(path, "/") > 1; {
			path = model.Dir(path)
			if above := components[path]; above != nil && above.State != actor.Offline {
				break
			} else if above != nil {
				cause = above
			}
		}
		if cause.ObjectStatus != o {
			cause.behind++
		} else if severity(o) != healthy {
			problems = append(problems, cause)
		}
	}
	slices.SortStableFunc(problems, func(a, b *problem) int {
		return cmp.Or(cmp.Compare(severity(a.ObjectStatus), severity(b.ObjectStatus)), cmp.Compare(b.behind, a.behind))
	})
	return problems
}

// printFleet puts the problems first. Unless all are wanted or there are few, it only counts the others.
func printFleet(w io.Writer, objects []*penstockv1.ObjectStatus, all bool) {
	if all || len(objects) <= fewObjects {
		printStatus(w, slices.SortedStableFunc(slices.Values(objects), func(a, b *penstockv1.ObjectStatus) int { return severity(a) - severity(b) }))
		return
	}
	problems := problemsOf(objects)
	if len(problems) == 0 {
		fmt.Fprintln(w, "No problems.")
	} else {
		t := newTable(w, "PROBLEM", "STATE", "QUEUED", "CAUSE")
		for _, p := range problems[:min(len(problems), mostProblems)] {
			t.row(p.Path, p.State, queuedText(p.Ledger, p.Stale), p.cause())
		}
		t.flush()
	}
	if more := len(problems) - mostProblems; more > 0 {
		fmt.Fprintf(w, "and %d more\n", more)
	}
	fmt.Fprintln(w)
	printCounts(w, objects)
	fmt.Fprintln(w, "\n`ctl status --all` lists everything, and `ctl status PATH` explains one.")
}

func queuedText(l *penstockv1.Ledger, stale bool) string {
	const queued = 2
	if cell := ledgerCells(l, stale)[queued]; l == nil || !stale {
		return cell
	}
	return fmt.Sprint(l.Queued, " (stale)")
}

// cause fits on a line.
func (p *problem) cause() string {
	const width = 90
	text := outOfReach
	if warnings := warningsOf(p.ObjectStatus); p.State == actor.Bad {
		text = p.LastError
	} else if len(warnings) > 0 {
		text = strings.TrimPrefix(warnings[0], p.Path+" is ")
	}
	if strings.HasPrefix(text, outOfReach) { // without the advice, which is the same for all
		text, _, _ = strings.Cut(text, ": ")
	}
	if text, _, _ = strings.Cut(text, "\n"); len([]rune(text)) > width {
		text = string([]rune(text)[:width-3]) + "..."
	}
	if p.behind > 0 {
		text += fmt.Sprintf(", with %d below it", p.behind)
	}
	return text
}

func printCounts(w io.Writer, objects []*penstockv1.ObjectStatus) {
	states, versions := map[string]map[string]int{}, map[string]int{}
	var queued, setAside, dropped uint64
	var stale string
	for _, o := range objects {
		if states[o.Kind] == nil {
			states[o.Kind] = map[string]int{}
		}
		states[o.Kind][o.State]++
		for _, node := range o.Nodes {
			versions[cmp.Or(node.Version, "unknown")]++
		}
		if l := o.Ledger; kind.Name(o.Kind).IsComponent() {
			queued, setAside, dropped = queued+l.GetQueued(), setAside+l.GetSetAside(), dropped+l.GetDropped()
			if o.Stale {
				stale = " (as far as is known: some sources are out of reach)"
			}
		}
	}
	t := newTable(w, "KIND", "GOOD", "BAD", "OFFLINE", "DISABLED")
	for _, name := range slices.Sorted(maps.Keys(states)) {
		n := states[name]
		t.row(name, fmt.Sprint(n[actor.Good]), fmt.Sprint(n[actor.Bad]), fmt.Sprint(n[actor.Offline]), fmt.Sprint(n[actor.Disabled]))
	}
	t.flush()
	if len(versions) > 0 {
		fmt.Fprintf(w, "\nPoints: %d queued, %d set aside, %d dropped%s\n", queued, setAside, dropped, stale)
		counts := mapped(slices.Sorted(maps.Keys(versions)), func(v string) string { return program.Printable(v) + " on " + count(versions[v], "node") })
		fmt.Fprintln(w, "Versions:", strings.Join(counts, ", "))
	}
}
