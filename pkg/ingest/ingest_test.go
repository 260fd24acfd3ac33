package ingest_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"penstock/pkg/ingest"
	"penstock/pkg/journal"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

const line = model.MasterPath + "/Line"

// connector is an Ingest with a stand-in for the master. Items below "both" go to two stores, and all others to the first.
type connector struct {
	*ingest.Ingest
	t             *testing.T
	disk          *disk
	tree          *model.Tree
	id            uint64
	first, second uint64
	stop          func()
}

// disk refuses writes while it is full.
type disk struct {
	journal.Dir
	full atomic.Bool
}

type file struct {
	journal.File
	disk *disk
}

var errFull = errors.New("no space")

func (d *disk) Open(name string, flags int) (journal.File, error) {
	f, err := d.Dir.Open(name, flags)
	return file{f, d}, err
}

func (f file) WriteAt(p []byte, offset int64) (int, error) {
	if f.disk.full.Load() {
		return 0, errFull
	}
	return f.File.WriteAt(p, offset)
}

func newConnector(t *testing.T) *connector {
	c := &connector{t: t, disk: &disk{Dir: journal.Dir(t.TempDir())}, tree: model.Empty()}
	c.command(&nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{}}})
	c.put(model.MasterPath, "Core", `{"data_store_sets": [{"name": "both", "stores": ["/System/Core/Production", "/System/Core/Test"]}]}`)
	c.put(line, "Connector", `{}`)
	c.put(line+"/both", "Folder", `{"archive": "both"}`)
	c.id, c.first, c.second = c.tree.Get(line).ID, c.tree.Get(model.ProductionPath).ID, c.tree.Get(model.TestPath).ID
	c.start(c.tree)
	t.Cleanup(func() { c.stop() })
	return c
}

func (c *connector) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *connector) command(command *nodev1.Command) {
	c.t.Helper()
	tree, _, err := model.Apply(c.tree, command)
	c.check(err)
	if c.tree = tree; c.Ingest != nil {
		c.SetModel(tree)
	}
}

func (c *connector) edit(edit *api.Edit) {
	c.t.Helper()
	c.command(&nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: []*api.Edit{edit}}}})
}

func (c *connector) put(path, kind, properties string) {
	c.t.Helper()
	c.edit(&api.Edit{Operation: api.Operation_OPERATION_PUT, Path: path, Kind: kind, Properties: properties})
}

func (c *connector) register() {
	c.t.Helper()
	c.command(&nodev1.Command{Body: &nodev1.Command_RegisterItems{RegisterItems: &nodev1.RegisterItems{Component: c.id, Items: c.Unlisted(1 << 20)}}})
	c.check(c.Sync(c.t.Context()))
}

func (c *connector) start(tree *model.Tree) {
	in, err := ingest.Open(ingest.Options{Self: c.id, Tree: tree, FS: c.disk, Log: slog.New(slog.DiscardHandler)})
	c.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- in.Run(ctx) }()
	c.Ingest, c.stop = in, func() { cancel(); c.check(errors.Join(<-stopped, in.Journal.Close())) }
}

// copyDisk gives the folder as a crash would leave it.
func (c *connector) copyDisk() *disk {
	dir := c.t.TempDir()
	c.check(os.CopyFS(dir, os.DirFS(string(c.disk.Dir))))
	return &disk{Dir: journal.Dir(dir)}
}

func (c *connector) restartFrom(d *disk, tree *model.Tree) {
	c.stop()
	c.disk = d
	c.start(tree)
}

func write(w *ingest.Writer, origin ingest.Origin, paths []string, name int, value int64) (ingest.Receipt, error) {
	var b vqt.Batch
	b.Append(vqt.Point{Item: uint64(name), Value: vqt.IntValue(value)})
	return w.Write(context.Background(), &b, paths, origin)
}

func (c *connector) push(name string, value int64) {
	c.t.Helper()
	receipt, err := write(c.NewWriter(), ingest.Origin{}, []string{line + "/" + name}, 0, value)
	c.check(err)
	c.check(receipt.Wait(c.t.Context()))
}

