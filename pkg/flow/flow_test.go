package flow_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

const connector, core, store, otherStore, item = 10, 20, 30, 31, 1<<32 + 1

type catalog struct{}

func (catalog) Describe(prpID, _ uint64) *pb.Item { return &pb.Item{PrpId: prpID, Path: "/flow"} }
func (catalog) Listed() uint64                    { return 0 }
func (catalog) Revision(uint64) uint64            { return 0 }

// site is a source and a receiver, with frames that move only when the test says so.
type site struct {
	t        *testing.T
	dir      *disk
	journal  *journal.Journal
	source   *flow.Source
	receiver *flow.Receiver
	stop     func()
	codec    vqt.Codec
	pushed   int64

	mu      sync.Mutex
	frames  []*pb.Frame
	largest int
	target  flow.Target
	flows   map[uint64]*flow.Inbound
}

// disk lets a test act at the moment that a file is next closed.
type disk struct {
	journal.Dir
	closing func()
}

type file struct {
	journal.File
	disk *disk
}

func (d *disk) Open(name string, flags int) (journal.File, error) {
	f, err := d.Dir.Open(name, flags)
	return file{f, d}, err
}

func (f file) Close() error {
	if act := f.disk.closing; act != nil {
		f.disk.closing = nil
		act()
	}
	return f.File.Close()
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: &disk{Dir: journal.Dir(t.TempDir())}, target: flow.Target{Host: core}, flows: map[uint64]*flow.Inbound{}}
	s.startReceiver(nil)
	s.startSource()
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) SendFlow(to uint64, frame *pb.Flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frames, s.largest = append(s.frames, &pb.Frame{To: to, Body: &pb.Frame_Flow{Flow: proto.CloneOf(frame)}}), max(s.largest, proto.Size(frame))
}

func (s *site) startSource() {
	log := slog.New(slog.DiscardHandler)
	var err error
	s.journal, err = journal.Open(journal.Options{FS: s.dir, MaxSize: 1 << 30, Log: log})
	s.check(err)
	s.source = flow.NewSource(flow.SourceOptions{Journal: s.journal, Catalog: catalog{}, Network: s, Log: log,
		Target: func(uint64) flow.Target { return s.target }})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = s.source.Run(ctx) })
	s.stop = func() { cancel(); running.Wait() }
}

func (s *site) startReceiver(receipts *pb.Receipts) {
	s.receiver = flow.NewReceiver(s, receipts)
	s.receiver.SetBudget(64 << 20)
	clear(s.flows)
}

func (s *site) attach(store uint64, window flow.Window) {
	s.receiver.Attach(store, window, func(in *flow.Inbound) { s.flows[store] = in })
}

// push adds points whose times count up from 0.
func (s *site) push(count int, value vqt.Value, stores ...uint64) {
	var b vqt.Batch
	for range count {
		b.Append(vqt.Point{Item: item, Value: value, Time: s.pushed})
		s.pushed++
	}
	record := &journalpb.Record{Count: uint64(count), Cursors: stores, Payload: s.codec.Encode(&b)}
	s.check(s.journal.Append(journal.Entry{Records: []*journalpb.Record{record}}))
}

// carry delivers up to limit frames.
func (s *site) carry(limit int) {
	for range limit {
		synctest.Wait()
		if len(s.frames) == 0 {
			return
		}
		s.mu.Lock()
		frame := s.frames[0]
		s.frames = s.frames[1:]
		s.mu.Unlock()
		if frame.To == core {
			s.receiver.Receive(connector, frame.GetFlow())
		} else {
			s.source.Receive(core, frame.GetFlow())
		}
	}
}

func (s *site) settle() { s.carry(1 << 30) }

func (s *site) breakLink() {
	synctest.Wait()
	s.mu.Lock()
	s.frames = nil
	s.mu.Unlock()
	s.receiver.Reset(connector)
	s.source.Reset(core)
}

// take completes up to limit points, and gives their times.
func (s *site) take(store uint64, limit int, outcome flow.Outcome) []int64 {
	in := s.flows[store]
	if in == nil {
		return nil
	}
	var d flow.Delivery
	s.check(in.Peek(&d, limit))
	i := 0
	for _, run := range d.Runs {
		for id := range uint64(run.Count) {
			if p := d.Points.At(i); run.FirstID+id != journal.FirstID+uint64(p.Time) || d.Items[p.Item].GetPath() != "/flow" {
				s.t.Fatalf("point %d has id %d and item %v", p.Time, run.FirstID+id, d.Items[p.Item])
			}
			i++
		}
	}
	outcome.Count = d.Points.Len()
	in.Complete(&d, outcome)
	return d.Points.Times
}

