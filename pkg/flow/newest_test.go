package flow_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

func (s *site) attachNewestFirst(window flow.Window) {
	s.receiver.SetOrder(store, true)
	s.attach(store, window)
}

// pushSingly adds points as push does, each in a record of its own.
func (s *site) pushSingly(count int, value vqt.Value) {
	var entry journal.Entry
	for range count {
		var b vqt.Batch
		b.Append(vqt.Point{Item: item, Value: value, Time: s.pushed})
		s.pushed++
		entry.Records = append(entry.Records, &journalpb.Record{Count: 1, Cursors: []uint64{store}, Payload: s.codec.Encode(&b)})
	}
	s.check(s.journal.Append(entry))
}

func (s *site) wantEach(times []int64) {
	s.t.Helper()
	s.wantAll(slices.Sorted(slices.Values(times)))
	s.wantLedger(store, journal.Ledger{Accepted: uint64(s.pushed), Delivered: uint64(s.pushed)})
}

// overtake lets live frames pass backlog, as a link does.
func (s *site) overtake() {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	rank := func(f *pb.Frame) int { return map[bool]int{true: 1}[f.GetFlow().GetData().GetBacklog()] }
	slices.SortStableFunc(s.frames, func(a, b *pb.Frame) int { return rank(a) - rank(b) })
}

func TestABacklogComesNewestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, noise := newSite(t), make([]byte, 40_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		s.pushSingly(5000, vqt.Value{})
		s.pushSingly(50, vqt.BytesValue(noise))
		s.pushSingly(5000, vqt.Value{})
		s.attachNewestFirst(flow.Window{Points: 700, Size: 1 << 20})
		times := s.drain(store, flow.Outcome{})
		slices.Reverse(times)
		s.wantAll(times)
	})
}

func TestALivePointPassesTheBacklogOnTheLinkAndAtTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.pushSingly(5000, vqt.Value{})
		s.attachNewestFirst(flow.Window{Points: 2000, Size: 1 << 20})
		s.carry(2) // the offer and the open
		s.push(1, vqt.Value{}, store)
		s.overtake()
		s.carry(3) // the newest frame of the backlog, in two parts at most, and the live one
		got := s.take(store, 1, flow.Outcome{})
		s.settle()
		s.push(1, vqt.Value{}, store)
		s.settle()
		if got = append(got, s.take(store, 3, flow.Outcome{})...); !slices.Equal(got, []int64{5000, 5001, 4999, 4998}) {
			t.Errorf("the first points are %v", got)
		}
		s.wantEach(append(got, s.drain(store, flow.Outcome{})...))
	})
}

func TestAStoreThatCannotKeepUpLeavesFewRanges(t *testing.T) {
	for _, window := range []flow.Window{{Points: 4, Size: 1 << 20}, wide} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t)
			s.attachNewestFirst(window)
			var got []int64
			for range 250 {
				s.pushSingly(9, vqt.Value{})
				s.settle()
				got = append(got, s.take(store, 3, flow.Outcome{})...)
				if ranges := len(s.journal.Completed(store, nil)) / 2; ranges > 100 {
					t.Fatalf("%d ranges with a window of %+v", ranges, window)
				}
			}
			s.wantEach(append(got, s.drain(store, flow.Outcome{})...))
		})
	}
}

func TestNewestFirstRepeatsNothing(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random, s := rand.New(rand.NewPCG(seed, 1)), newSite(t)
				window := flow.Window{Points: 1 + random.Int64N(40), Size: 1 + random.Int64N(2000)}
				s.attachNewestFirst(window)
				var got []int64
				for range 150 {
					switch random.IntN(16) {
					case 0, 1, 2:
						s.push(1+random.IntN(30), vqt.StringValue(strings.Repeat("x", random.IntN(100))), store)
					case 3:
						s.breakLink()
					case 4: // the source is killed
						synctest.Wait()
						s.stop()
						s.startSource()
						s.breakLink()
					case 5: // the store's host restarts cleanly
						s.startReceiver(s.receiver.Receipts())
						s.breakLink()
						s.attachNewestFirst(window)
					case 6:
						s.receiver.SetOrder(store, random.IntN(3) > 0)
						s.attach(store, window)
					case 7, 8, 9:
						got = append(got, s.take(store, 1+random.IntN(20), flow.Outcome{})...)
					default:
						s.overtake()
						s.carry(random.IntN(6))
					}
					if in := s.flows[store]; in != nil && in.Backlog().Points > window.Points {
						t.Fatalf("holds %+v in a window of %+v", in.Backlog(), window)
					}
				}
				s.wantEach(append(got, s.drain(store, flow.Outcome{})...))
			})
		})
	}
}

func TestNewestFirstPassesOverWhatWasDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.pushSingly(100, vqt.Value{})
		_, err := s.journal.Drop(store, 20, 60, "a test")
		s.check(err)
		s.attachNewestFirst(flow.Window{Points: 10, Size: 1 << 20})
		s.drain(store, flow.Outcome{})
		s.wantLedger(store, journal.Ledger{Accepted: 100, Delivered: 60, Dropped: 40})
	})
}
