package input_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"penstock/pkg/aside"
	"penstock/pkg/ingest"
	"penstock/pkg/input"
	"penstock/pkg/journal"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

const (
	line = model.MasterPath + "/Line"
	self = line + "/In"
)

// host is a connector with one input, whose source is the host itself. Its messages are such as "a=1 b=2".
type host struct {
	*input.Input
	t    *testing.T
	env  input.Env
	tree *model.Tree
	id   uint64
	disk *disk
	// connections are run one by one.
	connections chan func(*input.Feed) error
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

func (d *disk) Open(name string, flags int) (journal.File, error) {
	f, err := d.Dir.Open(name, flags)
	return file{f, d}, err
}

func (f file) WriteAt(p []byte, offset int64) (int, error) {
	if f.disk.full.Load() {
		return 0, errors.New("no space")
	}
	return f.File.WriteAt(p, offset)
}

func newHost(t *testing.T, maxSetAside int) *host {
	h := &host{t: t, tree: model.Empty(), disk: &disk{Dir: journal.Dir(t.TempDir())}, connections: make(chan func(*input.Feed) error)}
	h.command(&nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{}}})
	h.put(line, "Connector", `{}`)
	h.put(self, "OpcUaInput", fmt.Sprintf(`{"endpoint": "opc.tcp://unused", "max_set_aside": %d}`, maxSetAside))
	h.put(self+"/small", "Item", `{"type": "int8"}`)
	h.put(self+"/off", "Item", `{"enabled": false}`)
	log, component := slog.New(slog.DiscardHandler), h.tree.Get(line).ID
	in, err := ingest.Open(ingest.Options{Self: component, Tree: h.tree, FS: h.disk, Log: log})
	h.check(err)
	shelf, err := aside.Open(journal.Dir(t.TempDir()), log)
	h.check(err)
	h.id, h.env = h.tree.Get(self).ID, input.Env{Router: &push.Router{Self: component, Node: component, Model: model.NewLive(h.tree), Ingest: in}, Shelf: shelf, Log: log}
	h.Input = input.New(h.env, h.id, func(*model.Object) (input.Source, error) { return h, nil })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = in.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
		h.check(errors.Join(in.Journal.Close(), shelf.Journal.Close()))
	})
	return h
}

func (h *host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) command(command *nodev1.Command) {
	h.t.Helper()
	tree, _, err := model.Apply(h.tree, command)
	h.check(err)
	if h.tree = tree; h.Input != nil {
		h.env.Router.Ingest.SetModel(tree)
		h.env.Router.Model.Set(tree)
	}
}

func (h *host) put(path, kind, properties string) {
	h.t.Helper()
	edit := &api.Edit{Operation: api.Operation_OPERATION_PUT, Path: path, Kind: kind, Properties: properties}
	h.command(&nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: []*api.Edit{edit}}}})
}

func (h *host) Connect(ctx context.Context, feed *input.Feed) error {
	select {
	case <-ctx.Done():
		return nil
	case connection := <-h.connections:
		return connection(feed)
	}
}

func (h *host) Decode(_ context.Context, m *input.Message, into *input.Points) error {
	if m.Payload == nil {
		return input.ErrSkip
	}
	for pair := range strings.FieldsSeq(string(m.Payload)) {
		name, text, _ := strings.Cut(pair, "=")
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return err
		}
		into.Append(vqt.Point{Item: into.Item(name), Value: vqt.IntValue(n), Time: m.Time})
	}
	return nil
}

func (h *host) open() *input.Feed {
	feed := h.Open(h.t.Context(), h.tree.Get(self), h)
	h.t.Cleanup(feed.Close)
	return feed
}

func (h *host) take(feed *input.Feed, payloads ...string) {
	h.t.Helper()
	for _, payload := range payloads {
		h.check(feed.Take(&input.Message{Payload: []byte(payload), Time: 42}))
	}
}

// journal gives all that was accepted, in order.
func (h *host) journal() string {
	h.t.Helper()
	in := h.env.Router.Ingest
	reader := in.Journal.Reader(h.tree.Get(model.ProductionPath).ID)
	defer reader.Close()
	var all []string
	for found, err := reader.Find(0); err == nil; found, err = reader.Find(found.End()) {
		var b vqt.Batch
		h.check(new(vqt.Codec).Decode(found.Payload, &b))
		for i := range b.Len() {
			p, value := b.At(i), "bad"
			if p.Quality != input.NoCommunication {
				value = fmt.Sprint(p.Value.Int())
			}
			all = append(all, model.Base(in.Describe(p.Item, found.FirstId).Path)+"="+value)
		}
	}
	return strings.Join(all, " ")
}

func (h *host) aside() (all []string) {
	for entry, err := range h.env.Shelf.List(h.id, nil) {
		h.check(err)
		all = append(all, cmp.Or(entry.Aside.Item, string(entry.GetMessage().GetPayload())))
	}
	return all
}

func (h *host) counts() string {
	c := h.Status().Input
	return fmt.Sprint(c.Received, c.Accepted, c.Skipped, c.SetAside, c.Points)
}

func (h *host) expect(got, want any) {
	h.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		h.t.Fatalf("got %v, want %v", got, want)
	}
}

func (h *host) awaitError(part string) {
	h.t.Helper()
	for deadline, tick := time.Now().Add(time.Minute), time.Tick(time.Millisecond); ; <-tick {
		if status := h.Status(); status.State == "bad" && strings.Contains(status.LastError, part) {
			return
		} else if time.Now().After(deadline) {
			h.t.Fatalf("the status is %v, want the error %q", status, part)
		}
	}
}