type stored struct {
	path  string
	value int64
}

// queued gives a store's points, under the paths that its flow would give them.
func (c *connector) queued(store uint64) (points []stored) {
	c.t.Helper()
	reader := c.Journal.Reader(store)
	defer reader.Close()
	var codec vqt.Codec
	for position := uint64(0); ; {
		found, err := reader.Find(position)
		if errors.Is(err, io.EOF) {
			return points
		}
		var b vqt.Batch
		c.check(err)
		c.check(codec.Decode(found.Payload, &b))
		for i, id := range b.Items {
			points = append(points, stored{c.Describe(id, found.FirstId+uint64(i)).Path, b.Value(i).Int()})
		}
		position = found.End()
	}
}

func (c *connector) expect(want ...stored) {
	c.t.Helper()
	if got := c.queued(c.first); !slices.Equal(got, want) {
		c.t.Errorf("queued %v, want %v", got, want)
	}
}

func (c *connector) expectValue(name string, want int64) {
	c.t.Helper()
	if p, ok := c.Read(line + "/" + name); !ok || p.Value.Int() != want {
		c.t.Errorf("%s is %v (%v), want %d", name, p, ok, want)
	}
}

func TestEachStoreGetsEachWritersPointsInOrder(t *testing.T) {
	const writers, each = 4, 2000
	c := newConnector(t)
	var writing sync.WaitGroup
	wantSecond := atomic.Int64{}
	for n := range int64(writers) {
		writing.Go(func() {
			w, random := c.NewWriter(), rand.New(rand.NewPCG(uint64(n), 1))
			paths := []string{line + "/both/a", line + "/b", line + "/c"}
			for i := range int64(each) {
				name := random.IntN(len(paths))
				if _, err := write(w, ingest.Origin{}, paths, name, i*writers+n); err != nil {
					t.Error(err)
				} else if name == 0 {
					wantSecond.Add(1)
				}
			}
		})
	}
	writing.Wait()
	c.check(c.Sync(t.Context()))
	for store, want := range map[uint64]int64{c.first: writers * each, c.second: wantSecond.Load()} {
		points, next := c.queued(store), map[int64]int64{}
		for _, p := range points {
			if p.value < next[p.value%writers] {
				t.Fatalf("%v came late", p)
			}
			next[p.value%writers] = p.value + 1
		}
		if int64(len(points)) != want {
			t.Errorf("a store has %d points, want %d", len(points), want)
		}
	}
}

func TestItemsValuesAndSessionsOutlastACrashAndAStop(t *testing.T) {
	c := newConnector(t)
	send := func(batch uint64) {
		receipt, err := write(c.NewWriter(), ingest.Origin{Session: "s", Batch: batch}, []string{line + "/a"}, 0, int64(batch))
		c.check(err)
		c.check(receipt.Wait(t.Context()))
	}
	send(1)
	id := c.LocalID(line + "/a")
	for _, d := range []*disk{c.copyDisk(), c.disk} {
		c.restartFrom(d, c.tree)
		c.expectValue("a", 1)
		send(1)
		send(2)
		c.push("b", 3)
		c.expect(stored{line + "/a", 1}, stored{line + "/a", 2}, stored{line + "/b", 3})
		if unlisted := c.Unlisted(1000); len(unlisted) != 2 || unlisted[0].Id != id || unlisted[1].Id == id {
			t.Errorf("the unlisted items are %v", unlisted)
		}
	}
}

func TestAnItemThatBothSidesCreatedKeepsItsPointsAndValue(t *testing.T) {
	c := newConnector(t)
	c.push("a", 1)
	c.put(line+"/a", "Item", `{}`)
	c.register()
	c.expectValue("a", 1)
	c.push("a", 2)
	c.restartFrom(c.copyDisk(), c.tree)
	c.expectValue("a", 2)
	c.expect(stored{line + "/a", 1}, stored{line + "/a", 2})
}

