package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"penstock/integration/history"
	"penstock/pkg/journal/crashfs"
	"penstock/pkg/model"
)

// drainTime is how long a site may take to deliver everything, once its faults have ended.
const drainTime = 20 * time.Second

// detail says what a trace holds.
type detail int

const (
	noTrace detail = iota
	events
	eventsAndLogs
)

// world is one run. All but the fields under mu belong to the goroutine that plays it.
type world struct {
	random  *rand.Rand
	history *history.History
	tree    *model.Tree // the master's, which raft would keep
	nodes   []*node     // parents first
	stores  []*store
	clients []*client
	points  int64 // offered so far, which gives each a time of its own
	starved bool  // whether a source's disk has been out of space
	running sync.WaitGroup

	detail detail
	began  time.Time
	trace  []string

	mu     sync.Mutex
	notes  []string // since the goroutines last rested
	tally  map[string]int
	faults error
}

// play runs a script on a site in a bubble of its own, and gives the world as it ended.
func play(t *testing.T, name string, seed uint64, site *model.Tree, detail detail, script func(*world)) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 1)), history: history.New(), tree: site, detail: detail, tally: map[string]int{}}
	pprof.Do(t.Context(), pprof.Labels("run", name), func(context.Context) { // for a panic's traceback
		synctest.Test(t, func(*testing.T) {
			w.began = time.Now()
			w.build()
			defer w.end()
			script(w)
		})
	})
	return w
}

func (w *world) build() {
	for _, c := range w.tree.Components() {
		n := &node{world: w, id: c.ID, name: c.Name(), path: c.Path, tree: w.tree, disk: crashfs.New(w.random.Uint64()), limit: 1 << 30}
		if parent := w.tree.Parent(c); parent != nil {
			n.parent = w.node(parent.ID)
		}
		n.disk.Intercept(n.intercept)
		w.nodes = append(w.nodes, n)
	}
	for _, o := range w.tree.Actors() {
		if model.Base(model.Dir(o.Path)) == storesFolder {
			w.stores = append(w.stores, newStore(w, o))
		}
	}
}

func (w *world) end() {
	for _, n := range w.nodes {
		if n.process != nil {
			n.crash(crashfs.Kill)
		}
	}
	w.running.Wait()
}

func (w *world) node(id uint64) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.id == id })]
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// note adds an event to the trace, and counts it under its format.
func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tally[format]++; w.detail != noTrace {
		w.notes = append(w.notes, fmt.Sprintf("%9.4f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

// say is note for the playing goroutine, whose events keep their order.
func (w *world) say(format string, args ...any) {
	w.note(format, args...)
	w.sortNotes()
}

func (w *world) sortNotes() {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.notes)
	w.trace, w.notes = append(w.trace, w.notes...), w.notes[:0]
}

func (w *world) check(err error) {
	if err != nil {
		w.note("WRONG: %v", err)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.faults = errors.Join(w.faults, err)
	}
}

// rest waits until every goroutine does.
func (w *world) rest() {
	synctest.Wait()
	w.sortNotes()
}

// settle ends an event: it takes in the answers, crashes and frames that came of it.
func (w *world) settle() {
	w.rest()
	for _, c := range w.clients {
		c.collect()
	}
	for _, n := range w.nodes {
		n.attend()
	}
}

// sleep adds a nanosecond, so that timers set before it never fire together with those set after.
func (w *world) sleep(d time.Duration) {
	time.Sleep(d + 1)
	w.settle()
}

// work gives up to so many turns to what waits for one, in random order.
func (w *world) work(turns int) {
	var waiting []func()
	for range turns {
		waiting = waiting[:0]
		for _, n := range w.nodes {
			waiting = n.appendTurns(waiting)
		}
		if len(waiting) == 0 {
			return
		}
		pick(w, waiting...)()
		w.settle()
	}
	if turns == allTurns {
		w.check(errors.New("the site never comes to rest"))
	}
}

const allTurns = 100_000

// heal ends every fault.
func (w *world) heal() {
	w.say("all faults end")
	for _, n := range w.nodes {
		n.mend()
		n.start()
	}
	for _, s := range w.stores {
		s.resume()
		w.enable(s, true)
	}
	for _, n := range w.nodes {
		n.connect()
		n.follow()
	}
}

// drain has a healed site take one more push from each client and deliver everything, and judges the run.
func (w *world) drain() {
	for _, c := range w.clients {
		c.compose()
		c.insists = true
	}
	for _, s := range w.stores {
		ledger, err := w.history.AwaitDrain(s.name, drainTime, func() (history.Ledger, error) {
			err := w.proceed()
			return s.ledger(), err
		})
		if err == nil {
			err = s.check(ledger)
		}
		if w.check(err); err != nil {
			return
		}
	}
}

// proceed does all that needs no time, and says what is still to come.
func (w *world) proceed() (pending error) {
	w.settle()
	for _, n := range w.nodes {
		if n.process == nil { // from a fault that struck before the healing
			n.start()
		}
		if !n.linked() {
			n.connect()
		}
		n.follow()
	}
	for _, c := range w.clients {
		c.send()
	}
	w.work(allTurns)
	if w.finishRemovals(); len(w.tree.Removals()) > 0 {
		pending = fmt.Errorf("%s is still being removed", w.tree.Removals()[0].Path)
	}
	for _, c := range w.clients {
		if len(c.batches) > 0 {
			pending = fmt.Errorf("%s has no answer to batch %d: %w", c.session, c.batches[0].number, c.refusal)
		}
	}
	for _, n := range w.nodes {
		if n.process == nil {
			pending = fmt.Errorf("%s is down: %w", n.name, n.failure)
		}
	}
	return pending
}