func TestOnlyWhatCanNeverBeTakenIsSetAsideAndItReplays(t *testing.T) {
	h := newHost(t, 10)
	feed := h.open()
	h.take(feed, "a=1", "a=2 b=x", "a=3 small=300", "small=4", "a=5 ../b=1", "off=1 a=6", "/System/b=1")
	h.check(feed.Take(&input.Message{}))
	for range 2 {
		h.check(feed.Take(&input.Message{Payload: []byte("twice"), Placed: true, Offset: 7}))
	}
	h.check(feed.Sync(t.Context()))
	h.expect(h.journal(), "a=1 small=4 a=6")
	h.expect(h.aside(), []string{"a=2 b=x", "a=3 small=300", "a=5 ../b=1", "/System/b=1", "twice"})
	h.expect(h.counts(), "10 3 1 6 3")

	h.put(self+"/small", "Item", `{"type": "int16"}`)
	desk, err := h.Desk(h.tree.Get(self))
	h.check(err)
	result, err := desk.Replay(t.Context(), h.env.Shelf.List(h.id, nil), func(_ context.Context, ids []uint64) error {
		_, err := h.env.Shelf.Replayed(h.id, ids)
		return err
	})
	h.check(err)
	h.expect([]uint64{result.Replayed, result.Failed}, []int{1, 4})
	h.expect(h.journal(), "a=1 small=4 a=6 a=3 small=300")
	p, _ := h.env.Router.Ingest.Read(self + "/small")
	h.expect(p.Time, 42)
}

func TestAFailingDiskHoldsAcksAndLosesNothing(t *testing.T) {
	h := newHost(t, 10)
	feed := h.open()
	h.disk.full.Store(true)
	var acked, sent []string
	var acks atomic.Int64
	send := func() {
		payload := fmt.Sprint("a=", len(sent))
		sent = append(sent, payload)
		h.take(feed, payload)
		feed.Then(func() { acked = append(acked, payload); acks.Add(1) })
	}
	send()
	h.awaitError("no space")
	for !feed.Full() {
		send()
	}
	h.expect(acks.Load(), 0)
	h.disk.full.Store(false)
	send()
	h.check(feed.Sync(t.Context()))
	h.expect(slices.Equal(acked, sent), true)
	h.expect(h.journal() == strings.Join(sent, " "), true)
	h.expect(h.Status().State, "good")
}

func TestPastTheLimitMessagesWaitAndPointsLeaveAGap(t *testing.T) {
	h := newHost(t, 1)
	feed := h.open()
	h.take(feed, "first", "second")
	h.awaitError("max_set_aside is 1")
	_, err := h.env.Shelf.Purge(h.id, self, nil)
	h.check(err)
	h.check(feed.Sync(t.Context()))
	h.expect(h.aside(), []string{"second"})

	var points vqt.Batch
	points.Append(vqt.Point{Item: feed.Item("small"), Value: vqt.IntValue(300)})
	points.Append(vqt.Point{Item: feed.Item("a"), Value: vqt.IntValue(1)})
	h.check(feed.Put(&points))
	h.check(feed.Sync(t.Context()))
	h.expect(h.journal(), "a=1")
	h.expect(strings.Contains(fmt.Sprint(h.Status().Warnings), "open gap: 1 point not taken"), true)
}

func TestDisablingAnInputAcknowledgesNothingUnwritten(t *testing.T) {
	h := newHost(t, 10)
	feed := h.open()
	h.put(self, "OpcUaInput", `{"endpoint": "opc.tcp://unused", "enabled": false}`)
	h.take(feed, "a=1")
	h.expect(feed.Sync(t.Context()), "the input is stopping")
	h.expect(h.counts(), "0 0 0 0 0")
}

func TestEachLossMarksItemsOnceAndAfterTheirPoints(t *testing.T) {
	h := newHost(t, 10)
	earlier := h.open()
	h.take(earlier, "old=1")
	earlier.Close()
	// As after a restart of the node.
	h.Input = input.New(h.env, h.id, func(*model.Object) (input.Source, error) { return h, nil })
	done := make(chan struct{})
	go func() {
		defer close(done)
		h.Run(t.Context(), h.tree.Get(self))
	}()
	for _, payload := range []string{"a=1 " + line + "/b=2", "", "a=3"} {
		h.connections <- func(feed *input.Feed) error {
			feed.Connected()
			return errors.Join(feed.Take(&input.Message{Payload: []byte(payload)}), errors.New("cut"))
		}
	}
	h.connections <- func(*input.Feed) error { return nil }
	<-done
	h.awaitError("cut")
	h.expect(h.journal(), "old=1 a=1 b=2 a=bad old=bad b=bad a=3 a=bad")
}

func TestTheJournalNotesHowFarEachTrackHasGot(t *testing.T) {
	h := newHost(t, 10)
	feed := h.open()
	for offset, track := range []string{"x", "y", "x", "x"} {
		h.check(feed.Take(&input.Message{Payload: []byte("a=1"), Track: track, Offset: int64(offset)}))
	}
	h.check(feed.Sync(t.Context()))
	h.expect([]uint64{h.env.Router.Ingest.Reached("x"), h.env.Router.Ingest.Reached("y")}, []int{4, 2})
}

func TestSuggestedUnitsReachStoresWithoutTheMaster(t *testing.T) {
	h := newHost(t, 10)
	feed, in := h.open(), h.env.Router.Ingest
	h.take(feed, "a=1")
	h.check(feed.Sync(t.Context()))
	before := in.Revision(0)
	in.SuggestUnits(h.id, map[string]string{self + "/a": "°C"})
	h.expect(in.Revision(0) > before, true)
	h.expect(in.Describe(model.ValueID(in.LocalID(self+"/a")), 0).Properties, `{"units":"°C"}`)
}
