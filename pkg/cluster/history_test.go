package cluster_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"

	"penstock/pkg/cluster"
	"penstock/pkg/model"
	penstockv1 "penstock/proto/penstock/v1"
)

const (
	opRead   = penstockv1.Operation_OPERATION_UNSPECIFIED
	opCreate = penstockv1.Operation_OPERATION_CREATE
	opSet    = penstockv1.Operation_OPERATION_SET
	opRemove = penstockv1.Operation_OPERATION_REMOVE
)

// request is about one item, whose value is its description. No two write the same.
type request struct {
	op          penstockv1.Operation
	name, value string
}

type reply struct {
	// value is what a read saw, or "" for no item.
	value string
	// refused says that the item existed for a create, or did not for another edit.
	refused bool
	// uncertain edits have no end, so they may take effect at any later time, or after all else.
	uncertain bool
}

// linearizable judges the history of each item.
func linearizable(history []porcupine.Operation) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
			byName := map[string][]porcupine.Operation{}
			for _, o := range history {
				name := o.Input.(request).name
				byName[name] = append(byName[name], o)
			}
			for _, part := range byName {
				parts = append(parts, part)
			}
			return parts
		},
		Init: func() any { return "" },
		Step: func(state, input, output any) (bool, any) {
			in, out := input.(request), output.(reply)
			switch {
			case in.op == opRead:
				return out.value == state, state
			case (in.op == opCreate) != (state == ""):
				return out.refused || out.uncertain, state
			case in.op == opRemove:
				return !out.refused, ""
			}
			return !out.refused, in.value
		},
	}, history, time.Minute)
}

// recorder keeps a history. Its clock counts events, since many share an instant under synctest.
type recorder struct {
	t *testing.T
	// careless reads do without Verify.
	careless bool
	clock    atomic.Int64

	mu              sync.Mutex
	history         []porcupine.Operation
	made, uncertain int
}

// call leaves out what is known to have had no effect, and reports whether the member served it.
func (r *recorder) call(c *cluster.Cluster, in request) bool {
	start, edit := r.clock.Add(1), item(in.name)
	var out reply
	if in.op == opRead {
		if !r.careless && c.Verify() != nil {
			return false
		}
		if o := c.Tree().Get(edit.Path); o != nil {
			out.value = describe(o)
		}
	} else {
		if edit.Operation = in.op; in.op != opRemove {
			edit.Properties = fmt.Sprintf(`{"description": %q}`, in.value)
		}
		ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Second)
		defer cancel()
		switch _, err := c.Propose(ctx, change(edit)); {
		case errors.Is(err, cluster.ErrNotLeader), errors.Is(err, cluster.ErrClosed):
			return false
		case errors.Is(err, cluster.ErrUncertain), errors.Is(err, context.DeadlineExceeded):
			out.uncertain = true
		case errors.Is(err, model.ErrExists), errors.Is(err, model.ErrNotFound):
			out.refused = true
		case err != nil:
			r.t.Errorf("%+v: %v", in, err)
		}
	}
	end := r.clock.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if out.uncertain {
		end = math.MaxInt64
		r.uncertain++
	} else if in.op != opRead && !out.refused {
		r.made++
	}
	r.history = append(r.history, porcupine.Operation{Input: in, Call: start, Output: out, Return: end})
	return true
}

func describe(o *model.Object) string {
	var properties struct{ Description string }
	_ = json.Unmarshal([]byte(o.Properties), &properties) // no value fails the check
	return properties.Description
}

const itemCount = 4

// client stays with a member for as long as that serves it, so some stay with a deposed leader.
func (r *recorder) client(ctx context.Context, g *group, random *rand.Rand) {
	ops := []penstockv1.Operation{opRead, opRead, opRead, opRead, opCreate, opSet, opSet, opRemove}
	for at := 0; ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond) {
		in := request{ops[random.IntN(len(ops))], fmt.Sprint(random.IntN(itemCount)), fmt.Sprint(random.Uint64())}
		if c := g.member(at); c == nil || !r.call(c, in) {
			at = random.IntN(len(g.ids))
		}
	}
}

