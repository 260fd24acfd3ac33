package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/cluster"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// founding gives a new model, and its one member.
func founding() (*model.Tree, uint64) {
	found := &nodev1.Found{Authority: &nodev1.Authority{Key: []byte("private")}, Address: "1", Key: []byte("key")}
	tree, result, _ := model.Apply(model.Empty(), &nodev1.Command{Body: &nodev1.Command_Found{Found: found}})
	return tree, result.Node
}

func foundIn(dir string) error {
	tree, member := founding()
	return cluster.Found(dir, tree, member)
}

func found(t testing.TB) string {
	dir := filepath.Join(t.TempDir(), "model")
	check(t, foundIn(dir))
	return dir
}

func lead(dir string) (*cluster.Cluster, error) {
	_, member := founding()
	c, err := cluster.Open(dir, member, slog.New(slog.DiscardHandler))
	if err == nil {
		_, err = c.AwaitTerm(context.Background())
	}
	return c, err
}

func open(t testing.TB, dir string) *cluster.Cluster {
	t.Helper()
	c, err := lead(dir)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func openError(dir string) error {
	c, err := lead(dir)
	if err != nil {
		return err
	}
	return c.Close()
}

func change(edits ...*penstockv1.Edit) *nodev1.Command {
	return &nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits}}}
}

func item(name string) *penstockv1.Edit {
	return &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_CREATE, Path: model.MasterPath + "/" + name, Kind: "Item"}
}

func propose(t testing.TB, c *cluster.Cluster, edits ...*penstockv1.Edit) {
	t.Helper()
	_, err := c.Propose(t.Context(), change(edits...))
	check(t, err)
}

func same(t *testing.T, got, want *model.Tree) {
	t.Helper()
	if !slices.EqualFunc(got.Delta(0, 0), want.Delta(0, 0), func(a, b *nodev1.Delta) bool { return proto.Equal(a, b) }) {
		t.Fatalf("got %d objects at version %d, want %d at %d", got.Len(), got.Version(), want.Len(), want.Version())
	}
}

func TestFoundsOnlyWhenAsked(t *testing.T) {
	empty := t.TempDir()
	if err := openError(empty); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gave %v", err)
	}
	dir := found(t)
	if err := foundIn(dir); !errors.Is(err, model.ErrExists) {
		t.Errorf("founding twice gave %v", err)
	}
	if c := open(t, dir); c.Verify() != nil || string(c.Tree().Authority().Key) != "private" {
		t.Error("the founded model is not there")
	}
	if err := openError(dir); !strings.Contains(fmt.Sprint(err), "in use by another process") {
		t.Errorf("opening twice gave %v", err)
	}
	for _, name := range []string{"raft.db", "snapshots"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s holds secrets, and is open to others: %v", name, err)
		}
	}
}

func TestChangedFiresOnlyForAChange(t *testing.T) {
	c := open(t, found(t))
	changed := c.Changed()
	propose(t, c)
	if _, err := c.Propose(t.Context(), change(item("a"), item("a"))); !errors.Is(err, model.ErrExists) {
		t.Errorf("got %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Propose(cancelled, change(item("a"))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	select {
	case <-changed:
		t.Fatal("nothing changed")
	default:
	}
	propose(t, c, item("a"))
	<-changed
	check(t, c.Close())
	if _, err := c.Propose(t.Context(), change(item("b"))); !errors.Is(err, cluster.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentChangesSurviveACrash(t *testing.T) {
	dir := found(t)
	c := open(t, dir)
	before := c.Tree().Len()
	errs := make([]error, 20)
	var clients sync.WaitGroup
	for i := range errs {
		clients.Go(func() { _, errs[i] = c.Propose(t.Context(), change(item(fmt.Sprint(i/2)))) })
	}
	clients.Wait()
	if refused := len(slices.DeleteFunc(errs, func(err error) bool { return err == nil })); refused != 10 || c.Tree().Len() != before+10 {
		t.Fatalf("of two that create one item, one must win: %d were refused", refused)
	}
	// A copy of a running master's folder is what killing it would leave.
	crashed := t.TempDir()
	check(t, os.CopyFS(crashed, os.DirFS(dir)))
	same(t, open(t, crashed).Tree(), c.Tree())
}

func TestRestartsFromASnapshot(t *testing.T) {
	dir := found(t)
	snapshots := func() []string {
		names, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*"))
		return names
	}
	first, c := snapshots(), open(t, dir)
	bulky := item("bulky")
	bulky.NewPath = strings.Repeat("x", 17<<20) // fills the log at little cost
	propose(t, c, bulky)
	propose(t, c, item("after"))
	check(t, c.Close())
	if now := snapshots(); len(now) != 1 || now[0] == first[0] {
		t.Fatalf("the snapshots went from %v to %v", first, now)
	}
	restarted := open(t, dir)
	same(t, restarted.Tree(), c.Tree())
	propose(t, restarted, item("later"))
	if tree := restarted.Tree(); tree.Get(item("later").Path).ID <= tree.Get(item("after").Path).ID {
		t.Error("an id was used again")
	}
}

func TestDamageIsRefused(t *testing.T) {
	for name, damage := range map[string]func(dir string) error{
		"log missing": func(dir string) error { return os.Remove(filepath.Join(dir, "raft.db")) },
		"log emptied": func(dir string) error { return os.Truncate(filepath.Join(dir, "raft.db"), 0) },
		"snapshot cut short": func(dir string) error {
			names, _ := fs.Glob(os.DirFS(dir), "snapshots/*/state.bin")
			return os.Truncate(filepath.Join(dir, names[0]), 10)
		},
		"snapshot missing": func(dir string) error { return os.RemoveAll(filepath.Join(dir, "snapshots")) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := found(t)
			c := open(t, dir)
			propose(t, c, item("a"))
			check(t, c.Close())
			check(t, damage(dir))
			if err := openError(dir); !strings.Contains(fmt.Sprint(err), dir) {
				t.Errorf("open gave %v", err)
			}
			if err := foundIn(dir); !errors.Is(err, model.ErrExists) {
				t.Errorf("founding over it gave %v", err)
			}
		})
	}
}

// Raft's own timeouts would take a second or more.
func TestOpensPromptly(t *testing.T) {
	dir, fastest := found(t), time.Hour
	for try := 0; try < 10 && fastest > 500*time.Millisecond; try++ {
		start := time.Now()
		check(t, openError(dir))
		fastest = min(fastest, time.Since(start))
	}
	if fastest > 500*time.Millisecond {
		t.Errorf("it took %s", fastest)
	}
}

func TestATrialThatWasOvertakenIsTriedAgain(t *testing.T) {
	c := open(t, found(t))
	clash := item("taken")
	clash.Operation, clash.File = penstockv1.Operation_OPERATION_CREATE, "plant.yaml"
	refused, err := c.Try(change(clash))
	check(t, err)
	accepted, err := c.Try(change(item("free")))
	check(t, err)
	propose(t, c, item("taken"))

	if _, err := c.Commit(t.Context(), refused); !errors.Is(err, model.ErrExists) || !strings.HasPrefix(err.Error(), "plant.yaml") {
		t.Errorf("got %v", err)
	}
	_, err = c.Commit(t.Context(), accepted)
	check(t, err)
	if tree := c.Tree(); tree.Get(clash.Path) == nil || tree.Get(item("free").Path) == nil {
		t.Error("a change was lost")
	}
}