func TestARegistrationKeepsTheRevisionAndPassesItsItems(t *testing.T) {
	c := newConnector(t)
	c.push("deep/a", 1)
	revision, id := c.Revision(0), c.LocalID(line+"/deep/a")
	if c.register(); c.Revision(0) != revision || c.Listed() <= id {
		t.Errorf("the revision went from %d to %d, and %d is listed of %d", revision, c.Revision(0), c.Listed(), id)
	}
	c.push("b", 2)
	if c.put(line+"/b", "Item", `{}`); c.Revision(0) == revision {
		t.Error("the revision stayed when the model gave a path another id")
	}
}

func TestARestoredFolderNeverFilesPointsUnderAnotherItem(t *testing.T) {
	c := newConnector(t)
	backup, cached := c.copyDisk(), c.tree
	c.push("old", 1)
	c.register()

	c.restartFrom(backup, cached)
	c.push("new", 2) // takes the id that the master knows as old's
	c.SetModel(c.tree)
	c.push("old", 3)
	c.push("new", 4)
	c.register()
	for _, d := range []*disk{c.copyDisk(), c.disk} {
		c.restartFrom(d, c.tree)
		c.expect(stored{line + "/new", 2}, stored{line + "/old", 3}, stored{line + "/new", 4})
		c.expectValue("old", 3)
		c.expectValue("new", 4)
	}
}

func TestQueuedPointsFollowARenameAndOutlastARemoval(t *testing.T) {
	c := newConnector(t)
	c.push("a", 1)
	c.push("b", 2)
	c.register()
	c.edit(&api.Edit{Operation: api.Operation_OPERATION_MOVE, Path: line + "/a", NewPath: line + "/z"})
	c.edit(&api.Edit{Operation: api.Operation_OPERATION_REMOVE, Path: line + "/b"})
	c.push("a", 3)
	c.restartFrom(c.disk, c.tree)
	c.expect(stored{line + "/z", 1}, stored{line + "/b", 2}, stored{line + "/a", 3})
	c.expectValue("z", 1)
	if _, ok := c.Read(line + "/b"); ok {
		t.Error("a removed item has a value")
	}
}

func TestAFailedWriteLeavesNoHoleAndNoTrace(t *testing.T) {
	c := newConnector(t)
	w, paths := c.NewWriter(), []string{line + "/a"}
	c.disk.full.Store(true)
	receipt, err := write(w, ingest.Origin{Session: "s", Batch: 1}, paths, 0, 1)
	c.check(err)
	if err := receipt.Wait(t.Context()); !errors.Is(err, errFull) {
		t.Fatalf("the receipt gave %v", err)
	}
	c.disk.full.Store(false)
	if _, err := write(w, ingest.Origin{}, paths, 0, 2); !errors.Is(err, errFull) {
		t.Errorf("a write after the failed one gave %v", err)
	}
	if _, ok := c.Read(paths[0]); ok {
		t.Error("a refused point became the current value")
	}

	receipt, err = write(c.NewWriter(), ingest.Origin{Session: "s", Batch: 1}, paths, 0, 1)
	c.check(err)
	c.check(receipt.Wait(t.Context()))
	c.restartFrom(c.copyDisk(), c.tree)
	c.expect(stored{line + "/a", 1})
}

func TestASlowTailSkipsAndSaysSo(t *testing.T) {
	const count = 100_000
	c := newConnector(t)
	tail := c.Tail(line + "/both")
	defer tail.Close()
	for scan := range int64(2) {
		var b vqt.Batch
		for i := range int64(2 * count) {
			b.Append(vqt.Point{Item: uint64(i / count), Value: vqt.IntValue(scan*count + i)})
		}
		_, err := c.NewWriter().Write(t.Context(), &b, []string{line + "/both/a", line + "/bother"}, ingest.Origin{})
		c.check(errors.Join(err, c.Sync(t.Context())))
	}
	seen, err := tail.Next(t.Context())
	c.check(err)
	if seen.Skipped != count || len(seen.Points) != count || seen.Points[0].Value.Int() != count {
		t.Errorf("skipped %d, and then gave %d from %v, in place of the whole last scan", seen.Skipped, len(seen.Points), seen.Points[0].Value)
	}
}