// disturb causes one fault, most often to the leader.
func (g *group) disturb(random *rand.Rand) {
	order := random.Perm(len(g.ids))
	victim, other := order[0], order[1]
	if c := g.member(victim); c != nil && random.IntN(4) > 0 {
		if leader, _ := c.Leader(); leader != 0 && leader != g.ids[victim] {
			victim, other = slices.Index(g.ids, leader), victim
		}
	}
	switch c := g.member(victim); random.IntN(12) {
	case 0:
		g.isolate(victim)
	case 1:
		g.isolate(victim, other)
	case 2: // it speaks, and hears nothing
		for i := range g.ids {
			g.setRoute(i, victim, route{cut: true})
		}
	case 3: // it hears old news
		for i := range g.ids {
			g.setRoute(victim, i, route{cut: true})
			g.setRoute(i, victim, route{delay: 400 * time.Millisecond})
		}
	case 4:
		for range 2 * len(g.ids) {
			g.setRoute(random.IntN(len(g.ids)), random.IntN(len(g.ids)),
				route{cut: random.IntN(3) == 0, refusing: random.IntN(3) == 0, delay: time.Duration(random.IntN(200)) * time.Millisecond})
		}
	case 5:
		g.stop(victim)
	case 6:
		g.stop(other)
		g.isolate(victim)
		g.start(other)
	case 7:
		if c != nil {
			_ = c.HandOver(g.ids[other]) // it may not lead, or not reach the other
		}
	case 8:
		for i := range g.ids {
			g.stop(i)
			g.start(i)
		}
	default: // a change reaches one member, perhaps before the others
		for i := range g.ids {
			g.setRoute(victim, i, route{delay: time.Duration(random.IntN(2)) * 20 * time.Millisecond, fatal: "description"})
		}
	}
}

// play gives the history of clients under faults. The seed fixes those, but not raft's own timers.
func play(t *testing.T, seed uint64, size int, careless bool) (r *recorder) {
	synctest.Test(t, func(t *testing.T) {
		g, random := newGroup(t, size), rand.New(rand.NewPCG(seed, 0))
		r = &recorder{t: t, careless: careless}
		ctx, stop := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stop()
		for i := range uint64(5) {
			clients.Go(func() { r.client(ctx, g, rand.New(rand.NewPCG(seed, i+1))) })
		}
		heal := func() {
			g.mend()
			for i := range size {
				g.start(i)
			}
		}
		for range 10 {
			g.disturb(random)
			time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
			for i := range size {
				if c := g.member(i); c != nil && random.IntN(2) == 0 {
					_ = c.Compact() // there may be nothing new
				}
			}
			if random.IntN(4) > 0 {
				heal()
				time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			}
		}
		heal()
		time.Sleep(5 * time.Second)
		stop()
		clients.Wait()
		g.converge(10 * time.Second)
		for name := range itemCount {
			if !r.call(g.member(g.leader()), request{op: opRead, name: fmt.Sprint(name)}) {
				t.Error("the leader of a sound network serves no read")
			}
		}
	})
	return r
}

// PENSTOCK_SEEDS raises the number of histories, and PENSTOCK_SEED plays one with raft's log.
func TestTheModelIsLinearizableUnderFaults(t *testing.T) {
	first, _ := strconv.ParseUint(os.Getenv("PENSTOCK_SEED"), 10, 64)
	count, _ := strconv.ParseUint(os.Getenv("PENSTOCK_SEEDS"), 10, 64)
	if first > 0 {
		count = 1
	}
	for i := range cmp.Or(count, 4) {
		seed := max(first, 1) + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := play(t, seed, 3+2*int(seed%2), false)
			t.Logf("%d calls, %d changes made, %d uncertain", len(r.history), r.made, r.uncertain)
			if result := linearizable(r.history); result != porcupine.Ok || r.made < 20 {
				t.Errorf("the history is %s, with %d changes", result, r.made)
			}
		})
	}
}

func TestReadsWithoutVerifyAreCaught(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) { // most histories show it
		if linearizable(play(t, seed, 3, true).history) == porcupine.Illegal {
			return
		}
	}
	t.Error("no history was illegal")
}