func (s *site) drain(store uint64, outcome flow.Outcome) (times []int64) {
	for {
		s.settle()
		more := s.take(store, 1<<16, outcome)
		if times = append(times, more...); len(more) == 0 {
			return times
		}
	}
}

func (s *site) wantLedger(store uint64, want journal.Ledger) {
	s.t.Helper()
	s.settle()
	s.check(s.journal.Flush())
	if got := s.journal.Ledger(store); got != want {
		s.t.Fatalf("ledger %+v, want %+v", got, want)
	}
}

func (s *site) wantAll(times []int64) {
	s.t.Helper()
	for i, time := range times {
		if time != int64(i) {
			s.t.Fatalf("point %d came in place %d", time, i)
		}
	}
	if int64(len(times)) != s.pushed {
		s.t.Fatalf("%d of %d points came", len(times), s.pushed)
	}
}

var wide = flow.Window{Points: 1 << 20, Size: 16 << 20}

func TestEachPointArrivesOnceThroughBrokenLinksAndRestarts(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random, s := rand.New(rand.NewPCG(seed, 0)), newSite(t)
				window := flow.Window{Points: 1 + random.Int64N(40), Size: 1 + random.Int64N(2000)}
				s.attach(store, window)
				var got []int64
				for range 120 {
					switch random.IntN(12) {
					case 0, 1:
						s.push(1+random.IntN(30), vqt.StringValue(strings.Repeat("x", random.IntN(100))), store)
					case 2:
						s.breakLink()
					case 3: // the source is killed
						synctest.Wait()
						s.stop()
						s.startSource()
						s.breakLink()
					case 4: // the store's host restarts cleanly
						s.startReceiver(s.receiver.Receipts())
						s.breakLink()
						s.attach(store, window)
					case 5, 6, 7:
						got = append(got, s.take(store, 1+random.IntN(20), flow.Outcome{})...)
					default:
						s.carry(random.IntN(6))
					}
					if in := s.flows[store]; in != nil && in.Backlog().Points > window.Points {
						t.Fatalf("holds %+v in a window of %+v", in.Backlog(), window)
					}
				}
				s.wantAll(append(got, s.drain(store, flow.Outcome{})...))
				s.wantLedger(store, journal.Ledger{Accepted: uint64(s.pushed), Delivered: uint64(s.pushed)})
			})
		})
	}
}

func TestAKilledHostRepeatsOnlyItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, window := newSite(t), flow.Window{Points: 10, Size: 1 << 20}
		s.attach(store, window)
		s.push(100, vqt.Value{}, store)
		for range 3 {
			s.settle()
			s.take(store, 10, flow.Outcome{Memo: fmt.Append(nil, "after ", s.journal.Ledger(store).Delivered+10)})
		}
		s.startReceiver(nil)
		s.breakLink()
		s.attach(store, window)
		s.settle()
		var d flow.Delivery
		s.check(s.flows[store].Peek(&d, 100))
		if d.Points.Len() != 10 || d.Points.Times[0] != 20 || string(d.Memo) != "after 20" {
			t.Errorf("goes on with %v and the state %q", d.Points.Times, d.Memo)
		}
	})
}

func TestFramesAreSplitByBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, noise := newSite(t), make([]byte, 4000)
		source := rand.NewChaCha8([32]byte{})
		for range 500 {
			_, _ = source.Read(noise)
			s.push(1, vqt.BytesValue(noise), store)
		}
		s.attach(store, wide)
		if s.wantAll(s.drain(store, flow.Outcome{})); s.largest > 256<<10 {
			t.Errorf("a frame had %d bytes", s.largest)
		}
	})
}

func TestAStalledStoreHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.attach(store, wide)
		s.attach(otherStore, flow.Window{Points: 5, Size: 1 << 20})
		s.push(1000, vqt.FloatValue(1), store, otherStore)
		s.wantAll(s.drain(store, flow.Outcome{}))
		s.wantLedger(otherStore, journal.Ledger{Accepted: 1000, Queued: 1000})
		if s.source.Status(otherStore).OldestQueued == nil || s.source.Status(store).OldestQueued != nil {
			t.Error("only the stalled store has an oldest point")
		}
		s.wantAll(s.drain(otherStore, flow.Outcome{}))
	})
}

func TestSuppressedAcksLeaveEverythingQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, window := newSite(t), flow.Window{Points: 7, Size: 1 << 20}
		s.attach(store, window)
		s.push(20, vqt.Value{}, store)
		first := s.drain(store, flow.Outcome{Suppress: true})
		s.breakLink()
		s.push(20, vqt.Value{}, store)
		s.wantAll(slices.Concat(first, s.drain(store, flow.Outcome{Suppress: true})))
		s.wantLedger(store, journal.Ledger{Accepted: 40, Queued: 40})

		s.receiver.Detach(store)
		s.attach(store, window)
		s.wantAll(s.drain(store, flow.Outcome{}))
		s.wantLedger(store, journal.Ledger{Accepted: 40, Delivered: 40})
	})
}

func TestLedgerCountsWhatWasNotDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.attach(store, wide)
		s.push(20, vqt.Value{}, store)
		s.settle()
		s.take(store, 5, flow.Outcome{SetAside: 1, Filtered: 2})
		s.take(store, 5, flow.Outcome{SetAside: 2})
		s.wantLedger(store, journal.Ledger{Accepted: 20, Delivered: 5, Filtered: 2, SetAside: 3, Queued: 10})
		s.target.Discard = "the store is disabled"
		s.source.Retarget()
		s.wantLedger(store, journal.Ledger{Accepted: 20, Delivered: 5, Filtered: 2, SetAside: 3, Dropped: 10})
	})
}

func TestOnlyAStoresHostCanAcknowledge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.push(5, vqt.Value{}, store)
		s.settle()
		all := &journalpb.Ack{Epochs: map[uint64]*journalpb.Progress{s.journal.Epoch(): {Done: []uint64{0, 5}}}}
		s.source.Receive(core+1, &pb.Flow{Store: store, Body: &pb.Flow_Ack{Ack: &pb.Ack{Completed: all}}})
		s.wantLedger(store, journal.Ledger{Accepted: 5, Queued: 5})
	})
}

// next gives the time of the point that a store would be given next, and the state that goes with it.
func (s *site) next(store uint64) string {
	s.settle()
	var d flow.Delivery
	s.check(s.flows[store].Peek(&d, 1))
	return fmt.Sprintf("%v %s", d.Points.Times, d.Memo)
}

func TestAKilledHostGetsTheStateOfAnAckThatWasNotYetSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.attach(store, wide)
		s.push(20, vqt.Value{}, store)
		s.settle()
		s.take(store, 10, flow.Outcome{Memo: []byte("after 10")})
		s.settle()
		s.startReceiver(nil)
		s.breakLink()
		s.settle()
		s.check(s.journal.Flush())
		s.attach(store, wide)
		if got := s.next(store); got != "[10] after 10" {
			t.Errorf("goes on with %s", got)
		}
	})
}

func TestAStoreThatMovesBackGetsTheStateOfTheFurthestAck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.attach(store, wide)
		s.push(20, vqt.Value{}, store)
		s.settle()
		for n := range 3 { // these acks never arrive
			s.take(store, 1, flow.Outcome{Memo: fmt.Append(nil, "after ", n+1)})
		}
		first := s.receiver.Receipts()
		moveTo := func(receipts *pb.Receipts) {
			s.startReceiver(receipts)
			s.breakLink()
			s.attach(store, wide)
			s.settle()
		}
		moveTo(nil)
		s.take(store, 10, flow.Outcome{Memo: []byte("after 10")})
		s.wantLedger(store, journal.Ledger{Accepted: 20, Delivered: 10, Queued: 10})
		moveTo(first)
		if got := s.next(store); got != "[10] after 10" {
			t.Errorf("goes on with %s", got)
		}
	})
}

func TestASlowDiscardSparesThePointsAcceptedAfterItWasTurnedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.attach(store, wide)
		s.push(1, vqt.Value{}, store)
		s.drain(store, flow.Outcome{})
		s.wantLedger(store, journal.Ledger{Accepted: 1, Delivered: 1})
		s.dir.closing = func() { // as the sender sets about discarding
			s.target.Discard = ""
			s.source.Retarget()
			s.push(5, vqt.Value{}, store)
		}
		s.target.Discard = "the store is disabled"
		s.source.Retarget()
		s.wantLedger(store, journal.Ledger{Accepted: 6, Delivered: 1, Queued: 5})
	})
}