func TestARenamedItemDoesNotTakeItsOldNamesPointsAfterACrash(t *testing.T) {
	c := newConnector(t)
	c.push("old", 1)
	c.register()
	c.edit(&api.Edit{Operation: api.Operation_OPERATION_MOVE, Path: line + "/old", NewPath: line + "/new"})
	c.push("new", 2)
	c.restartFrom(c.copyDisk(), c.tree)
	c.push("old", 3)
	c.expect(stored{line + "/new", 1}, stored{line + "/new", 2}, stored{line + "/old", 3})
	c.expectValue("new", 2)
}

func TestATagThatNoStoreTakesHasItsLastPointAsItsValue(t *testing.T) {
	c := newConnector(t)
	c.put(line+"/tag", "Item", `{"archive": "none"}`)
	c.put(line+"/Kafka", "KafkaInput", `{"bootstrap_servers": "127.0.0.1:1", "topic": "t", "item": "`+line+`/tag"}`)
	w, value := c.NewWriter(), int64(0)
	for count := range 10 { // read and written points take turns, mostly within one sync
		for i := range 3 + count {
			value++
			_, err := write(w, ingest.Origin{Sourced: (i+count/2)%2 == 0}, []string{line + "/tag"}, 0, value)
			c.check(err)
		}
		c.check(c.Sync(t.Context()))
		c.expectValue("tag", value)
	}
}

func TestQueuedPointsKeepTheirPathWhenARestoredMasterGivesTheirIDToAnothersItem(t *testing.T) {
	c := newConnector(t)
	backup := c.tree
	c.put(line+"/a", "Item", `{}`)
	id := c.tree.Get(line + "/a").ID
	c.push("a", 1)
	c.tree = backup
	c.put(model.MasterPath+"/other", "Item", `{}`)
	if c.tree.Get(model.MasterPath+"/other").ID != id {
		t.Fatal("the id was not given again")
	}
	c.SetModel(c.tree)
	c.expect(stored{line + "/a", 1})
}

func TestValuesAndTailsFollowInterleavedWriters(t *testing.T) {
	c, random := newConnector(t), rand.New(rand.NewPCG(1, 2))
	c.put(line+"/loose", "Folder", `{"archive": "none"}`) // whose blocks stay open beside the others'
	var paths []string
	for _, folder := range []string{"/both/", "/loose/", "/plain/"} {
		paths = append(paths, line+folder+"a", line+folder+"b", line+folder+"c")
	}
	writers, tail := []*ingest.Writer{c.NewWriter(), c.NewWriter()}, c.Tail(line+"/plain/b")
	defer tail.Close()
	last, value := map[string]int64{}, int64(0)
	for round := range 30 {
		var want, got []stored
		for range 1 + random.IntN(6) {
			var b vqt.Batch
			first, count, names := 0, 1+random.IntN(40), len(paths)
			if round%10 == 0 { // so many of one route that they fill a block
				first, count, names = 6, 9000, 3
			}
			for range count {
				name := first + random.IntN(names)
				value++
				b.Append(vqt.Point{Item: uint64(name), Value: vqt.IntValue(value)})
				if last[paths[name]] = value; paths[name] == line+"/plain/b" {
					want = append(want, stored{paths[name], value})
				}
			}
			_, err := writers[random.IntN(len(writers))].Write(t.Context(), &b, paths, ingest.Origin{})
			c.check(err)
		}
		c.check(c.Sync(t.Context()))
		for path, value := range last {
			c.expectValue(path[len(line)+1:], value)
		}
		if len(want) > 0 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			seen, err := tail.Next(ctx)
			cancel()
			c.check(err)
			for i, p := range seen.Points {
				got = append(got, stored{seen.Paths[i], p.Value.Int()})
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in round %d the tail gave %d points, or others than the %d written", round, len(got), len(want))
		}
	}
}
