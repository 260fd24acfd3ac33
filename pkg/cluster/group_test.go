package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/cluster"
	"penstock/pkg/link"
	nodev1 "penstock/proto/penstock/node/v1"
)

// group is a master whose members talk through memory. It runs under synctest, so its
// sleeps take no time and a busy machine causes no election. Members are known by their index.
type group struct {
	t    *testing.T
	ids  []uint64
	dirs []string
	// open ends with the test.
	open context.Context
	work sync.WaitGroup

	mu      sync.Mutex
	members []*cluster.Cluster // nil while stopped
	routes  map[[2]int]route   // from, to
}

// route is how bytes travel in one direction. The zero value is sound.
type route struct {
	// cut holds all bytes back until it is mended, as TCP does.
	cut bool
	// refusing fails a dial at once, and leaves the present connections alone.
	refusing bool
	// delay is added to each write.
	delay time.Duration
	// fatal, unless empty, isolates the sender as a write that holds it arrives.
	fatal string
}

func newGroup(t *testing.T, voters int) *group {
	_, first := founding()
	open, end := context.WithCancel(context.Background())
	g := &group{t: t, open: open, ids: []uint64{first}, dirs: []string{found(t)}, members: make([]*cluster.Cluster, 8), routes: map[[2]int]route{}}
	t.Cleanup(func() {
		for i := range g.ids {
			g.stop(i)
		}
		end()
		g.work.Wait()
	})
	g.start(0)
	for range voters - 1 {
		g.add(true)
	}
	return g
}

// add has a new member join and catch up.
func (g *group) add(votes bool) int {
	i, leader := len(g.ids), g.member(g.leader())
	secret := []byte(fmt.Sprint("secret", i))
	issue := &nodev1.IssueJoin{Component: leader.Tree().Members()[0].ComponentID(), TokenHash: secret, Expires: timestamppb.New(time.Now().Add(time.Hour))}
	issued, err := leader.Propose(g.open, &nodev1.Command{Body: &nodev1.Command_IssueJoin{IssueJoin: issue}})
	check(g.t, err)
	join := &nodev1.Join{Component: issued.Node, TokenHash: secret, Key: secret, Address: fmt.Sprint("member:", i)}
	_, err = leader.Propose(g.open, &nodev1.Command{Body: &nodev1.Command_Join{Join: join}})
	check(g.t, err)
	g.mu.Lock()
	g.ids, g.dirs = append(g.ids, issued.Node), append(g.dirs, filepath.Join(g.t.TempDir(), "model"))
	g.mu.Unlock()
	check(g.t, cluster.Prepare(g.dirs[i]))
	g.start(i)
	g.within(time.Minute, "a new member's catching up", func() bool {
		settled, err := leader.Reconcile(func(member uint64) bool { return votes && member == issued.Node })
		check(g.t, err)
		return settled == votes && g.member(i).Tree().Version() == leader.Tree().Version()
	})
	return i
}

func (g *group) member(i int) *cluster.Cluster {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.members[i]
}

func (g *group) start(i int) {
	if g.member(i) != nil {
		return
	}
	log := slog.New(slog.DiscardHandler)
	if os.Getenv("PENSTOCK_SEED") != "" {
		log = slog.New(slog.NewTextHandler(g.t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug})).With("member", i)
	}
	c, err := cluster.Open(g.dirs[i], g.ids[i], log)
	check(g.t, err)
	c.Connect(func(ctx context.Context, member uint64) (net.Conn, error) { return g.dial(ctx, i, member) })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members[i] = c
}

func (g *group) stop(i int) {
	if c := g.member(i); c != nil {
		check(g.t, c.Close())
		g.mu.Lock()
		defer g.mu.Unlock()
		g.members[i] = nil
	}
}

// within fails the test unless a condition is met in time.
func (g *group) within(limit time.Duration, what string, met func() bool) {
	g.t.Helper()
	for start := time.Now(); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > limit {
			g.t.Fatalf("%s took over %v", what, limit)
		}
	}
}

// leader waits until one of some members leads, or one of all.
func (g *group) leader(among ...int) (leader int) {
	g.t.Helper()
	g.within(20*time.Second, "an election", func() bool {
		for leader = range g.ids {
			if c := g.member(leader); c != nil && (among == nil || slices.Contains(among, leader)) && c.Verify() == nil {
				return true
			}
		}
		return false
	})
	return leader
}

// converge waits until all that run have the leader's model.
func (g *group) converge(limit time.Duration) {
	g.t.Helper()
	leader := g.member(g.leader())
	for i := range g.ids {
		if c := g.member(i); c != nil {
			g.within(limit, fmt.Sprint("the catching up of member ", i), func() bool { return c.Tree().Version() == leader.Tree().Version() })
			same(g.t, c.Tree(), leader.Tree())
		}
	}
}

func (g *group) route(from, to int) route {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.routes[[2]int{from, to}]
}

func (g *group) setRoute(from, to int, r route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.routes[[2]int{from, to}] = r
}

// isolate cuts all routes between some members and the rest.
func (g *group) isolate(side ...int) {
	for _, i := range side {
		for j := range g.ids {
			if !slices.Contains(side, j) {
				g.setRoute(i, j, route{cut: true})
				g.setRoute(j, i, route{cut: true})
			}
		}
	}
}

func (g *group) mend() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.routes)
}

func (g *group) dial(ctx context.Context, from int, member uint64) (net.Conn, error) {
	g.mu.Lock()
	to := slices.Index(g.ids, member)
	g.mu.Unlock()
	if !g.travel(ctx, from, to) || !g.travel(ctx, to, from) {
		return nil, ctx.Err()
	}
	other := g.member(to)
	if other == nil || g.route(from, to).refusing {
		return nil, net.ErrClosed
	}
	near, nearEnd := net.Pipe()
	far, farEnd := net.Pipe()
	g.work.Go(func() { g.carry(from, to, link.CloseWith(g.open, nearEnd), farEnd) })
	g.work.Go(func() { g.carry(to, from, link.CloseWith(g.open, farEnd), nearEnd) })
	other.Accept(far)
	return near, nil
}

// travel takes as long as a packet would.
func (g *group) travel(ctx context.Context, from, to int) bool {
	for delay := time.Millisecond + g.route(from, to).delay; ; delay = 100 * time.Millisecond {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(delay):
		}
		if !g.route(from, to).cut {
			return true
		}
	}
}

func (g *group) carry(from, to int, source, sink net.Conn) {
	defer source.Close()
	defer sink.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := source.Read(buffer)
		if !g.travel(g.open, from, to) || err != nil {
			return
		}
		if fatal := g.route(from, to).fatal; fatal != "" && bytes.Contains(buffer[:n], []byte(fatal)) {
			g.isolate(from)
		}
		if _, err := sink.Write(buffer[:n]); err != nil {
			return
		}
	}
}
